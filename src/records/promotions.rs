//! Reads the changes to the user's harness that were proposed or applied.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::reader::ProjectReader;
use crate::api::promotion::PassedTrial;
use crate::error::{Problem, Result, bail};
use crate::ledger::{PromotionId, PromotionRow, PromotionState};
use crate::library::Branch;
use crate::screen::memorised::MemorisedLine;
use crate::store::{Stored, Tree};

/// A change to the user's harness, in the form that the ledger stores as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub change: ProposedChange,
    /// `before` and `after` are the user's harness without the change and with it.
    pub before: Stored<Tree>,
    pub after: Stored<Tree>,
    pub left_out: Vec<MemorisedLine>,
    /// These are the modes of the existing files and folders that the change touches.
    /// They are set, like `trial`, when the proposal is applied.
    pub modes: BTreeMap<String, u32>,
    pub trial: Option<PassedTrial>,
}

/// The change that the library offers, which does not depend on what the user's harness holds.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ProposedChange {
    /// The harness's folder is relative to the project's folder.
    pub folder: String,
    pub domain: String,
    pub branch: String,
    pub entries: Vec<String>,
    pub base: Stored<Tree>,
    pub tree: Stored<Tree>,
    pub memorised: Vec<MemorisedLine>,
    /// A change that was distilled has the composer's notes.
    pub notes: Option<String>,
    /// For a champion, each of these gives the evidence on which one of its promotions was made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub duels: Vec<String>,
}

impl ProjectReader {
    pub(crate) async fn promotion(&self, id: PromotionId) -> Result<PromotionRow<Proposal>> {
        let promotions = self.ledger.promotions().await?;
        let Some(promotion) = promotions.into_iter().find(|row| row.id == id) else {
            bail!(Problem::bad_input(format!("there is no proposal {id}"), "`hone promote --dry-run` makes one"));
        };
        Ok(promotion)
    }

    /// Lists the promotions that were applied and not undone, the oldest first.
    pub(crate) async fn promotions_in_force(&self) -> Result<Vec<PromotionRow<Proposal>>> {
        let mut promotions = self.ledger.promotions().await?;
        promotions.retain(|row| row.state == PromotionState::Applied);
        Ok(promotions)
    }

    /// Finds the latest promotion in force that includes an entry.
    pub(crate) async fn promotion_of(&self, branch: &Branch, entry: &String) -> Result<Option<PromotionRow<Proposal>>> {
        // Two forks can each have an entry of the same name, so an entry is identified by the task that wrote it.
        let author = self.ledger.entry_author(&branch.0, entry).await?;
        for row in self.promotions_in_force().await?.into_iter().rev() {
            let change = &row.proposal.change;
            if change.entries.contains(entry) && self.ledger.entry_author(&change.branch, entry).await? == author {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}
