//! Carries out a harvest of sessions: it reads every log, and only then asks a model or writes a task.

use std::path::Path;

use tokio::task::block_in_place;

use super::conversation::SessionPrompts;
use super::corrections::SessionRubric;
use super::expansions::remove_expansions;
use super::folders::RepositoryFolders;
use super::logs::{FoundLogs, claude, codex, opencode};
use super::model_review::{disclose, review};
use super::output::{EarlierTask, SessionRecord, SessionTaskFolder, date_of};
use super::survey::{SessionSurvey, UsableSession, left_out};
use super::task_content::TaskContent;
use crate::api::harvest_sessions::{
    HarvestSessionsRequest, LeftOutSession, SearchedLogs, SessionLogFolders, SessionTask, SessionTaskState,
    SessionsReport,
};
use crate::config::AgentCli;
use crate::error::{Error, Problem, Result, bail, ensure};
use crate::git::{CheckoutHistory, UserRepository};
use crate::harvest::harvest_model::HarvestModel;
use crate::scheduler::Owner;
use crate::screen::secrets::Secrets;
use crate::store::Store;
use crate::system::activity::{Activity, ActivityKind};
use crate::text;

const MAX_SHOWN_PROMPT_CHARS: usize = 200;

/// `is_abandoned` tells whether the user has gone, after which nothing more is sent.
pub(crate) async fn harvest_sessions(
    owner: &Owner,
    request: &HarvestSessionsRequest,
    is_abandoned: impl Fn() -> bool,
) -> Result<SessionsReport> {
    let project = &owner.reader.project;
    let snapshot = owner.state.live_config.reload()?;
    let settings = &snapshot.settings;
    let repository = UserRepository::open(&project.root.join(&request.repository))?;
    let model = match HarvestModel::open(owner, &snapshot, request.max_usd) {
        Err(error) if request.ask_model => return Err(error),
        model => model.ok(),
    };

    let _activity = Activity::begin(ActivityKind::Harvest, format!("Harvesting the sessions in {}", repository.name()));
    let logs = starting_at(&project.root, &request.logs);
    let mut history = CheckoutHistory::open(&repository.root)?;
    let mut found = read_logs(&logs, RepositoryFolders::new(history.checkouts()?)).await?;
    let unknown_logs = unknown_logs(&found, request.skip_unknown)?;
    let searched = searched_logs(&logs, &found);
    let survey = block_in_place(|| {
        remove_expansions(&mut found.sessions, &logs, &mut history);
        SessionSurvey::of(found.sessions, &mut history, settings)
    });

    let check = request.test.clone().or(project.test_command_for(&repository.root, settings).map(String::from));
    let domain_folder = project.root.join(&request.out).join(repository.name());
    let folder = SessionTaskFolder::open(domain_folder, repository.root.clone(), check);
    let mut unreviewed: Vec<&SessionPrompts> = survey.usable.iter().map(|usable| &usable.prompts).collect();
    unreviewed.retain(|prompts| awaits_review(prompts, &folder.earlier_task(&prompts.key)));
    let reviewer = model.as_ref().filter(|_| request.ask_model && !request.dry_run && !unreviewed.is_empty());
    if let Some(model) = reviewer {
        check_consent(model, &unreviewed, request.consent.as_deref())?;
        model.check_connection().await?;
    }
    if !request.dry_run && !survey.usable.is_empty() {
        folder.create()?;
        project.remember_repository(&repository.root)?;
    }

    let mut report = SessionsReport {
        domain: repository.name(),
        searched,
        tasks: Vec::new(),
        left_out: survey.left_out.into_iter().chain(unknown_logs).collect(),
        disclosure: None,
        bill: Default::default(),
        stopped: None,
    };
    let store = (!request.dry_run).then_some(&owner.reader.store);
    let mut reviewer = reviewer.map(|model| SessionReviewer { model, failure: None, unusable_replies: 0 });
    for usable in &survey.usable {
        let prompts = &usable.prompts;
        let mut rubric = None;
        if let Some(reviewer) = &mut reviewer
            && unreviewed.iter().any(|other| other.key == prompts.key)
        {
            ensure!(!is_abandoned(), Error::cancelled());
            rubric = reviewer.rubric_of(prompts).await;
        }
        if rubric.is_some() {
            unreviewed.retain(|other| other.key != prompts.key);
        }
        block_in_place(|| bring_up_to_date(usable, rubric, &folder, &survey.secrets, store, &mut report))?;
    }
    report.tasks.sort_by(|a, b| natord::compare(&a.id, &b.id));
    report.stopped = reviewer.and_then(SessionReviewer::into_problem);
    if let Some(model) = &model {
        report.bill = model.bill();
        report.disclosure = disclose(model, &unreviewed)?;
    }
    if let Some(disclosure) = report.disclosure.as_mut().filter(|_| !(request.ask_model && request.dry_run)) {
        disclosure.excerpts.clear();
    }
    Ok(report)
}

