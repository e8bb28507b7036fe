//! Records the user's own verdict on a duel, and commits the champion that it may bring.

use std::sync::Arc;

use super::assign::news_as_events;
use crate::error::{Problem, Result, bail, ensure};
use crate::evolve::{DuelWinner, Evolution, Place};
use crate::ledger::{TaskRow, TaskState};
use crate::method::Assignment;
use crate::scheduler::state::SchedulerState;
use crate::scheduler::step::StepRunner;

/// Returns the domain's state with the verdict in it, and the sentences that say what the verdict has brought about.
pub(crate) async fn record_verdict(
    state: &Arc<SchedulerState>,
    task: &TaskRow,
    winner: DuelWinner,
) -> Result<(Evolution, Vec<String>)> {
    let SchedulerState { ledger, evolution_lock, .. } = &**state;
    let refusal = || {
        let what = format!("{} is not a finished duel of a challenger that is still on trial", task.title());
        Problem::bad_input(what, "the Champions page of `hone ui` leads to the duels that you can judge")
    };
    ensure!(task.state == TaskState::Done && task.assignment::<Assignment>()?.is_some(), refusal());
    let runner = StepRunner::new(state.clone(), ledger.stream(task.stream).await?).await?;

    let _evolution_guard = evolution_lock.lock().await;
    let Some(mut evolution) = ledger.evolution::<Evolution>(&task.domain).await? else { bail!(refusal()) };
    // Every task that has its plan keeps the champion that it was given, so a change comes after the last of them.
    let stream = evolution.latest_stream;
    let place = Place { stream, turn: ledger.last_assigned_turn(stream, &task.domain).await? };
    ensure!(evolution.give_verdict(runner.result_of(task).await?, winner, place), refusal());
    let news = evolution.news.clone();
    let events = news_as_events(&mut evolution, task);
    ledger.save_evolution(&task.domain, &evolution, events).await?;
    runner.commit_champions(task, &mut evolution).await?;
    Ok((evolution, news))
}
