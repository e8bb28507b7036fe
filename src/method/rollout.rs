//! Runs one harness on the task: a reference, a probe or a final.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use tokio::task::block_in_place;

use super::outcome::{IS_MISSING, NOTHING_DELIVERED, REMOVED};
use super::{Deliverable, History, Plan, Rollout, Work};
use crate::config::Timeout;
use crate::contrast::{Comparison, Contrast, Side};
use crate::executor::{Assignment, Keep, Layout, Workspace};
use crate::harness::{self, Harness, Part};
use crate::sandbox::{Launch, Status};
use crate::store::{Quota, Store, Stored, Tree};
use crate::task::repository;
use crate::text;
use crate::trajectory::Trajectory;
use crate::tripwire::MASK;
use crate::unit::{HARNESS_FOLDER, Role, Unit};

/// Folders that tools rewrite as they run. They would make equal work differ.
const TOOL_STATE: [&str; 5] = [".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
const CHECK_TIMEOUT: Timeout = Timeout::minutes(10);

impl Work<'_> {
    pub(super) async fn roll_out(&self) -> Result<Rollout> {
        let (store, task, unit, limits) = (self.host.store, &self.job.task, self.job.unit, &self.recipe.limits);
        let edit = unit.author().map(|author| self.job.history.edit(author)).transpose()?;
        let harness = edit.map_or(self.domain.harness, |edit| edit.harness);
        let given = harness::without_placeholders(store, &store.get(harness)?)?;
        let assignment = Assignment {
            role: Role::Rollout,
            label: unit.label(),
            prompt: self.templates.render("rollout.md", &json!({"task": task}))?,
            pictures: &[],
            schema: None,
            error: None,
            seed: self.seed(),
            timeout: task.timeout,
            harness: &Harness::of(store, &given)?,
            templates: self.templates,
            limits,
        };
        let quota = Quota { bytes: limits.deliverable_bytes, files: limits.deliverable_files, setting: "deliverable" };
        let layout = Layout {
            files: self.task_files.clone(),
            read_only: vec![(HARNESS_FOLDER, given)],
            keep: Keep::Everything(quota),
            online: Some(self.host.visits.clone()),
            ..Layout::default()
        };
        let (mut run, left) = self.domain.executor.run(self.host, &assignment, layout).await?;
        self.host.show_witness(&run, &[&self.task_files])?;
        let (check_failed, mut check_output) = self.check(&left.files).await?;
        block_in_place(|| {
            let (message, files) = self.deliverable(&run.message, &left.files);
            let missing = task
                .outputs
                .iter()
                .filter(|path| !left.files.contains_key(*path) && left.files.subtree(path).is_empty());
            let mut shortfalls: Vec<String> = missing.map(|path| format!("{path}{IS_MISSING}")).collect();
            shortfalls.extend((message.is_empty() && files.is_empty()).then(|| NOTHING_DELIVERED.into()));
            shortfalls.extend(check_failed.then(|| "the check failed".into()));

            let mut deliverable =
                Deliverable { message: store.put_bytes(message.as_bytes())?, files: store.put(&files)? };
            let mut shown = self.masked(&message, files)?;
            let patched =
                task.repository.then(|| self.as_patch(&left.files, &mut deliverable, &mut shown)).transpose()?;
            let mut flagged = shown != deliverable;
            flagged |= run.trajectory.as_mut().is_some_and(|trajectory| trajectory.mask(&self.tripwire));
            for text in run.ending.detail().into_iter().chain([&mut check_output]) {
                flagged |= self.tripwire.mask(text);
            }
            let mut rollout = Rollout {
                harness,
                ending: run.ending,
                deliverable,
                shown,
                patched,
                trajectory: run
                    .trajectory
                    .map(|trajectory| store.put(&trajectory.to_atif(&unit.label())))
                    .transpose()?,
                flagged,
                shortfalls,
                check_output,
                undelivered: left.skipped.iter().take(20).map(ToString::to_string).collect(),
                seconds: run.elapsed.as_secs_f64(),
                sandbox: self.host.sandbox.level(),
                contrast: None,
            };
            if edit.is_some() {
                let comparison = self.job.history.comparison(self.recipe.plan, unit, &rollout, store)?;
                rollout.contrast = Some(Contrast::of(store, &comparison)?);
            }
            Ok(rollout)
        })
    }

    fn is_asked_for(&self, path: &str) -> bool {
        self.job.task.outputs.iter().any(|output| Path::new(path).starts_with(&**output))
    }

    fn counts(&self, path: &str) -> bool {
        self.is_asked_for(path) || !path.split('/').any(|name| TOOL_STATE.contains(&name))
    }

    /// Puts one patch in place of the changed files, and returns the tree that it leads to.
    fn as_patch(&self, left: &Tree, deliverable: &mut Deliverable, shown: &mut Deliverable) -> Result<Stored<Tree>> {
        let (store, mut left) = (self.host.store, left.clone());
        left.retain(|path, _| self.counts(path) || self.task_files.contains_key(path));
        let (patch, patched) = repository::patch(&self.task_files, &left, |path| self.is_asked_for(path), store)?;
        let alone = |bytes: &[u8]| {
            let file = (repository::PATCH.parse()?, store.put_bytes(bytes)?);
            store.put(&Tree::from_iter((!patch.is_empty()).then_some(file)))
        };
        // A removed line can hold a verdict too.
        let is_clean =
            shown.files == deliverable.files && !self.tripwire.finds_in_text(&String::from_utf8_lossy(&patch));
        (deliverable.files, shown.files) = (alone(&patch)?, alone(if is_clean { &patch } else { MASK.as_bytes() })?);
        store.put(&patched)
    }

    /// A removed input cannot be delivered as a file, so the message names it.
    fn deliverable(&self, message: &str, left: &Tree) -> (String, Tree) {
        let mut changed = left.changed_since(&self.task_files);
        changed.retain(|path, _| self.counts(path));
        let removed: Vec<&str> = self
            .task_files
            .keys()
            .filter(|path| !left.contains_key(*path) && self.counts(path))
            .map(|path| &**path)
            .collect();
        let note = if removed.is_empty() {
            String::new()
        } else {
            format!("\n\n{REMOVED}{}]", text::clip(&removed.join(", "), 2000))
        };
        (format!("{message}{note}").trim().into(), changed)
    }

    /// The check gets a sandbox of its own, so that nothing but the files can sway it.
    async fn check(&self, files: &Tree) -> Result<(bool, String)> {
        let Some(command) = &self.job.task.check else { return Ok((false, String::new())) };
        let layout = Layout { files: files.clone(), online: Some(self.host.visits.clone()), ..Layout::default() };
        let mut workspace = Workspace::open(self.host.sandbox, self.host.store, layout, &[]).await?;
        let output =
            workspace.cell.run(Launch::shell(command, self.job.task.timeout.unwrap_or(CHECK_TIMEOUT).0, 4000)).await;
        workspace.close(self.host.store).await?;
        Ok(match output.unwrap_or_else(|broken| Err(broken.to_string())) {
            Ok(output) => (output.status != Status::SUCCESS, output.transcript()),
            Err(why) => (true, why),
        })
    }

    fn masked(&self, message: &str, mut files: Tree) -> Result<Deliverable> {
        let store = self.host.store;
        for (path, blob) in files.iter_mut() {
            if self.tripwire.finds_in_file(store, path, *blob)? {
                *blob = store.put_bytes(MASK.as_bytes())?;
            }
        }
        let message = if self.tripwire.finds_in_text(message) { MASK } else { message };
        Ok(Deliverable { message: store.put_bytes(message.as_bytes())?, files: store.put(&files)? })
    }
}