fn starting_at(root: &Path, logs: &SessionLogFolders) -> SessionLogFolders {
    let whole = |folder: Option<&Path>| folder.map(|folder| root.join(folder));
    SessionLogFolders {
        claude: whole(logs.claude.as_deref()),
        codex: whole(logs.codex.as_deref()),
        opencode: whole(logs.opencode.as_deref()),
        opencode_settings: whole(logs.opencode_settings.as_deref()),
    }
}

async fn read_logs(logs: &SessionLogFolders, mut folders: RepositoryFolders) -> Result<FoundLogs> {
    let mut found = FoundLogs::default();
    if let Some(home) = &logs.claude {
        block_in_place(|| claude::read_all(home, &mut folders, &mut found))?;
    }
    if let Some(home) = &logs.codex {
        block_in_place(|| codex::read_all(home, &mut folders, &mut found))?;
    }
    if let Some(home) = &logs.opencode {
        opencode::read_all(home, &mut folders, &mut found).await;
    }
    Ok(found)
}

/// Fails if a log could not be read, unless the user has allowed that.
fn unknown_logs(found: &FoundLogs, may_skip: bool) -> Result<Vec<LeftOutSession>> {
    if let Some(first) = found.unknown.first().filter(|_| !may_skip) {
        let what = format!("the {} log {} cannot be read", first.tool, first.file.display());
        let files = text::count(found.unknown.len(), "such file");
        let hint = format!("nothing was changed; add --skip-unknown to go on without {files}");
        bail!(Problem::bad_input(what, hint).because(&first.cause));
    }
    let left_out = found.unknown.iter().map(|log| LeftOutSession {
        tool: log.tool,
        session: None,
        file: log.file.clone(),
        reason: format!("it cannot be read: {}", log.cause),
    });
    Ok(left_out.collect())
}

fn searched_logs(logs: &SessionLogFolders, found: &FoundLogs) -> Vec<SearchedLogs> {
    let mut searched = Vec::new();
    for (tool, folder) in AgentCli::ALL.into_iter().zip([&logs.claude, &logs.codex, &logs.opencode]) {
        let sessions = found.sessions.iter().filter(|session| session.tool == tool).count();
        searched.extend(folder.clone().map(|folder| SearchedLogs { tool, folder, sessions }));
    }
    searched
}

/// Tells whether a model could change a session's task.
fn awaits_review(prompts: &SessionPrompts, earlier: &EarlierTask) -> bool {
    let is_open = match earlier {
        EarlierTask::Absent => true,
        EarlierTask::AsWritten(record) if record.is_reviewed => prompts.later.len() > record.later_prompts,
        // A log that has lost prompts, as when a fork is deleted, would only make the task poorer.
        EarlierTask::AsWritten(record) => prompts.later.len() >= record.later_prompts,
        EarlierTask::Edited(_) | EarlierTask::Removed => false,
    };
    is_open && !prompts.later.is_empty()
}

