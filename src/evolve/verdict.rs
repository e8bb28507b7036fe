//! Lets the user's own verdict on a duel count in its trial, in place of the key's, the check's or the selector's.

use super::duel::{DuelDecider, DuelWinner};
use super::learning::{Learning, TaskResult};
use super::state::{Evolution, Place};

impl Evolution {
    /// Replaces what the duel has counted for so far, which may be an earlier verdict. It may end the trial.
    /// Returns false, and changes nothing, unless `duel` is the result of a duel in the running trial.
    pub(crate) fn give_verdict(&mut self, duel: TaskResult, winner: DuelWinner, place: Place) -> bool {
        let counted = duel.learning.with_verdict(self.verdicts.get(&duel.task).copied());
        let (Learning::Duel { trial: number, opponent_cost, .. }
        | Learning::UnscoredDuel { trial: number, opponent_cost }) = counted
        else {
            return false;
        };
        let priced = self.priced(winner.result(), DuelDecider::User, duel.solving_cost, opponent_cost);
        let Some(trial) = self.trial.as_mut().filter(|trial| trial.number == number) else { return false };
        self.verdicts.insert(duel.task, winner);

        // `take_in` will find the verdict of a duel that has not been counted yet.
        if self.pending.iter().any(|pending| pending.task == duel.task) {
            return true;
        }
        let gate_verdict = match counted {
            Learning::Duel { result, decider, .. } => trial.gate.replace(result, decider, winner.result()),
            _ => {
                trial.unscored_duels = trial.unscored_duels.saturating_sub(1);
                trial.gate.add(priced)
            }
        };
        if let Some(gate_verdict) = gate_verdict
            && let Some(trial) = self.trial.take()
        {
            self.end_trial(trial, gate_verdict, place);
        }
        true
    }
}
