//! Describes a task: what it delivered, what was learned from it, and what the user should beware of.

use super::layout::FieldList;
use crate::api::report::{Delivered, Learned, TaskSummary};
use crate::cli::print::shell_path;
use crate::project::Project;
use crate::text::{count, one_line};

const MAX_DETAIL_CHARS: usize = 200;
const MAX_LESSON_CHARS: usize = 300;
const MAX_HOST_LIST_CHARS: usize = 400;

pub(crate) fn describe_task(task: &TaskSummary, project: &Project) -> String {
    let mut fields = FieldList::default();
    if let Some(cause) = &task.cause {
        fields.add("cause", cause);
    }
    if let Some(delivered) = &task.delivered {
        add_deliverable(&mut fields, delivered);
        if task.learned.is_some() {
            add_reference_answer(&mut fields, delivered);
        }
        for shortfall in describe_shortfalls(delivered) {
            fields.add("beware", shortfall);
        }
    }
    if let Some(learned) = &task.learned {
        add_learned(&mut fields, learned, project);
    }
    add_incidents(&mut fields, task);
    format!("{}: {}\n{fields}", task.title, task.state)
}

fn add_deliverable(fields: &mut FieldList, delivered: &Delivered) {
    let mut location = format!("{} ({})", shell_path(&delivered.folder), delivered.rollout);
    if !delivered.files.is_empty() {
        location += &format!(", with {}", one_line(&delivered.files.join(", "), MAX_DETAIL_CHARS));
    }
    fields.add("delivered", location);
    fields.add("answer", if delivered.answer.is_empty() { "(none)" } else { &delivered.answer });
    if !delivered.removed.is_empty() {
        fields.add("removed", one_line(&delivered.removed.join(", "), MAX_DETAIL_CHARS));
    }
}

/// Adds the base harness's answer, if it differs from the one that was delivered.
fn add_reference_answer(fields: &mut FieldList, delivered: &Delivered) {
    let answer = &delivered.reference_answer;
    if *answer != delivered.answer {
        fields.add("base said", if answer.is_empty() { "(nothing)" } else { answer });
    }
}

/// Returns a line for each way in which the delivered rollout ended early or fell short.
pub(crate) fn describe_shortfalls(delivered: &Delivered) -> Vec<String> {
    let early_ending = (!delivered.has_finished).then_some(&delivered.ending);
    let shortfalls = early_ending.into_iter().chain(&delivered.shortfalls);
    shortfalls.map(|shortfall| one_line(shortfall, MAX_DETAIL_CHARS)).collect()
}

fn add_learned(fields: &mut FieldList, learned: &Learned, project: &Project) {
    if learned.adopted {
        fields.add("harness", format!("adopted a change to {}", learned.changed.join(", ")));
    } else {
        fields.add("harness", format!("unchanged. {}", learned.why));
    }
    if learned.memorised > 0 {
        let lines = count(learned.memorised, "line");
        fields.add("beware", format!("{lines} true of this task alone, which `promote` leaves out"));
    }
    for path in &learned.unused {
        fields.add("beware", format!("the winning run never used {path}"));
    }
    fields.add_unless_empty("lesson", &one_line(&learned.lesson.lesson, MAX_LESSON_CHARS));
    if let Some(object) = git_object_to_review(learned) {
        fields.add("review", format!("git -C {} show {object}", shell_path(&project.library())));
    }
}

/// Returns the branch of the adopted change or, if there is none, the entry's account of what was tried.
fn git_object_to_review(learned: &Learned) -> Option<String> {
    if let Some(adopted_branch) = &learned.adopted_branch {
        return Some(adopted_branch.clone());
    }
    let branch = learned.branch.as_ref()?;
    let entry = learned.entry.as_ref()?;
    Some(format!("{branch}:{entry}/EXPERIENCE.md"))
}

fn add_incidents(fields: &mut FieldList, task: &TaskSummary) {
    for (unit, reason) in &task.fallbacks {
        fields.add("fallback", format!("{unit}: {}", one_line(reason, MAX_DETAIL_CHARS)));
    }
    for unit in &task.flagged {
        let explanation = format!(
            "{unit} showed what looks like a grader's verdict, so that part was withheld from sessions; \
             `verdicts` in hone.yaml sets what counts"
        );
        fields.add("flagged", explanation);
    }
    add_hosts(fields, "reached", &task.hosts_reached);
    add_hosts(fields, "refused", &task.hosts_refused);
    if let Some(unit) = task.tainted.first() {
        let explanation = format!(
            "words of its hidden part turned up in a tool result of {unit}, so the library gets nothing of it; \
             see `hone show {}/{unit}`",
            task.id
        );
        fields.add("tainted", explanation);
    }
}

fn add_hosts(fields: &mut FieldList, name: &str, hosts: &[String]) {
    if !hosts.is_empty() {
        fields.add(name, one_line(&hosts.join(", "), MAX_HOST_LIST_CHARS));
    }
}