fn check_consent(model: &HarvestModel<'_>, sessions: &[&SessionPrompts], consent: Option<&str>) -> Result<()> {
    let digest = disclose(model, sessions)?.map(|disclosure| disclosure.digest);
    if digest.as_deref() != consent {
        let hint = "nothing was sent or changed; ask again, and consent to the new disclosure";
        let cause = "`consent` is not the digest of what would be sent now, as when a session has gone on meanwhile";
        bail!(Problem::bad_input("the model was not asked", hint).because(cause));
    }
    Ok(())
}

/// Asks about one session after another, until a request fails.
struct SessionReviewer<'a> {
    model: &'a HarvestModel<'a>,
    failure: Option<Problem>,
    unusable_replies: usize,
}

impl SessionReviewer<'_> {
    async fn rubric_of(&mut self, prompts: &SessionPrompts) -> Option<SessionRubric> {
        if self.failure.is_some() {
            return None;
        }
        match review(self.model, prompts).await {
            Ok(Some(rubric)) => return Some(rubric),
            Ok(None) => self.unusable_replies += 1,
            Err(error) => self.failure = Some(error.into()),
        }
        None
    }

    fn into_problem(self) -> Option<Problem> {
        let what = format!("the model gave no usable reply about {}", text::count(self.unusable_replies, "session"));
        let hint = "their rubrics were made without it; run the same command to ask again";
        self.failure.or((self.unusable_replies > 0).then(|| Problem::new(what, hint)))
    }
}

/// Writes a session's task if it is new or has changed, and adds it to the report. A dry run has no `store`.
fn bring_up_to_date(
    usable: &UsableSession,
    models_rubric: Option<SessionRubric>,
    folder: &SessionTaskFolder,
    secrets: &Secrets,
    store: Option<&Store>,
    report: &mut SessionsReport,
) -> Result<()> {
    let is_newly_reviewed = models_rubric.is_some();
    let mut content = TaskContent::of(usable, models_rubric, folder.check.clone());
    let (state, kept_record) = match folder.earlier_task(&usable.prompts.key) {
        EarlierTask::Absent => (SessionTaskState::New, None),
        EarlierTask::AsWritten(record) => {
            content.keep_from(folder.read(usable, &record), secrets);
            if is_newly_reviewed || !folder.holds(usable, &content, &record)? {
                (SessionTaskState::Updated, None)
            } else {
                (SessionTaskState::Unchanged, Some(record))
            }
        }
        EarlierTask::Edited(record) => {
            content = folder.read(usable, &record).for_report_of_edited(secrets);
            (SessionTaskState::Edited, Some(record))
        }
        EarlierTask::Removed => {
            report.left_out.push(left_out(&usable.session, "you have removed or renamed its task".into()));
            return Ok(());
        }
    };
    let record = match (kept_record, store) {
        (Some(record), _) => record,
        (None, Some(store)) => folder.write(usable, &content, store)?,
        (None, None) => SessionRecord::of(usable, &content),
    };
    report.tasks.push(reported_task(usable, record.id, content, state));
    Ok(())
}

fn reported_task(usable: &UsableSession, id: String, content: TaskContent, state: SessionTaskState) -> SessionTask {
    let UsableSession { session, prompts, start } = usable;
    SessionTask {
        id,
        state,
        tool: session.tool,
        session: session.id.clone(),
        date: date_of(usable),
        prompt: text::one_line(content.prompt.trim(), MAX_SHOWN_PROMPT_CHARS),
        commit: content.revision,
        branch: session.branch.clone(),
        headless: session.is_headless,
        uncommitted_work: start.had_uncommitted_work,
        corrections: content.rubric.criteria.len(),
        reviewed: content.rubric.is_reviewed,
        interruptions: prompts.interruptions,
        tool_errors: session.tool_errors,
        tokens: session.tokens,
        marks: content.marks,
    }
}
