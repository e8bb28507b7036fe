//! Does the slow work that the event loop must not wait for: preparing a stream's runner, and wrapping up a stream
//! that has stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::task::JoinSet;

use crate::error::Result;
use crate::ledger::{Stream, StreamId};
use crate::method::Goal;
use crate::records::table::write_table;
use crate::scheduler::evolve::conclude_stream;
use crate::scheduler::state::SchedulerState;
use crate::scheduler::step::StepRunner;

pub(super) enum FinishedWork {
    /// The stream's sandbox has been checked, and its settings loaded.
    Prepared { stream: StreamId, runner: Result<Arc<StepRunner>> },
    /// The stream's last results have been taken in and its table has been written, or a warning says why not.
    WrappedUp { stream: StreamId },
}

pub(super) struct BackgroundWork {
    state: Arc<SchedulerState>,
    tasks: JoinSet<FinishedWork>,
    preparing: BTreeSet<StreamId>,
    /// Each stream that is being wrapped up is listed with its newer row, if it has stopped again meanwhile. Two rounds
    /// at once could leave the older table in place.
    wrapping_up: BTreeMap<StreamId, Option<Stream>>,
}

impl BackgroundWork {
    pub(super) fn new(state: Arc<SchedulerState>) -> Self {
        Self { state, tasks: JoinSet::new(), preparing: BTreeSet::new(), wrapping_up: BTreeMap::new() }
    }

    /// Does nothing if a runner for the stream is being prepared already.
    pub(super) fn prepare_runner(&mut self, stream: Stream) {
        let id = stream.id;
        if self.preparing.insert(id) {
            let state = self.state.clone();
            self.tasks.spawn(async move {
                let runner = StepRunner::new(state, stream).await.map(Arc::new);
                FinishedWork::Prepared { stream: id, runner }
            });
        }
    }

    pub(super) fn wrap_up(&mut self, stream: Stream) {
        match self.wrapping_up.get_mut(&stream.id) {
            Some(next_round) => *next_round = Some(stream),
            None => {
                self.wrapping_up.insert(stream.id, None);
                self.tasks.spawn(wrap_up_or_warn(self.state.clone(), stream));
            }
        }
    }

    /// Returns `None` at once if no work is running. Fails only if some work has panicked.
    pub(super) async fn next_finished(&mut self) -> Option<Result<FinishedWork>> {
        loop {
            let finished = match self.tasks.join_next().await? {
                Ok(finished) => finished,
                Err(panic) => return Some(Err(panic.into())),
            };
            match &finished {
                FinishedWork::Prepared { stream, .. } => {
                    self.preparing.remove(stream);
                }
                FinishedWork::WrappedUp { stream } => {
                    if let Some(next_round) = self.wrapping_up.remove(stream).flatten() {
                        self.wrap_up(next_round);
                        continue;
                    }
                }
            }
            return Some(Ok(finished));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub(super) fn is_preparing(&self, stream: StreamId) -> bool {
        self.preparing.contains(&stream)
    }

    pub(super) fn has_work_for(&self, stream: StreamId) -> bool {
        self.is_preparing(stream) || self.wrapping_up.contains_key(&stream)
    }
}

async fn wrap_up_or_warn(state: Arc<SchedulerState>, stream: Stream) -> FinishedWork {
    let id = stream.id;
    if stream.goal == Goal::EVOLVE.definition().name
        && let Err(error) = conclude_stream(&state, &stream).await
    {
        let _ = state.ledger.warn(id, &[format!("its last results wait for the next stream: {error:#}")]).await;
    }
    if let Some(file) = &stream.table_file
        && let Err(error) = write_table(&stream, &state.project.root.join(file), &state.ledger, &state.store).await
    {
        let warning = format!("{file} cannot be written: {error:#}; try `hone report {id} --out FILE`");
        // If the ledger fails, the scheduler's next write reports that.
        let _ = state.ledger.warn(id, &[warning]).await;
    }
    FinishedWork::WrappedUp { stream: id }
}
