//! Reads a task's units. `open_task` writes their rows, and `attempts.rs` records their outcomes.

use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::{FromRow, query_as, query_scalar};

use super::{Ledger, StreamId, TaskId, TaskRow};
use crate::error::Result;
use crate::unit::Unit;

#[derive(FromRow)]
pub(crate) struct UnitRow {
    pub id: i64,
    #[sqlx(try_from = "String")]
    pub unit: Unit,
    /// A reused unit is a reference whose outcome was copied from another task.
    pub reused: bool,
    /// A unit is tainted if a tool showed it words of the task's answer key.
    pub tainted: bool,
    pub in_flight: bool,
    /// The stamp holds the hashes of what the outcome rests on.
    #[sqlx(json(nullable))]
    pub stamp: Option<Value>,
    outcome: Option<String>,
}

impl UnitRow {
    pub(crate) fn is_recorded(&self) -> bool {
        self.outcome.is_some()
    }

    pub(crate) fn outcome<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let Some(json) = &self.outcome else { return Ok(None) };
        Ok(Some(serde_json::from_str(json)?))
    }
}

impl Ledger {
    /// Lists a task's units in the order of its plan.
    pub(crate) async fn units(&self, task: TaskId) -> Result<Vec<UnitRow>> {
        let select = query_as(
            "SELECT id,
                    iif(kind IN ('challenger', 'select', 'reflect', 'grade', 'distil'), kind, kind || number) unit,
                    reused, tainted, stamp, outcome,
                    EXISTS (SELECT 1 FROM attempts WHERE attempts.unit = units.id AND ending IS NULL) in_flight
             FROM units
             WHERE task = ?
             ORDER BY id",
        );
        Ok(select.bind(task).fetch_all(&self.readers).await?)
    }

    /// Lists a stream's running units. Each is a pair of `DOMAIN/TASK/UNIT` in slugs and `DOMAIN/TASK` as it was typed.
    pub(crate) async fn units_in_flight(&self, stream: StreamId) -> Result<Vec<(String, String)>> {
        // `CROSS JOIN` fixes the order of the join, so that SQLite starts from the few attempts that are in flight.
        let select = query_as(
            "SELECT domain || '/' || name || '/'
                        || iif(kind IN ('challenger', 'select', 'reflect', 'grade', 'distil'), kind, kind || number),
                    (visible ->> 'domain') || '/' || (visible ->> 'id')
             FROM attempts
             CROSS JOIN units ON units.id = attempts.unit
             CROSS JOIN tasks ON tasks.id = units.task
             WHERE ending IS NULL AND stream = ?
             ORDER BY attempts.unit",
        );
        Ok(select.bind(stream).fetch_all(&self.readers).await?)
    }

    /// Tells whether the task's stream has recorded a reference in the task's domain. Reused references do not count.
    pub(crate) async fn has_run_a_reference(&self, task: &TaskRow) -> Result<bool> {
        let reference_kind = Unit::Reference(1).kind();
        let select = query_scalar(
            "SELECT EXISTS (
                 SELECT 1 FROM tasks
                 CROSS JOIN units ON units.task = tasks.id
                 WHERE stream = ? AND domain = ? AND kind = ? AND outcome IS NOT NULL AND NOT reused
             )",
        );
        Ok(select.bind(task.stream).bind(&task.domain).bind(reference_kind).fetch_one(&self.readers).await?)
    }
}
