//! Finds the earlier units that are most like those of a submission, and prices their tokens at today's prices.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use crate::api::submit::CostBasis;
use crate::error::Result;
use crate::ledger::{StreamId, UnitRequest};
use crate::method::{ExecutorConfig, StreamConfig};
use crate::money::Price;
use crate::records::reader::ProjectReader;
use crate::unit::Unit;

/// Streams are pooled, the latest first, until they hold this many units. No stream gives more.
const MAX_SAMPLED_UNITS: u32 = 1000;
/// Fewer units of the same executor than this are pooled with those that ran the same agent with other settings.
const MIN_UNITS_OF_SAME_EXECUTOR: u32 = 5;

/// What one unit is expected to cost, and where that figure comes from.
#[derive(Clone, Copy)]
pub(super) struct UnitCost {
    /// This is `None` if a model has no price.
    pub micro_usd: Option<f64>,
    pub tokens: f64,
    pub basis: CostBasis,
    /// This is the latest of the streams whose units were sampled.
    pub from_stream: Option<StreamId>,
    pub sampled_units: u32,
}

/// The total cost of some earlier units.
#[derive(Clone, Copy)]
struct PooledUnits {
    micro_usd: Option<f64>,
    tokens: f64,
    units: u32,
    latest_stream: StreamId,
}

pub(super) struct WantedUnits<'a> {
    /// These are one task's units of one class.
    pub units: &'a [Unit],
    pub domain: &'a String,
    pub executor: &'a ExecutorConfig,
    /// These are today's prices of the executor's models, in their order.
    pub prices: &'a [Option<Price>],
}

pub(super) struct EarlierStreams<'a> {
    reader: &'a ProjectReader,
    /// The latest stream is first.
    streams: Vec<EarlierStream>,
    /// Many new domains may be priced by the same units, which are read only once.
    samples: HashMap<SampleKey, Vec<UnitRequest>>,
}

struct EarlierStream {
    id: StreamId,
    config: StreamConfig,
    units: Vec<Unit>,
    domains: BTreeSet<String>,
}

#[derive(PartialEq, Eq, Hash)]
struct SampleKey {
    stream: StreamId,
    domains: Vec<String>,
    kinds: Vec<&'static str>,
}

impl<'a> EarlierStreams<'a> {
    pub(super) async fn read(reader: &'a ProjectReader) -> Result<Self> {
        let mut streams = Vec::new();
        for stream in reader.ledger.streams().await?.iter().rev() {
            let config = reader.config(stream)?;
            let domains = reader.ledger.domains(stream.id).await?.into_iter().collect();
            streams.push(EarlierStream { id: stream.id, units: config.plan.possible_units(), config, domains });
        }
        Ok(Self { reader, streams, samples: HashMap::new() })
    }

    /// Returns `None` if no stream has run such units with the same agent. Units of the same domain are preferred.
    pub(super) async fn unit_cost(&mut self, wanted: &WantedUnits<'_>) -> Result<Option<UnitCost>> {
        for needs_same_domain in [true, false] {
            let same_executor = self.pool(wanted, CostBasis::SameExecutor, needs_same_domain).await?;
            let units = same_executor.map_or(0, |pool| pool.units);
            if units < MIN_UNITS_OF_SAME_EXECUTOR
                && let Some(same_agent) = self.pool(wanted, CostBasis::SameAgent, needs_same_domain).await?
                && same_agent.units > units
            {
                return Ok(Some(same_agent.mean(CostBasis::SameAgent)));
            }
            if let Some(pool) = same_executor {
                return Ok(Some(pool.mean(CostBasis::SameExecutor)));
            }
        }
        Ok(None)
    }

