//! Shows the two deliverables of a duel to a person, for their own verdict.
//!
//! Invariant: nothing here tells which harness made what, or how the duel has been scored. Someone who judged only
//! the duels that one side had lost could make that side win by chance.

use serde::{Deserialize, Serialize};

use super::deliverable::{DeliverableView, deliverable_view};
use crate::error::Result;
use crate::evolve::Evolution;
use crate::ledger::{TaskId, TaskRow};
use crate::records::history::history_of;
use crate::records::reader::ProjectReader;
use crate::store::Hash;
use crate::unit::Unit;

const LOWER_HALF_OF_HEX_DIGITS: [char; 8] = ['0', '1', '2', '3', '4', '5', '6', '7'];

#[derive(Clone, Copy)]
pub(crate) enum WantedDuel {
    /// This is the oldest duel after the given task that has no verdict of the user's.
    NextAfter(TaskId),
    /// The user wants to change their verdict on this duel.
    Judged(TaskId),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum DuelSide {
    A,
    B,
}

pub(crate) struct BlindDuel {
    pub task: TaskRow,
    pub prompt: String,
    /// The deliverable of side A is first.
    pub deliverables: [DeliverableView; 2],
}

impl DuelSide {
    /// A hash of the task decides which side is which, so it differs among duels and never changes for one.
    pub(crate) fn rollout_in(self, task: &TaskRow) -> Result<Unit> {
        let hash = Hash::of_value(&(task.id, task.hash))?.to_string();
        let is_swapped = hash.starts_with(LOWER_HALF_OF_HEX_DIGITS);
        Ok(if (self == Self::A) == is_swapped { Unit::Challenger } else { Unit::Reference(1) })
    }
}

/// Finds a duel of the domain's running trial that has two different deliverables to show.
pub(crate) async fn find_duel(reader: &ProjectReader, domain: &str, wanted: WantedDuel) -> Result<Option<BlindDuel>> {
    let ledger = &reader.ledger;
    let Some(evolution) = ledger.evolution::<Evolution>(domain).await? else { return Ok(None) };
    let Some(trial) = &evolution.trial else { return Ok(None) };
    for id in ledger.duels_of_trial(domain, trial.number).await? {
        let is_judged = evolution.verdicts.contains_key(&id);
        let is_wanted = match wanted {
            WantedDuel::NextAfter(after) => id > after && !is_judged,
            WantedDuel::Judged(judged) => id == judged && is_judged,
        };
        if !is_wanted {
            continue;
        }
        let task = ledger.task(id).await?;
        let stream = ledger.stream(task.stream).await?;
        let history = history_of(ledger, id).await?;
        let is_tainted = ledger.units(id).await?.iter().any(|unit| unit.tainted);
        let is_same =
            history.rollout(Unit::Reference(1))?.deliverable == history.rollout(Unit::Challenger)?.deliverable;
        if stream.collected || is_tainted || is_same {
            continue;
        }
        let view = |side: DuelSide| deliverable_view(reader, side.rollout_in(&task)?, &history, false);
        let deliverables = [view(DuelSide::A)?, view(DuelSide::B)?];
        let prompt = reader.config(&stream)?.secrets().mask(&task.visible.prompt).into();
        return Ok(Some(BlindDuel { task, prompt, deliverables }));
    }
    Ok(None)
}
