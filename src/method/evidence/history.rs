//! The evidence that editors and the reflector see: the task, the library, the harness at hand, and the task's history.

use super::builder::Evidence;
use super::library::add_library;
use super::rollouts::add_rollout;
use super::section::SectionKind;
use super::shorten::TrajectoryShortener;
use crate::error::Result;
use crate::method::context::JobContext;
use crate::method::contrast::Contrast;
use crate::method::outcome::Edit;
use crate::screen::secrets::Concealment;
use crate::store::{Store, Tree};
use crate::unit::{HARNESS_FOLDER, Unit};

/// The secrets in `harness` must be concealed already.
pub(crate) fn evidence_of_history<'a>(
    context: &'a JobContext<'_>,
    store: &'a Store,
    harness: &Tree,
) -> Result<Evidence<'a>> {
    let mut evidence = Evidence::of_task(context, store)?;
    add_library(&mut evidence, context.job)?;
    evidence.show_folder(SectionKind::Harness, "", HARNESS_FOLDER, harness, usize::MAX)?;

    let history = &context.job.history;
    let concealment = context.concealment()?;
    let mut shortener = TrajectoryShortener::new(context.config.limits.trajectory_chars);
    for (unit, _) in history.rollouts() {
        if let Some(author) = unit.author() {
            let contrast = history.contrast_with_later_evidence(context.config.plan, unit, store)?;
            add_candidate(&mut evidence, unit, history.edit(author)?, contrast.as_ref(), &concealment)?;
        }
        add_rollout(&mut evidence, history, unit, &mut shortener)?;
    }
    Ok(evidence)
}

/// Adds an edited harness with its diff, its editor's notes and the contrast of its rollout.
fn add_candidate(
    evidence: &mut Evidence<'_>,
    unit: Unit,
    edit: &Edit,
    contrast: Option<&Contrast>,
    concealment: &Concealment,
) -> Result<()> {
    let store = evidence.store;
    let start = concealment.conceal(&store.get(edit.start)?, store)?;
    let harness = concealment.conceal(&store.get(edit.harness)?, store)?;
    let diff = store.diff(&start, &harness)?;
    let contrast = contrast.map(Contrast::markdown).unwrap_or_default();

    let label = unit.label();
    let folder = format!("candidates/{label}");
    evidence.files.insert_under(&format!("{folder}/harness"), &harness);
    evidence.add_text(SectionKind::Diff, &label, &format!("{folder}/harness.diff"), &diff)?;
    evidence.add_text(SectionKind::Notes, &label, &format!("{folder}/notes.md"), &editor_notes(edit))?;
    evidence.add_text(SectionKind::Contrast, &label, &format!("{folder}/contrast.md"), &contrast)
}

fn editor_notes(edit: &Edit) -> String {
    let mut notes = match &edit.fallback {
        Some(why) => format!("Its editor gave nothing valid, so it is unchanged.\n{why}"),
        None => edit.notes.clone(),
    };
    for line in &edit.memorised {
        notes += &format!("\n{line}");
    }
    notes
}
