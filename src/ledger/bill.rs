//! Model requests: held at their worst case, then settled.

use anyhow::Result;
use serde::{Serialize, Serializer};
use sqlx::{AssertSqlSafe, FromRow, query, query_as};

use super::{Ledger, StreamId, TaskId};
use crate::money::{Cost, MicroUsd, Usage};

/// Work outside a stream has neither.
#[derive(Clone, Copy, Default)]
pub(crate) struct Payer {
    pub stream: Option<StreamId>,
    pub attempt: Option<i64>,
}

#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Stream(StreamId),
    /// The part of a stream's bill that went on tasks which are done.
    FinishedTasks(StreamId),
    Task(TaskId),
    Unit(i64),
    Day(i64),
}

#[derive(Clone, Copy, Debug, Default, FromRow)]
pub(crate) struct Bill {
    pub requests: i64,
    /// Of priced models only.
    pub usd: MicroUsd,
    /// The worst case of requests that are in flight, or whose outcome is unknown.
    pub usd_uncertain: MicroUsd,
    pub tokens: i64,
    pub tokens_uncertain: i64,
    pub tokens_cached: i64,
    pub tokens_unpriced: i64,
}

#[derive(FromRow)]
pub(crate) struct MeanCost {
    pub class: String,
    pub micro_usd: Option<f64>,
    pub tokens: f64,
}

impl Bill {
    /// What counts against a cap.
    pub(crate) fn at_most(self) -> Cost {
        Cost { usd: MicroUsd(self.usd.0 + self.usd_uncertain.0), tokens: self.tokens + self.tokens_uncertain }
    }

    pub(crate) fn is_priced(self) -> bool {
        self.tokens_unpriced == 0
    }
}

impl Serialize for Bill {
    /// A total that leaves out an unpriced model is no total, so it is null.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let total = |usd: MicroUsd| self.is_priced().then_some(usd);
        let bill = serde_json::json!({
            "usd": total(self.usd), "usd_uncertain": total(self.usd_uncertain), "usd_priced_part": self.usd, "requests": self.requests,
            "tokens": self.tokens, "tokens_uncertain": self.tokens_uncertain, "tokens_cached": self.tokens_cached,
            "tokens_unpriced": self.tokens_unpriced,
        });
        bill.serialize(serializer)
    }
}

impl Ledger {
    pub(crate) async fn hold(
        &self,
        payer: Payer,
        model: &str,
        day: i64,
        usd: Option<MicroUsd>,
        tokens: i64,
    ) -> Result<i64> {
        let insert = query("INSERT INTO requests (stream, attempt, model, day, usd, tokens) VALUES (?, ?, ?, ?, ?, ?)");
        self.write([insert
            .bind(payer.stream)
            .bind(payer.attempt)
            .bind(model.to_owned())
            .bind(day)
            .bind(usd)
            .bind(tokens)])
            .await
    }

    pub(crate) async fn settle(&self, request: i64, usd: Option<MicroUsd>, usage: Usage) -> Result<()> {
        let update = query(
            "UPDATE requests SET state = 'settled', usd = ?, tokens = ?, input = ?, cached_input = ?, cache_write = ?, output = ?
             WHERE id = ? AND state = 'held'",
        );
        let update =
            update.bind(usd).bind(usage.tokens()).bind(usage.input).bind(usage.cached_input).bind(usage.cache_write);
        self.write([update.bind(usage.output).bind(request)]).await.map(drop)
    }

    pub(crate) async fn leave_uncertain(&self, request: i64) -> Result<()> {
        self.write([query("UPDATE requests SET state = 'uncertain' WHERE id = ? AND state = 'held'").bind(request)])
            .await
            .map(drop)
    }

    /// What a unit of each class has cost in a stream, retries included.
    pub(crate) async fn mean_costs(&self, stream: StreamId) -> Result<Vec<MeanCost>> {
        let select = query_as(
            "SELECT class, iif(total(requests.id IS NOT NULL AND usd IS NULL), NULL, total(usd) / count(DISTINCT units.id)) micro_usd,
                    total(tokens) / count(DISTINCT units.id) tokens
             FROM tasks JOIN units ON task = tasks.id JOIN kinds USING (kind) JOIN attempts ON unit = units.id
                  LEFT JOIN requests ON attempt = attempts.id AND requests.state = 'settled'
             WHERE tasks.stream = ? AND recorded_at IS NOT NULL GROUP BY class",
        );
        Ok(select.bind(stream).fetch_all(&self.readers).await?)
    }

    pub(crate) async fn bill(&self, scope: Scope) -> Result<Bill> {
        const ATTEMPTS: &str = "attempt IN (SELECT attempts.id FROM tasks JOIN units ON task = tasks.id JOIN attempts ON unit = units.id WHERE";
        let (filter, id) = match scope {
            Scope::Stream(id) => ("stream = ?".into(), id),
            Scope::Day(day) => ("day = ?".into(), day),
            Scope::FinishedTasks(id) => (format!("{ATTEMPTS} tasks.stream = ? AND tasks.state = 'done')"), id),
            Scope::Task(id) => (format!("{ATTEMPTS} tasks.id = ?)"), id),
            Scope::Unit(id) => (format!("{ATTEMPTS} units.id = ?)"), id),
        };
        let select = format!(
            "SELECT count(*) requests,
                    coalesce(sum(usd) FILTER (WHERE state = 'settled'), 0) usd,
                    coalesce(sum(usd) FILTER (WHERE state <> 'settled'), 0) usd_uncertain,
                    coalesce(sum(tokens) FILTER (WHERE state = 'settled'), 0) tokens,
                    coalesce(sum(tokens) FILTER (WHERE state <> 'settled'), 0) tokens_uncertain,
                    coalesce(sum(cached_input), 0) tokens_cached,
                    coalesce(sum(tokens) FILTER (WHERE usd IS NULL), 0) tokens_unpriced
             FROM requests WHERE {filter}"
        );
        Ok(query_as(AssertSqlSafe(select)).bind(id).fetch_one(&self.readers).await?)
    }
}
