//! Records what `hone evolve` decides: the state of each domain, and the plan of each task.
//!
//! The ledger keeps both as JSON, and leaves their types to the caller.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::types::Json;
use sqlx::{FromRow, query, query_as, query_scalar};

use super::transaction::Statement;
use super::{AssignedEntries, EventKind, Ledger, LibraryContext, NewEvent, StreamId, TaskId, TaskRow};
use crate::error::Result;
use crate::unit::Unit;

/// What the requests of one unit cost.
#[derive(FromRow)]
pub(crate) struct UnitSpending {
    #[sqlx(try_from = "String")]
    pub unit: Unit,
    pub micro_usd: i64,
    pub tokens: i64,
    pub has_unpriced_request: bool,
}

/// The decision for one task, in the form that the ledger stores.
pub(crate) struct NewAssignment {
    pub json: String,
    /// The task's first rollout has yet to decide whether the task is refined.
    pub is_provisional: bool,
    pub entries_to_distil: Option<AssignedEntries>,
}

impl Ledger {
    /// `domain` is a slug.
    pub(crate) async fn evolution<T: DeserializeOwned>(&self, domain: &str) -> Result<Option<T>> {
        let select = query_scalar::<_, String>("SELECT state FROM evolutions WHERE domain = ?").bind(domain);
        Ok(select.fetch_optional(&self.readers).await?.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub(crate) async fn evolved_domains(&self) -> Result<Vec<String>> {
        Ok(query_scalar("SELECT domain FROM evolutions ORDER BY domain").fetch_all(&self.readers).await?)
    }

    pub(crate) async fn save_evolution(
        &self,
        domain: &str,
        state: &(impl Serialize + Sync),
        events: Vec<NewEvent>,
    ) -> Result<()> {
        let mut statements = vec![save_state(domain, state)?];
        statements.extend(events.into_iter().map(NewEvent::into_insert));
        self.write(statements).await
    }

    /// The task's plan and its domain's next state are written together, so that a kill cannot part them.
    pub(crate) async fn assign_task(
        &self,
        task: &TaskRow,
        assignment: NewAssignment,
        state: &(impl Serialize + Sync),
        events: Vec<NewEvent>,
    ) -> Result<()> {
        let assign = query("UPDATE tasks SET assignment = ?, is_provisional = ?, assigned = ? WHERE id = ?")
            .bind(assignment.json)
            .bind(assignment.is_provisional)
            .bind(assignment.entries_to_distil.map(Json))
            .bind(task.id);
        let mut statements = vec![assign, save_state(&task.domain, state)?];
        statements.extend(events.into_iter().map(NewEvent::into_insert));
        self.write(statements).await
    }

    /// Fixes a provisional task's plan for good. `units` are all of that plan's, and must include the task's present
    /// ones.
    pub(crate) async fn settle_plan(
        &self,
        task: &TaskRow,
        assignment: &(impl Serialize + Sync),
        units: &[Unit],
        library: LibraryContext,
        why_refined: Option<&str>,
    ) -> Result<()> {
        let kinds_and_numbers: Vec<_> = units.iter().map(|unit| (unit.kind(), unit.number().unwrap_or(1))).collect();
        let with_units = |sql| query(sql).bind(task.id).bind(Json(kinds_and_numbers.clone()));
        let mut statements = vec![
            with_units(
                "UPDATE budgets SET allowed = (SELECT count(*) FROM json_each(?2) WHERE value ->> 0 = kind) WHERE task = ?1",
            ),
            with_units(
                "INSERT INTO budgets
                 SELECT ?1, value ->> 0, count(*) FROM json_each(?2)
                 WHERE value ->> 0 NOT IN (SELECT kind FROM budgets WHERE task = ?1)
                 GROUP BY 2",
            ),
            with_units(
                "INSERT INTO units (task, kind, number)
                 SELECT ?1, value ->> 0, value ->> 1 FROM json_each(?2)
                 WHERE (value ->> 0, value ->> 1) NOT IN (SELECT kind, number FROM units WHERE task = ?1)
                 ORDER BY key",
            ),
            query(
                "UPDATE tasks SET is_provisional = FALSE, assignment = ?, library_commit = ?, served = ?, notes = ?
                 WHERE id = ?",
            )
            .bind(serde_json::to_string(assignment)?)
            .bind(library.commit)
            .bind(Json(library.served))
            .bind(library.notes)
            .bind(task.id),
        ];
        statements
            .extend(why_refined.map(|why| task.event(EventKind::Task, format!("refining, since {why}")).into_insert()));
        self.write(statements).await
    }

    /// Lists the queued tasks without a plan among `task` and those of its domain that are less than `window` before
    /// it.
    pub(crate) async fn unassigned_tasks_up_to(&self, task: &TaskRow, window: u32) -> Result<Vec<TaskRow>> {
        let select = query_as(
            "SELECT * FROM tasks
             WHERE stream = ?1 AND domain = ?2 AND turn > ?3 - ?4 AND turn <= ?3
               AND assignment IS NULL AND (+state = 'queued' OR turn = ?3)
             ORDER BY turn",
        );
        Ok(select.bind(task.stream).bind(&task.domain).bind(task.turn).bind(window).fetch_all(&self.readers).await?)
    }

    /// Returns the turn of the last task of a stream's domain that has been given a plan, or 1 if there is none.
    pub(crate) async fn last_assigned_turn(&self, stream: StreamId, domain: &str) -> Result<u32> {
        let select = query_scalar(
            "SELECT coalesce(max(turn), 1) FROM tasks WHERE stream = ? AND domain = ? AND assignment IS NOT NULL",
        );
        Ok(select.bind(stream).bind(domain).fetch_one(&self.readers).await?)
    }

    /// Counts the tasks of the same stream and domain that come after this one.
    pub(crate) async fn tasks_after(&self, task: &TaskRow) -> Result<u32> {
        let select = query_scalar("SELECT max(turn) - ? FROM tasks WHERE stream = ? AND domain = ?");
        Ok(select.bind(task.turn).bind(task.stream).bind(&task.domain).fetch_one(&self.readers).await?)
    }

    /// Returns whether every other task of the same stream and domain has ended.
    pub(crate) async fn is_last_unended(&self, task: &TaskRow) -> Result<bool> {
        let select = query_scalar(
            "SELECT NOT EXISTS (
                 SELECT 1 FROM tasks WHERE stream = ? AND state IN ('queued', 'running') AND +domain = ? AND id <> ?
             )",
        );
        Ok(select.bind(task.stream).bind(&task.domain).bind(task.id).fetch_one(&self.readers).await?)
    }

    /// Returns whether a task with the same content has written an entry, at least `window` tasks ago.
    pub(crate) async fn has_been_learned_from(&self, task: &TaskRow, branch: &str, window: u32) -> Result<bool> {
        let select = query_scalar(
            "SELECT EXISTS (
                 SELECT 1 FROM entries CROSS JOIN tasks ON tasks.id = entries.task
                 WHERE entries.branch = ? AND entries.domain = ? AND hash = ? AND (stream <> ? OR turn <= ? - ?)
             )",
        )
        .bind(branch)
        .bind(&task.domain)
        .bind(task.hash.to_string())
        .bind(task.stream)
        .bind(task.turn)
        .bind(window);
        Ok(select.fetch_one(&self.readers).await?)
    }

