//! Finds all the content in the store that a job or an outcome names.
//!
//! Values are taken apart field by field, so that a new field cannot be forgotten here.

use std::collections::HashSet;

use serde::de::DeserializeOwned;

use super::compiled_config::CompiledConfig;
use super::history::History;
use super::job::Job;
use super::outcome::{Deliverable, Edit, Outcome, Reflection, Rollout};
use super::stream_config::StreamConfig;
use crate::environment::Environment;
use crate::error::{Result, ensure};
use crate::store::{Hash, Store, Stored, Tree};
use crate::task::Task;
use crate::unit::Unit;

pub(crate) struct ReachableBlobs<'a> {
    store: &'a Store,
    pub hashes: HashSet<Hash>,
    visited_trees: HashSet<Hash>,
    /// These errors come from values that could not be read, so what those values name is unknown.
    pub unreadable: Vec<String>,
}

/// How much of a rollout is needed. Its harness always is.
#[derive(Clone, Copy)]
enum RolloutRetention {
    Whole,
    /// A report needs the winner's deliverable, and the message of the first reference.
    ForReport {
        is_winner: bool,
        is_first_reference: bool,
    },
}

impl<'a> ReachableBlobs<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self { store, hashes: HashSet::new(), visited_trees: HashSet::new(), unreadable: Vec::new() }
    }

    pub(crate) fn of_job(job: &Job, store: &'a Store) -> Result<HashSet<Hash>> {
        let Job { config, task, history, library, candidates, challenger, rival: _, answer_key: _, unit: _, notes: _ } =
            job;
        let mut reachable = Self::new(store);
        for &harness in candidates.values().chain(challenger) {
            reachable.add_tree(harness);
        }
        reachable.hashes.insert(config.hash);
        reachable.add_named_by_config(&CompiledConfig::of(*config, store)?.config);
        for entry in library {
            reachable.add_tree(entry.files);
        }
        reachable.add_task(task);
        for outcome in history.0.values() {
            reachable.add_outcome(outcome, RolloutRetention::Whole);
        }
        reachable.into_hashes()
    }

    pub(crate) fn of_outcome(outcome: &Outcome, store: &'a Store) -> Result<HashSet<Hash>> {
        let mut reachable = Self::new(store);
        reachable.add_outcome(outcome, RolloutRetention::Whole);
        reachable.into_hashes()
    }

    pub(crate) fn add_config(&mut self, config: Stored<StreamConfig>) {
        if let Some(config) = self.add_and_load(config) {
            self.add_named_by_config(&config);
        }
    }

    /// Adds what a task's outcomes name. Unless `whole` is set, it adds only what a report and a library entry need.
    pub(crate) fn add_history(&mut self, history: &History, whole: bool) {
        let winner = history.winner();
        for (&unit, outcome) in &history.0 {
            let retention = if whole {
                RolloutRetention::Whole
            } else {
                RolloutRetention::ForReport {
                    is_winner: unit == winner,
                    is_first_reference: unit == Unit::Reference(1),
                }
            };
            self.add_outcome(outcome, retention);
        }
    }

    pub(crate) fn add_task(&mut self, task: &Task) {
        self.add_tree(task.files);
        self.add_environment(&task.environment);
    }

    pub(crate) fn add_environment(&mut self, environment: &Environment) {
        if let Some(files) = environment.build_files() {
            self.add_tree(files);
        }
    }

    pub(crate) fn add_tree(&mut self, tree: Stored<Tree>) {
        if self.visited_trees.insert(tree.hash)
            && let Some(files) = self.add_and_load(tree)
        {
            self.add_files(&files);
        }
    }

    pub(crate) fn add_files(&mut self, files: &Tree) {
        self.hashes.extend(files.hashes());
    }

    pub(crate) fn into_hashes(self) -> Result<HashSet<Hash>> {
        ensure!(self.unreadable.is_empty(), "{}", self.unreadable.join("; "));
        Ok(self.hashes)
    }

    fn add_named_by_config(&mut self, config: &StreamConfig) {
        let StreamConfig { editor, selector, reflector, judge, templates, .. } = config;
        self.hashes.insert(templates.hash);
        for domain in config.all_domains() {
            self.add_tree(domain.harness);
            self.add_environment(&domain.environment);
            self.add_files(&domain.mcp.home_files());
            for import in &domain.imports {
                self.add_tree(import.files);
            }
        }
        let rollout_executors = config.all_domains().map(|domain| &domain.executor);
        let session_executors = [editor, selector, reflector].into_iter().chain(judge);
        for executor in rollout_executors.chain(session_executors) {
            if let Some(files) = executor.command_files() {
                self.add_files(files);
            }
        }
    }

    fn add_outcome(&mut self, outcome: &Outcome, retention: RolloutRetention) {
        match outcome {
            Outcome::Rollout(rollout) => self.add_rollout(rollout, retention),
            Outcome::Edit(edit) => self.add_edit(edit),
            Outcome::Reflection(reflection) => self.add_reflection(reflection),
            Outcome::Choice(_) | Outcome::Grading(_) => {}
        }
    }

    fn add_rollout(&mut self, rollout: &Rollout, retention: RolloutRetention) {
        let Rollout {
            harness,
            deliverable,
            shown,
            changes,
            patched,
            container_changes,
            trajectory,
            turns,
            turns_hold_secret: _,
            ending: _,
            flagged: _,
            lacks_output: _,
            shortfalls: _,
            check_output: _,
            undelivered: _,
            seconds: _,
            sandbox: _,
            contrast: _,
            unused_of_earlier_steps: _,
            failed_to_start: _,
        } = rollout;
        match retention {
            RolloutRetention::Whole => {
                if let Some(changes) = changes.and_then(|changes| self.add_and_load(changes)) {
                    self.add_files(&changes.written);
                }
                self.hashes.extend(container_changes.map(|archive| archive.hash));
                self.hashes.extend(turns.map(|record| record.hash));
                if let Some(patched) = patched {
                    self.add_tree(*patched);
                }
                self.add_tree(*harness);
                if let Some(trajectory) = trajectory {
                    self.hashes.insert(trajectory.hash);
                }
                self.add_deliverable(deliverable);
                self.add_deliverable(shown);
            }
            RolloutRetention::ForReport { is_winner, is_first_reference } => {
                self.add_tree(*harness);
                if is_first_reference {
                    self.hashes.insert(deliverable.message.hash);
                }
                if is_winner {
                    self.add_deliverable(deliverable);
                }
            }
        }
    }

    fn add_deliverable(&mut self, deliverable: &Deliverable) {
        let Deliverable { message, files, removed } = deliverable;
        if let Some(removed) = removed {
            self.hashes.insert(removed.hash);
        }
        self.hashes.insert(message.hash);
        self.add_tree(*files);
    }

    fn add_edit(&mut self, edit: &Edit) {
        let Edit { start, harness, notes: _, decisions: _, retried: _, fallback: _, lines: _, memorised: _ } = edit;
        self.add_tree(*start);
        self.add_tree(*harness);
    }

    fn add_reflection(&mut self, reflection: &Reflection) {
        let Reflection { entry, concealed_base, experience: _, fallback: _ } = reflection;
        if let Some(concealed_base) = concealed_base {
            self.add_tree(*concealed_base);
        }
        self.add_tree(*entry);
    }

    /// Adds a value's own hash, and returns the value if it can be read.
    fn add_and_load<T: DeserializeOwned>(&mut self, stored: Stored<T>) -> Option<T> {
        self.hashes.insert(stored.hash);
        match self.store.get(stored) {
            Ok(value) => Some(value),
            Err(error) => {
                self.unreadable.push(format!("{error:#}"));
                None
            }
        }
    }
}
