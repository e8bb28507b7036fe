//! Writes the history of a domain's champion, as the commits of the branch `champion/DOMAIN`.

use git2::BranchType;

use super::branch::{find_tip, ref_name};
use super::objects;
use super::repository::Library;
use crate::error::{Problem, Result, bail};
use crate::store::{Store, Tree};

/// `domain` is a slug.
pub(crate) fn champion_branch(domain: &str) -> String {
    format!("champion/{domain}")
}

impl Library {
    pub(crate) fn has_champion_branch(&self, domain: &str) -> Result<bool> {
        Ok(self.exists() && find_tip(&self.open()?, &champion_branch(domain))?.is_some())
    }

    /// Adds a commit that holds `harness`, unless the branch ends in that very message, as it may after a kill.
    pub(crate) fn commit_champion(&self, domain: &str, harness: &Tree, message: &str, store: &Store) -> Result<()> {
        if !self.exists() {
            self.create()?;
        }
        self.transaction(|repository| {
            let branch = champion_branch(domain);
            if repository.find_branch("champion", BranchType::Local).is_ok() {
                let what = format!("the library's branch `champion` is in the way of `{branch}`");
                bail!(Problem::new(what, "rename it: git -C library branch -m champion my-champion"));
            }
            let tip = find_tip(repository, &branch)?;
            if let Some(tip) = tip
                && repository.find_commit(tip)?.message_bytes() == message.as_bytes()
            {
                return Ok(());
            }
            let commit = objects::commit(repository, objects::write_tree(repository, store, harness)?, tip, message)?;
            repository.reference(&ref_name(&branch), commit, true, "champion")?;
            Ok(())
        })
    }
}
