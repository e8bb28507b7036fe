//! Records model requests, and adds them up into bills.
//!
//! A request is held at its worst case before it is sent, and settled at its real cost afterwards. A request that is
//! never settled stays charged at its worst case.

use sqlx::{AssertSqlSafe, FromRow, Row, query, query_as, query_scalar};

use super::{Bill, Ledger, StreamId, TaskId};
use crate::error::Result;
use crate::money::{MicroUsd, Usage};

/// These columns add up rows of `bills` or of `charges` into a `Bill`.
const BILL_COLUMNS: &str = "
    coalesce(sum(requests), 0) requests,
    coalesce(sum(usd), 0) usd,
    coalesce(sum(usd_uncertain), 0) usd_uncertain,
    coalesce(sum(tokens), 0) tokens,
    coalesce(sum(tokens_uncertain), 0) tokens_uncertain,
    coalesce(sum(tokens_cached), 0) tokens_cached,
    coalesce(sum(tokens_unpriced), 0) tokens_unpriced";

/// What a request is billed to. Work outside a stream has neither a stream nor an attempt.
#[derive(Clone, Copy, Default)]
pub(crate) struct Payer {
    pub stream: Option<StreamId>,
    pub attempt: Option<i64>,
}

/// Which requests a bill covers.
#[derive(Clone)]
pub(crate) enum BillScope {
    Stream(StreamId),
    /// The bill covers what a stream spent on tasks that are not done.
    UnfinishedTasks(StreamId),
    Task(TaskId),
    Unit(i64),
    Day(i64),
    /// The bill covers what a stream spent on units of one kind.
    Kind(StreamId, &'static str),
}

/// One request of a recorded unit. A unit that made no request has one of these, with no model.
#[derive(FromRow)]
pub(crate) struct UnitRequest {
    pub unit: i64,
    pub model: Option<String>,
    /// This is what the request was billed, if its model had a price.
    pub usd: Option<MicroUsd>,
    input: Option<u32>,
    cached_input: Option<u32>,
    cache_write: Option<u32>,
    output: Option<u32>,
}

impl UnitRequest {
    /// Returns `None` unless the server counted the request's tokens.
    pub(crate) fn usage(&self) -> Option<Usage> {
        Some(Usage {
            input: self.input?,
            cached_input: self.cached_input?,
            cache_write: self.cache_write?,
            output: self.output?,
        })
    }
}

impl Ledger {
    /// Records a request at its worst case, and returns its id. `usd` is `None` if the model has no price.
    pub(crate) async fn hold(
        &self,
        payer: Payer,
        model: &str,
        day: i64,
        usd: Option<MicroUsd>,
        tokens: i64,
    ) -> Result<i64> {
        let insert = query("INSERT INTO requests (stream, attempt, model, day, usd, tokens) VALUES (?, ?, ?, ?, ?, ?)")
            .bind(payer.stream)
            .bind(payer.attempt)
            .bind(model.to_owned())
            .bind(day)
            .bind(usd)
            .bind(tokens);
        self.insert(insert).await
    }

    /// Replaces a held request's worst case with what it really cost.
    pub(crate) async fn settle(&self, request_id: i64, usd: Option<MicroUsd>, usage: Usage) -> Result<()> {
        let update = query(
            "UPDATE requests
             SET state = 'settled', usd = ?, tokens = ?, input = ?, cached_input = ?, cache_write = ?, output = ?
             WHERE id = ? AND state = 'held'",
        )
        .bind(usd)
        .bind(usage.tokens())
        .bind(usage.input)
        .bind(usage.cached_input)
        .bind(usage.cache_write)
        .bind(usage.output)
        .bind(request_id);
        self.write([update]).await
    }

    pub(crate) async fn leave_uncertain(&self, request_id: i64) -> Result<()> {
        let update = query("UPDATE requests SET state = 'uncertain' WHERE id = ? AND state = 'held'");
        self.write([update.bind(request_id)]).await
    }

