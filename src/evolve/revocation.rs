//! Keeps what the user has revoked out of a domain's champion and its challenger.

use super::state::{ChampionChange, ChangeKind, Evolution, Place};

impl Evolution {
    /// Lists the library entries that the champion or its challenger was distilled from.
    pub(crate) fn entries_in_use(&self) -> Vec<String> {
        let of_champion = self.promotions_in_force().into_iter().flat_map(|promotion| &promotion.entries);
        let of_challenger = self.trial.iter().flat_map(|trial| &trial.challenger.entries);
        of_champion.chain(of_challenger).cloned().collect()
    }

    /// An editor blended the entry with others, so it cannot be taken out alone.
    pub(crate) fn revoke(&mut self, entry: &String, place: Place) {
        if let Some(trial) = self.trial.take_if(|trial| trial.challenger.entries.contains(entry)) {
            self.news.push(format!("The trial of {} ends, since you revoked {entry}.", trial.challenger.title));
        }
        if self.promotions_in_force().iter().any(|promotion| promotion.entries.contains(entry)) {
            let reason = format!("The champion had learned from {entry}, which you revoked.");
            self.change_champion(ChampionChange::new(
                ChangeKind::Reset,
                self.base,
                place,
                "Go back to your harness",
                reason,
            ));
            self.trial = None;
            self.former_champion = None;
            self.new_entries.clear();
        }
    }
}
