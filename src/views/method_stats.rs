//! Counts how the method itself fared in a stream: its edits, its selector, the library's part, and who spent what.

use std::collections::{BTreeMap, BTreeSet};

use super::bills::is_unmetered;
use crate::api::report::{MethodStats, RoleStats};
use crate::error::Result;
use crate::harness::HarnessPart;
use crate::ledger::{BillScope, StreamId, TaskRow};
use crate::method::{Edit, History, Plan, Rollout, Selection, SelectorAnswer, StreamConfig};
use crate::records::reader::ProjectReader;
use crate::store::{Store, Stored, Tree};
use crate::unit::Role;

impl MethodStats {
    pub(super) fn add_task(
        &mut self,
        task: &TaskRow,
        history: &History,
        config: &StreamConfig,
        store: &Store,
    ) -> Result<()> {
        if task.served.as_ref().is_some_and(|served| !served.is_empty()) {
            self.library.tasks_served += 1;
        }
        let selection = history.selection();
        for (unit, rollout) in history.rollouts() {
            let Some(author) = unit.author() else { continue };
            let edit = history.edit(author)?;
            self.add_edit(edit, rollout, store)?;
            if selection.is_some_and(|selection| selection.adopted && selection.winner == unit) {
                let base = config.domain(&task.visible.domain).harness;
                self.add_adoption(base, edit, store)?;
            }
        }
        if let Some(selection) = selection {
            self.add_selection(selection);
        }
        Ok(())
    }

    /// `rollout` ran the harness that `edit` made.
    fn add_edit(&mut self, edit: &Edit, rollout: &Rollout, store: &Store) -> Result<()> {
        for part in changed_parts(edit.start, edit.harness, store)? {
            let stats = self.components.entry(part.component).or_default();
            stats.edits += 1;
            match rollout.used(&part.path) {
                Some(true) => stats.used += 1,
                Some(false) => stats.unused += 1,
                None => {}
            }
        }
        Ok(())
    }

    fn add_adoption(&mut self, base: Stored<Tree>, edit: &Edit, store: &Store) -> Result<()> {
        for part in changed_parts(base, edit.harness, store)? {
            self.components.entry(part.component).or_default().adopted += 1;
        }
        self.library.lines_adopted += edit.lines.added;
        self.library.lines_from_library += edit.lines.from_library;
        Ok(())
    }

    fn add_selection(&mut self, selection: &Selection) {
        let choices: Vec<_> = selection.questions.iter().filter_map(SelectorAnswer::chosen).collect();
        if choices.len() == 2 {
            self.selector.asked_both_ways += 1;
            if SelectorAnswer::best_in_all(&selection.questions).is_empty() {
                self.selector.disagreed += 1;
            }
        }
    }
}

fn changed_parts(from: Stored<Tree>, to: Stored<Tree>, store: &Store) -> Result<BTreeSet<HarnessPart>> {
    let from = store.get(from)?;
    let to = store.get(to)?;
    Ok(from.differences(&to).into_iter().filter_map(|path| HarnessPart::of(path)).collect())
}

pub(crate) async fn role_stats(
    reader: &ProjectReader,
    stream: StreamId,
    plan: Plan,
) -> Result<BTreeMap<Role, RoleStats>> {
    let role_by_kind: BTreeMap<_, _> =
        plan.possible_units().into_iter().map(|unit| (unit.kind(), unit.role())).collect();
    let mut stats_by_role = BTreeMap::<Role, RoleStats>::new();
    for (kind, role) in role_by_kind {
        let counts = reader.ledger.unit_counts(stream, Some(kind)).await?;
        let bill = reader.ledger.bill(BillScope::Kind(stream, kind)).await?;
        let stats = stats_by_role.entry(role).or_default();
        stats.units += counts.total();
        stats.fallbacks += counts.fallbacks;
        stats.bill = [stats.bill, bill].into_iter().sum();
    }
    let stream = reader.ledger.stream(stream).await?;
    if let Some(rollout_stats) = stats_by_role.get_mut(&Role::Rollout) {
        let config = reader.config(&stream)?;
        rollout_stats.bill.unmetered = is_unmetered(reader, &stream, &config).await?;
    }
    Ok(stats_by_role)
}