    /// Counts a unit's attempts that had replies from a model, and then met an outage.
    pub(crate) async fn paid_attempts_lost(&self, unit_id: i64) -> Result<i64> {
        let select = query_scalar(
            "SELECT count(DISTINCT attempt)
             FROM attempts
             JOIN requests ON attempt = attempts.id
             WHERE unit = ? AND ending = 'outage' AND state = 'settled' AND tokens > 0",
        );
        Ok(select.bind(unit_id).fetch_one(&self.readers).await?)
    }

    /// Returns the requests, retries included, of a stream's latest recorded units of these kinds in these domains. A
    /// unit that was reused from another stream has no attempt, and is left out.
    /// A rollout that crashed is left out, since it says nothing of what a whole one costs.
    pub(crate) async fn requests_of_latest_units(
        &self,
        stream: StreamId,
        domains: &[String],
        kinds: &[&str],
        max_units: u32,
    ) -> Result<Vec<UnitRequest>> {
        let select = query_as(
            "WITH latest AS (
                 SELECT units.id FROM tasks JOIN units ON task = tasks.id
                 WHERE stream = ? AND recorded_at IS NOT NULL AND NOT reused
                   AND outcome -> '$.rollout.ending.crashed' IS NULL
                   AND outcome -> '$.rollout.ending.not_run' IS NULL
                   AND visible ->> 'domain' IN (SELECT value FROM json_each(?))
                   AND kind IN (SELECT value FROM json_each(?))
                 ORDER BY units.id DESC LIMIT ?)
             SELECT latest.id unit, model, usd, input, cached_input, cache_write, output
             FROM latest
             JOIN attempts ON attempts.unit = latest.id
             LEFT JOIN requests ON attempt = attempts.id",
        );
        let select = select.bind(stream).bind(serde_json::to_string(domains)?).bind(serde_json::to_string(kinds)?);
        Ok(select.bind(max_units).fetch_all(&self.readers).await?)
    }

    /// Returns each model's alias with its bill over the whole project.
    pub(crate) async fn bills_by_model(&self) -> Result<Vec<(String, Bill)>> {
        let select = query(AssertSqlSafe(format!("SELECT model, {BILL_COLUMNS} FROM bills GROUP BY model")));
        let mut bills = Vec::new();
        for row in select.fetch_all(&self.readers).await? {
            bills.push((row.try_get("model")?, Bill::from_row(&row)?));
        }
        Ok(bills)
    }

    pub(crate) async fn bill(&self, scope: BillScope) -> Result<Bill> {
        // `bills` has running totals by stream, day and kind. Any other scope adds up single requests from `charges`.
        let (source, parameter) = match scope {
            BillScope::Stream(stream) => ("bills WHERE stream = ?".into(), stream),
            BillScope::Day(day) => ("bills WHERE day = ?".into(), day),
            BillScope::Kind(stream, kind) => (format!("bills WHERE stream = ? AND kind = '{kind}'"), stream),
            BillScope::UnfinishedTasks(stream) => {
                (charges_where("tasks.stream = ? AND tasks.state IN ('running', 'failed', 'cancelled')"), stream)
            }
            BillScope::Task(task) => (charges_where("tasks.id = ?"), task),
            BillScope::Unit(unit_id) => (charges_where("units.id = ?"), unit_id),
        };
        let select = query_as(AssertSqlSafe(format!("SELECT {BILL_COLUMNS} FROM {source}")));
        Ok(select.bind(parameter).fetch_one(&self.readers).await?)
    }
}

/// Returns the SQL that follows `FROM` to select the charges of the tasks and units that meet a condition.
fn charges_where(condition: &str) -> String {
    format!(
        "charges WHERE attempt IN (
             SELECT attempts.id
             FROM tasks
             JOIN units ON task = tasks.id
             JOIN attempts ON unit = units.id
             WHERE {condition}
         )"
    )
}
