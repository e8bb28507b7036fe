//! Checks the ledger against itself, without trusting its triggers.
//!
//! Each check is a query that is named for a rule, and that returns one message for each violation of it.

use sqlx::query_scalar;

use super::Ledger;
use crate::error::Result;

const CHECKS: &[&str] = &[
    FILE_IS_INTACT,
    FOREIGN_KEYS_HOLD,
    UNITS_MATCH_BUDGET,
    ALL_WORK_HAS_A_BUDGET,
    OUTCOME_COMES_FROM_LAST_ATTEMPT,
    ENDED_ATTEMPT_HOLDS_NO_REQUEST,
    ENDED_STREAM_HAS_NO_OPEN_TASK,
    DONE_TASK_HAS_AN_ENTRY,
    TAINTED_TASK_HAS_NO_ENTRY,
    REQUEST_IS_BILLED_TO_ITS_STREAM,
    COUNTS_MATCH_ROWS,
    BILLS_MATCH_REQUESTS,
];

impl Ledger {
    /// Returns one message for each violation. A sound ledger has none.
    pub(crate) async fn audit(&self) -> Result<Vec<String>> {
        let mut violations = Vec::new();
        for &check in CHECKS {
            violations.extend(query_scalar::<_, String>(check).fetch_all(&self.readers).await?);
        }
        Ok(violations)
    }
}

const FILE_IS_INTACT: &str = "
    SELECT 'SQLite reports: ' || integrity_check
    FROM pragma_integrity_check
    WHERE integrity_check <> 'ok'";

const FOREIGN_KEYS_HOLD: &str = "
    SELECT 'a row of ' || \"table\" || ' points to a missing row of ' || parent
    FROM pragma_foreign_key_check";

/// For a task that is done, only the recorded units count.
const UNITS_MATCH_BUDGET: &str = "
    SELECT format('task %d/%s/%s has %d units of kind %s, and its budget is %d',
                  stream, domain, name, made, kind, allowed)
    FROM (
        SELECT *, (
            SELECT count(*) FROM units
            WHERE units.task = budgets.task
              AND units.kind = budgets.kind
              AND (state <> 'done' OR recorded_at IS NOT NULL)
        ) made
        FROM budgets
        JOIN tasks ON tasks.id = budgets.task
    )
    WHERE made <> allowed";

const ALL_WORK_HAS_A_BUDGET: &str = "
    SELECT format('task %d/%s/%s has no budget for some of its work', stream, domain, name)
    FROM tasks
    WHERE (state = 'done' AND NOT EXISTS (SELECT 1 FROM budgets WHERE task = tasks.id))
       OR EXISTS (SELECT 1 FROM units LEFT JOIN budgets USING (task, kind) WHERE task = tasks.id AND allowed IS NULL)";

/// A unit that was recorded and not reused has one recorded attempt, which is its last. Any other unit has none.
const OUTCOME_COMES_FROM_LAST_ATTEMPT: &str = "
    SELECT format('unit %s%d of task %d/%s/%s is not the result of its last attempt alone',
                  kind, number, stream, domain, name)
    FROM units
    JOIN tasks ON tasks.id = units.task
    WHERE (SELECT count(*) FROM attempts WHERE unit = units.id AND ending = 'recorded')
              <> (recorded_at IS NOT NULL AND NOT reused)
       OR (recorded_at IS NOT NULL
           AND (SELECT ending FROM attempts WHERE unit = units.id ORDER BY id DESC) <> 'recorded')";

const ENDED_ATTEMPT_HOLDS_NO_REQUEST: &str = "
    SELECT format('request %d is still held, although its attempt has ended', requests.id)
    FROM requests
    JOIN attempts ON attempts.id = attempt
    WHERE state = 'held' AND ending IS NOT NULL";

const ENDED_STREAM_HAS_NO_OPEN_TASK: &str = "
    SELECT format('stream %d is %s, but has tasks that have not ended', id, state)
    FROM streams
    WHERE state NOT IN ('running', 'paused')
      AND EXISTS (SELECT 1 FROM tasks WHERE stream = streams.id AND state IN ('queued', 'running'))";

/// The rule exempts a task that is tainted or was not refined, or whose stream has no branch of the library.
const DONE_TASK_HAS_AN_ENTRY: &str = "
    SELECT format('task %d/%s/%s is done, but has no entry', stream, domain, name)
    FROM tasks
    JOIN streams ON streams.id = stream
    WHERE tasks.state = 'done'
      AND branch IS NOT NULL
      AND EXISTS (SELECT 1 FROM budgets WHERE task = tasks.id AND kind = 'reflect')
      AND NOT EXISTS (SELECT 1 FROM entries WHERE task = tasks.id AND commit_id IS NOT NULL)
      AND NOT EXISTS (SELECT 1 FROM units WHERE task = tasks.id AND tainted)";

const TAINTED_TASK_HAS_NO_ENTRY: &str = "
    SELECT format('task %d/%s/%s is tainted, but has an entry', stream, tasks.domain, tasks.name)
    FROM entries
    JOIN tasks ON tasks.id = task
    WHERE EXISTS (SELECT 1 FROM units WHERE units.task = tasks.id AND tainted)";

const REQUEST_IS_BILLED_TO_ITS_STREAM: &str = "
    SELECT format('request %d was billed to another stream than that of its unit', requests.id)
    FROM requests
    JOIN attempts ON attempts.id = attempt
    JOIN units ON units.id = unit
    JOIN tasks ON tasks.id = task
    WHERE requests.stream IS NOT tasks.stream";

/// The view `true_counts` says what the running totals must be, so each row must appear twice in their union.
const COUNTS_MATCH_ROWS: &str = "
    SELECT DISTINCT format('the running counts of stream %d differ from its rows', stream)
    FROM (SELECT * FROM counts WHERE many <> 0 UNION ALL SELECT * FROM true_counts)
    GROUP BY stream, what, which, many
    HAVING count(*) = 1";

/// The view `true_bills` says what the running totals must be, so each row must appear twice in their union.
const BILLS_MATCH_REQUESTS: &str = "
    SELECT DISTINCT format('the running bill of stream %d differs from its requests', stream)
    FROM (SELECT * FROM bills UNION ALL SELECT * FROM true_bills)
    GROUP BY stream, day, kind, model,
             requests, usd, usd_uncertain, tokens, tokens_uncertain, tokens_cached, tokens_unpriced
    HAVING count(*) = 1";
