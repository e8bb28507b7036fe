//! Commits each new champion to the library, with the reason for it.
//!
//! Invariant: the ledger has a change before git does, and git gets no secret of the user's harness.

use tokio::task::block_in_place;

use crate::error::{Context, Result};
use crate::evolve::{ChampionChange, Evolution};
use crate::ledger::TaskRow;
use crate::scheduler::state::SchedulerState;
use crate::scheduler::step::StepRunner;
use crate::screen::secrets::Secrets;
use crate::text;

const LINE_WIDTH: usize = 72;
const MAX_NOTES_CHARS: usize = 2000;

impl StepRunner {
    /// `task` is any task of the domain.
    pub(super) async fn commit_champions(&self, task: &TaskRow, evolution: &mut Evolution) -> Result<()> {
        let SchedulerState { ledger, library, store, library_lock, live_config, .. } = &*self.state;
        while let Some(change) = evolution.changes.get(evolution.changes_committed) {
            let harness = store.get(change.harness)?;
            let mut secrets = self.config.secrets();
            secrets.add_keys(live_config.current().settings.models.values());
            secrets.add_env_files(&harness, store)?;
            let concealed = secrets.concealment_for(&harness, store)?.conceal(&harness, store)?;
            let message = commit_message(change, &secrets);

            let library_guard = library_lock.lock().await;
            block_in_place(|| library.commit_champion(&task.domain, &concealed, &message, store))
                .context("the champion cannot be committed to the library")?;
            drop(library_guard);
            evolution.changes_committed += 1;
            ledger.save_evolution(&task.domain, evolution, Vec::new()).await?;
        }
        Ok(())
    }
}

fn commit_message(change: &ChampionChange, secrets: &Secrets) -> String {
    let ChampionChange { title, reason, notes, entries, place, .. } = change;
    let mut paragraphs = vec![text::one_line(title, MAX_NOTES_CHARS), textwrap::fill(reason, LINE_WIDTH)];
    if !notes.is_empty() {
        let notes = text::one_line(&secrets.mask(notes), MAX_NOTES_CHARS);
        paragraphs.push(textwrap::fill(&format!("The editor's notes: {notes}"), LINE_WIDTH));
    }
    let mut trailers: Vec<String> = entries.iter().map(|entry| format!("Learned-from: {entry}")).collect();
    trailers.push(format!("Decided-at: stream {}, task {}", place.stream, place.turn));
    paragraphs.push(trailers.join("\n"));
    paragraphs.join("\n\n") + "\n"
}