    async fn pool(
        &mut self,
        wanted: &WantedUnits<'_>,
        basis: CostBasis,
        needs_same_domain: bool,
    ) -> Result<Option<PooledUnits>> {
        let kinds = Vec::from_iter(BTreeSet::from_iter(wanted.units.iter().map(|unit| unit.kind())));
        let mut pool: Option<PooledUnits> = None;
        for stream in &self.streams {
            let Some((executor, domains)) = stream.alike(wanted, basis, needs_same_domain) else { continue };
            let requests = match self.samples.entry(SampleKey { stream: stream.id, domains, kinds: kinds.clone() }) {
                Entry::Occupied(sample) => sample.into_mut(),
                Entry::Vacant(missing) => {
                    let ledger = &self.reader.ledger;
                    let domains = &missing.key().domains;
                    let requests =
                        ledger.requests_of_latest_units(stream.id, domains, &kinds, MAX_SAMPLED_UNITS).await?;
                    missing.insert(requests)
                }
            };
            let Some(sample) = total_cost(requests, stream.id, executor, wanted) else { continue };
            pool = Some(pool.map_or(sample, |later| later.with_earlier(sample)));
            if pool.is_some_and(|pool| pool.units >= MAX_SAMPLED_UNITS) {
                break;
            }
        }
        Ok(pool)
    }
}

impl PooledUnits {
    fn with_earlier(self, earlier: Self) -> Self {
        Self {
            micro_usd: self.micro_usd.zip(earlier.micro_usd).map(|(own, other)| own + other),
            tokens: self.tokens + earlier.tokens,
            units: self.units + earlier.units,
            latest_stream: self.latest_stream,
        }
    }

    fn mean(self, basis: CostBasis) -> UnitCost {
        let units = f64::from(self.units);
        UnitCost {
            micro_usd: self.micro_usd.map(|total| total / units),
            tokens: self.tokens / units,
            basis,
            from_stream: Some(self.latest_stream),
            sampled_units: self.units,
        }
    }
}

impl EarlierStream {
    /// Returns an executor with which this stream ran units like the wanted ones, and the domains in which it did.
    fn alike(
        &self,
        wanted: &WantedUnits<'_>,
        basis: CostBasis,
        needs_same_domain: bool,
    ) -> Option<(&ExecutorConfig, Vec<String>)> {
        let &unit = self.units.iter().find(|unit| wanted.units.contains(unit))?;
        let candidates = match needs_same_domain {
            true => vec![self.domains.get(wanted.domain)?],
            false => self.domains.iter().collect(),
        };
        let executor_in = |domain: &String| self.config.executor_of(unit, domain);
        let executor = candidates.iter().filter_map(|domain| executor_in(domain)).find(|&executor| match basis {
            CostBasis::SameExecutor => executor == wanted.executor,
            _ => executor.runs_same_agent(wanted.executor),
        })?;
        let domains = candidates.into_iter().filter(|domain| executor_in(domain) == Some(executor));
        Some((executor, domains.cloned().collect()))
    }
}

/// Each request is priced by itself, since a price may depend on the length of its prompt. Returns `None` if there is
/// no unit, or if no tokens were counted, as when each selection had only one deliverable to choose from.
fn total_cost(
    requests: &[UnitRequest],
    stream: StreamId,
    earlier: &ExecutorConfig,
    wanted: &WantedUnits<'_>,
) -> Option<PooledUnits> {
    let is_same_executor = earlier == wanted.executor;
    let earlier_models = earlier.models();
    let mut micro_usd = Some(0.0);
    let mut tokens = 0.0;
    for request in requests {
        let Some(usage) = request.usage() else { continue };
        // Today's model is the one that has the same place in the executor as the earlier model had.
        let place = earlier_models.iter().position(|model| request.model.as_ref() == Some(&model.alias));
        let price = wanted.prices.get(place.unwrap_or(0)).and_then(Option::as_ref);
        // A router says what it billed, even for a model that has no price in the settings.
        let billed = request.usd.filter(|_| is_same_executor);
        let usd = price.map(|price| price.cost(usage)).or(billed);
        micro_usd = micro_usd.zip(usd).map(|(total, usd)| total + usd.0 as f64);
        tokens += usage.tokens() as f64;
    }
    let is_uncounted = tokens == 0.0 && !earlier_models.is_empty();
    if requests.is_empty() || is_uncounted {
        return None;
    }
    let units = BTreeSet::from_iter(requests.iter().map(|request| request.unit)).len() as u32;
    Some(PooledUnits { micro_usd, tokens, units, latest_stream: stream })
}