    /// Lists the trials in which a task with the same content has been a duel.
    pub(crate) async fn trials_with_same_task(&self, task: &TaskRow) -> Result<Vec<u32>> {
        let select = query_scalar(
            "SELECT assignment ->> '$.opponent.trial' trial FROM tasks
             WHERE hash = ? AND assignment IS NOT NULL AND trial IS NOT NULL",
        );
        Ok(select.bind(task.hash.to_string()).fetch_all(&self.readers).await?)
    }

    /// Lists the finished duels of one of a domain's trials, the oldest first.
    pub(crate) async fn duels_of_trial(&self, domain: &str, trial: u32) -> Result<Vec<TaskId>> {
        let select = query_scalar(
            "SELECT id FROM tasks
             WHERE assignment IS NOT NULL AND +domain = ? AND +state = 'done' AND assignment ->> '$.opponent.trial' = ?
             ORDER BY id",
        );
        Ok(select.bind(domain).bind(trial).fetch_all(&self.readers).await?)
    }

    /// Lists the task's recorded units. An attempt that was lost, as in a kill, counts only if `with_lost` is set.
    pub(crate) async fn unit_spending(&self, task: TaskId, with_lost: bool) -> Result<Vec<UnitSpending>> {
        let select = query_as(
            "SELECT iif(kind IN ('challenger', 'select', 'reflect', 'grade', 'distil'), kind, kind || number) unit,
                    coalesce(sum(usd), 0) micro_usd,
                    coalesce(sum(tokens), 0) tokens,
                    coalesce(max(usd IS NULL AND tokens > 0), FALSE) has_unpriced_request
             FROM units
             JOIN attempts ON attempts.unit = units.id AND (ending = 'recorded' OR ?)
             LEFT JOIN requests ON requests.attempt = attempts.id
             WHERE task = ?
             GROUP BY units.id",
        );
        Ok(select.bind(with_lost).bind(task).fetch_all(&self.readers).await?)
    }
}

fn save_state(domain: &str, state: &impl Serialize) -> Result<Statement> {
    let upsert = query("INSERT INTO evolutions VALUES (?, ?) ON CONFLICT DO UPDATE SET state = excluded.state");
    Ok(upsert.bind(domain.to_owned()).bind(serde_json::to_string(state)?))
}
