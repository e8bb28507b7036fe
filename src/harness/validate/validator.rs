//! Runs all the checks on a whole harness, or on an edit of one.

use std::collections::BTreeSet;

use super::always_on::always_on_chars;
use super::fault::HarnessFault;
use super::file::{NOT_READ, file_problems};
use super::helpers::missing_helpers;
use super::skill_format::format_violations;
use crate::config::{Globs, Limits};
use crate::error::Result;
use crate::harness::component::{Component, HarnessPart};
use crate::harness::folder::quota;
use crate::harness::placeholder::{PLACEHOLDER_MARK, is_placeholder};
use crate::screen::verdicts::VerdictFilter;
use crate::store::{Store, Tree, read_text};

const ALWAYS_ON_FILES: &str = "system.md, guardrails.md, memory.md and tools.md";

pub(crate) struct Validator<'a> {
    pub store: &'a Store,
    pub limits: &'a Limits,
    pub pinned: &'a Globs,
    pub verdict_filter: &'a VerdictFilter,
    /// A harness may refer to these files as well as to its own.
    pub task_files: &'a Tree,
    /// The harness's executor does not read these components.
    pub ignored: &'a [Component],
}

impl Validator<'_> {
    pub(crate) fn faults(&self, tree: &Tree) -> Result<BTreeSet<HarnessFault>> {
        self.faults_with_cap(tree, self.limits.always_on_chars)
    }

    /// Returns the faults that an editor introduced between `start` and `edited`. It is not blamed for inherited ones.
    pub(crate) fn faults_of_edit(
        &self,
        start: &Tree,
        edited: &Tree,
        always_on_cap: usize,
    ) -> Result<BTreeSet<HarnessFault>> {
        let present = self.faults_with_cap(edited, always_on_cap)?;
        let inherited = self.faults_with_cap(start, always_on_cap)?;
        let mut faults = &present - &inherited;
        for path in start.differences(edited) {
            if self.pinned.covers(path) {
                faults.insert(HarnessFault::new(path, "it is pinned, and no editor may change it"));
            }
            if edited.contains_key(path)
                && HarnessPart::of(path).is_some_and(|part| self.ignored.contains(&part.component))
            {
                faults.insert(HarnessFault::new(path, NOT_READ));
            }
            if is_skill_file(path) {
                faults.extend(self.new_format_faults(start, edited, path)?);
            }
            if let Some(&blob) = edited.get(path)
                && is_placeholder(self.store, path, blob)?
            {
                let problem = format!("it still says `{PLACEHOLDER_MARK}`, so no agent would see it");
                faults.insert(HarnessFault::new(path, problem));
            }
        }
        faults.extend(self.verdict_faults(edited)?);
        Ok(faults)
    }

    /// Returns a fault for each file that looks like a grader's verdict. Such a fault counts even if it is inherited.
    pub(crate) fn verdict_faults(&self, tree: &Tree) -> Result<Vec<HarnessFault>> {
        let mut faults = Vec::new();
        for (path, &blob) in tree.iter() {
            if self.verdict_filter.finds_in_file(self.store, path, blob)? {
                faults.push(HarnessFault::new(path, "it looks like a grader's verdict, or holds one"));
            }
        }
        Ok(faults)
    }

    fn faults_with_cap(&self, tree: &Tree, always_on_cap: usize) -> Result<BTreeSet<HarnessFault>> {
        let mut faults = BTreeSet::new();
        if let Err(over_quota) = quota(self.limits).check(tree.len(), tree.size()) {
            faults.insert(HarnessFault::new("the harness", over_quota.to_string()));
        }
        let always_on = always_on_chars(tree, self.store)?;
        if always_on > always_on_cap {
            let problem = format!(
                "together they have {always_on} characters, and the cap is {always_on_cap} (limits.always_on_chars)"
            );
            faults.insert(HarnessFault::new(ALWAYS_ON_FILES, problem));
        }
        for (path, &blob) in tree.iter() {
            if is_placeholder(self.store, path, blob)? {
                continue;
            }
            let text = read_text(self.store, blob)?;
            if let Some(text) = &text {
                faults.extend(missing_helpers(tree, self.task_files, path, text));
            }
            for problem in file_problems(tree, path, text.as_deref(), self.ignored) {
                faults.insert(HarnessFault::new(path, problem));
            }
        }
        Ok(faults)
    }

    /// Returns the violations of the Agent Skills format that the edit added to the `SKILL.md` at `path`.
    fn new_format_faults(&self, start: &Tree, edited: &Tree, path: &str) -> Result<Vec<HarnessFault>> {
        let inherited = self.format_violations_in(start, path)?;
        let mut violations = self.format_violations_in(edited, path)?;
        violations.retain(|violation| !inherited.contains(violation));
        Ok(violations.into_iter().map(|violation| HarnessFault::new(path, violation)).collect())
    }

    fn format_violations_in(&self, tree: &Tree, path: &str) -> Result<Vec<String>> {
        let Some(blob) = tree.get(path) else { return Ok(Vec::new()) };
        Ok(format_violations(&self.store.bytes(blob.hash)?))
    }
}

/// Returns true for the `SKILL.md` of a skill.
fn is_skill_file(path: &str) -> bool {
    HarnessPart::of(path).is_some_and(|part| part.component == Component::Skill && part.main_file() == path)
}
