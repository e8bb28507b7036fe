//! Counts a stream's tasks and units from the running totals that triggers keep in the table `counts`.
//!
//! In that table, `what` is the thing counted (`task`, `unit`, `reused`, `fallback` or `attempt`), `which` is the
//! task's state, the unit's kind or the attempt's ending, and `many` is the total.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, query_as, query_scalar};

use super::{Ledger, StreamId};
use crate::error::Result;
use crate::text::count;

#[derive(Clone, Copy, Default, Serialize, JsonSchema, FromRow)]
pub(crate) struct TaskCounts {
    pub tasks_total: i64,
    pub tasks_done: i64,
    pub tasks_failed: i64,
    pub tasks_cancelled: i64,
}

/// How many units of each class have been recorded.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema, FromRow)]
pub(crate) struct UnitCounts {
    pub rollouts: i64,
    pub rollouts_reused: i64,
    /// These are the editing sessions, of which a task that is refined has 3k.
    pub sessions: i64,
    pub selections: i64,
    pub reflections: i64,
    pub gradings: i64,
    pub fallbacks: i64,
}

impl UnitCounts {
    /// Adds up the classes. Reused rollouts and fallbacks are counted within their classes already.
    pub(crate) fn total(self) -> i64 {
        self.rollouts + self.sessions + self.selections + self.reflections + self.gradings
    }
}

impl fmt::Display for UnitCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.gradings > 0 && self.rollouts == 0 {
            return f.write_str(&count(self.gradings, "grading"));
        }
        f.write_str(&count(self.rollouts, "rollout"))?;
        if self.rollouts_reused > 0 {
            write!(f, " ({} reused)", self.rollouts_reused)?;
        }
        let others = [
            (self.sessions, "editing session"),
            (self.selections, "selection"),
            (self.reflections, "reflection"),
            (self.gradings, "grading"),
            (self.fallbacks, "fallback"),
        ];
        for (number, noun) in others {
            if number > 0 {
                write!(f, ", {}", count(number, noun))?;
            }
        }
        Ok(())
    }
}

impl Ledger {
    pub(crate) async fn task_counts(&self, stream: StreamId) -> Result<TaskCounts> {
        let select = query_as(
            "SELECT coalesce(sum(many), 0) tasks_total,
                    coalesce(sum(many * (which = 'done')), 0) tasks_done,
                    coalesce(sum(many * (which = 'failed')), 0) tasks_failed,
                    coalesce(sum(many * (which = 'cancelled')), 0) tasks_cancelled
             FROM counts
             WHERE stream = ? AND what = 'task'",
        );
        Ok(select.bind(stream).fetch_one(&self.readers).await?)
    }

    /// Returns the totals of one counted thing over all streams, as pairs of `which` and its total.
    pub(crate) async fn totals(&self, what: &str) -> Result<Vec<(String, i64)>> {
        let select = query_as("SELECT which, sum(many) FROM counts WHERE what = ? GROUP BY which");
        Ok(select.bind(what).fetch_all(&self.readers).await?)
    }

    /// Counts a stream's units that are neither recorded nor in flight.
    /// A queued task has no rows of units yet, so it counts as `units_per_task` of them.
    pub(crate) async fn units_waiting(&self, stream: StreamId, units_per_task: i64) -> Result<i64> {
        let select = query_scalar(
            "SELECT ?2 * (
                        SELECT coalesce(sum(many), 0) FROM counts
                        WHERE stream = ?1 AND what = 'task' AND which = 'queued'
                    ) + count(*)
             FROM tasks
             JOIN units ON task = tasks.id
             WHERE stream = ?1
               AND state = 'running'
               AND recorded_at IS NULL
               AND NOT EXISTS (SELECT 1 FROM attempts WHERE unit = units.id AND ending IS NULL)",
        );
        Ok(select.bind(stream).bind(units_per_task).fetch_one(&self.readers).await?)
    }

    /// Counts a stream's recorded units of one kind, or of all kinds.
    pub(crate) async fn unit_counts(&self, stream: StreamId, kind: Option<&str>) -> Result<UnitCounts> {
        let select = query_as(
            "SELECT coalesce(sum(many * (sort = 'rollout')), 0) rollouts,
                    coalesce(sum(many * (sort = 'reused')), 0) rollouts_reused,
                    coalesce(sum(many * (sort = 'session')), 0) sessions,
                    coalesce(sum(many * (sort = 'selection')), 0) selections,
                    coalesce(sum(many * (sort = 'reflection')), 0) reflections,
                    coalesce(sum(many * (sort = 'grading')), 0) gradings,
                    coalesce(sum(many * (sort = 'fallback')), 0) fallbacks
             FROM (
                 SELECT many, iif(what = 'unit', class, what) sort
                 FROM counts
                 JOIN kinds ON kind = which
                 WHERE stream = ? AND kind = coalesce(?, kind)
             )",
        );
        Ok(select.bind(stream).bind(kind).fetch_one(&self.readers).await?)
    }
}