impl History {
    /// A rollout with those that it is measured against, of which a reference has none.
    pub(crate) fn comparison(&self, plan: Plan, unit: Unit, rollout: &Rollout, store: &Store) -> Result<Comparison> {
        let side = |unit: Unit, rollout: &Rollout| -> Result<Side> {
            let atif = rollout.trajectory.map(|atif| store.get(atif)).transpose()?;
            Ok(Side {
                label: unit.label(),
                ending: rollout.ending.to_string(),
                trajectory: atif.as_ref().and_then(Trajectory::from_atif),
                message: rollout.shown.message(store)?,
                files: store.get(rollout.shown.files)?,
                shortfalls: rollout.shortfalls.clone(),
                seconds: rollout.seconds,
            })
        };
        let probe = side(unit, rollout)?;
        let Some(author) = unit.author() else {
            return Ok(Comparison { probe, references: Vec::new(), edited: BTreeSet::new() });
        };
        let given = |tree| harness::without_placeholders(store, &store.get(tree)?);
        let (old, new) = (given(self.edit(author)?.start)?, given(rollout.harness)?);
        let parts = old.differences(&new).into_iter().filter_map(|path| Part::of(path));
        let references = plan.baseline(unit).into_iter().map(|unit| side(unit, self.rollout(unit)?));
        Ok(Comparison {
            probe,
            references: references.collect::<Result<_>>()?,
            edited: parts.map(|part| (part.clone(), new.contains_key(&*part.main_file()))).collect(),
        })
    }
}
