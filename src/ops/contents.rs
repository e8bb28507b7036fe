//! All that the ledger needs from the store. `gc` keeps it, and the audit checks it.
//!
//! Values are taken apart field by field, so that a new field cannot be forgotten here.

use std::collections::HashSet;

use anyhow::Result;

use super::Records;
use super::proposal::Proposal;
use crate::engine::load_history;
use crate::ledger::{Stream, StreamId};
use crate::method::{Deliverable, Edit, History, Outcome, Recipe, Reflection, Rollout};
use crate::store::{Hash, Store, Stored, Tree};
use crate::unit::Unit;

pub(super) struct Contents<'a> {
    store: &'a Store,
    pub hashes: HashSet<Hash>,
    trees: HashSet<Hash>,
    /// Values that could not be read, so that what they name is unknown.
    pub unreadable: Vec<String>,
}

impl Records {
    /// Of a stream that is collected, or among those `to_collect`, only what its report and its entries need.
    pub(super) async fn contents(&self, to_collect: &[StreamId]) -> Result<Contents<'_>> {
        let mut contents =
            Contents { store: &self.store, hashes: HashSet::new(), trees: HashSet::new(), unreadable: Vec::new() };
        for stream in self.ledger.streams().await? {
            contents.recipe(&stream);
            let whole = !stream.collected && !to_collect.contains(&stream.id);
            for task in self.ledger.task_ids(stream.id).await? {
                if whole {
                    let row = self.ledger.task(task).await?;
                    let served = row.served.into_iter().flatten().map(|entry| entry.files);
                    served.chain([row.visible.files]).for_each(|tree| contents.tree(tree));
                    contents.files(&self.ledger.hidden_part(task).await?.files);
                }
                contents.history(&load_history(&self.ledger.units(task).await?)?, whole);
            }
        }
        for row in self.ledger.promotions::<Proposal>().await? {
            let Proposal { change, before, after, .. } = row.proposal;
            [change.base, change.tree, before, after].into_iter().for_each(|tree| contents.tree(tree));
        }
        Ok(contents)
    }
}

impl Contents<'_> {
    fn recipe(&mut self, stream: &Stream) {
        let Some(recipe) = self.value::<Recipe>(stream.recipe.into()) else { return };
        let Recipe { default, domains, editor, selector, reflector, judge, templates, .. } = &recipe;
        self.hashes.insert(templates.hash);
        let domains = || domains.values().chain([default]);
        domains().for_each(|domain| self.tree(domain.harness));
        for executor in domains().map(|domain| &domain.executor).chain([editor, selector, reflector]).chain(judge) {
            executor.files().into_iter().for_each(|files| self.files(files));
        }
    }

    fn history(&mut self, history: &History, whole: bool) {
        for (&unit, outcome) in &history.0 {
            match outcome {
                Outcome::Rollout(rollout) => {
                    self.rollout(rollout, whole, unit == history.winner(), unit == Unit::Reference(1))
                }
                Outcome::Edit(Edit { start, harness, notes: _, decisions: _, retried: _, fallback: _, lines: _ }) => {
                    [start, harness].into_iter().for_each(|tree| self.tree(*tree))
                }
                Outcome::Reflection(Reflection { entry, experience: _, fallback: _ }) => self.tree(*entry),
                Outcome::Choice(_) | Outcome::Grading(_) => {}
            }
        }
    }

    fn rollout(&mut self, rollout: &Rollout, whole: bool, won: bool, is_first: bool) {
        let Rollout {
            harness,
            deliverable,
            shown,
            patched,
            trajectory,
            ending: _,
            flagged: _,
            shortfalls: _,
            check_output: _,
            undelivered: _,
            seconds: _,
            sandbox: _,
            contrast: _,
        } = rollout;
        patched.iter().filter(|_| whole).chain([harness]).for_each(|tree| self.tree(*tree));
        self.hashes.extend(is_first.then_some(deliverable.message.hash));
        self.hashes.extend(trajectory.filter(|_| whole).map(|trajectory| trajectory.hash));
        for Deliverable { message, files } in
            [(whole || won).then_some(deliverable), whole.then_some(shown)].into_iter().flatten()
        {
            self.hashes.insert(message.hash);
            self.tree(*files);
        }
    }

    fn tree(&mut self, tree: Stored<Tree>) {
        if self.trees.insert(tree.hash)
            && let Some(files) = self.value(tree)
        {
            self.files(&files);
        }
    }

    fn files(&mut self, files: &Tree) {
        self.hashes.extend(files.values().map(|blob| blob.hash));
    }

    fn value<T: serde::de::DeserializeOwned>(&mut self, stored: Stored<T>) -> Option<T> {
        self.hashes.insert(stored.hash);
        self.store.get(stored).map_err(|error| self.unreadable.push(format!("{error:#}"))).ok()
    }
}
