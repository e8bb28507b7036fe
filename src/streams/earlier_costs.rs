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

/// A mean is taken over at most this many of a stream's latest units.
const MAX_SAMPLED_UNITS: u32 = 1000;

/// Earlier units are tried in this order. The second of each pair says whether they must be of the same domain.
const LIKENESSES: [(CostBasis, bool); 4] = [
    (CostBasis::SameExecutor, true),
    (CostBasis::SameAgent, true),
    (CostBasis::SameExecutor, false),
    (CostBasis::SameAgent, false),
];

/// What one unit is expected to cost, and where that figure comes from.
#[derive(Clone, Copy)]
pub(super) struct UnitCost {
    /// This is `None` if a model has no price.
    pub micro_usd: Option<f64>,
    pub tokens: f64,
    pub basis: CostBasis,
    pub from_stream: Option<StreamId>,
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
            streams.push(EarlierStream { id: stream.id, units: config.plan.units(), config, domains });
        }
        Ok(Self { reader, streams, samples: HashMap::new() })
    }

    /// Returns `None` if no stream has run such units with the same agent.
    pub(super) async fn unit_cost(&mut self, wanted: &WantedUnits<'_>) -> Result<Option<UnitCost>> {
        let kinds = Vec::from_iter(BTreeSet::from_iter(wanted.units.iter().map(|unit| unit.kind())));
        for (basis, needs_same_domain) in LIKENESSES {
            for stream in &self.streams {
                let Some((executor, domains)) = stream.alike(wanted, basis, needs_same_domain) else { continue };
                let requests = match self.samples.entry(SampleKey { stream: stream.id, domains, kinds: kinds.clone() })
                {
                    Entry::Occupied(sample) => sample.into_mut(),
                    Entry::Vacant(missing) => {
                        let ledger = &self.reader.ledger;
                        let domains = &missing.key().domains;
                        let requests =
                            ledger.requests_of_latest_units(stream.id, domains, &kinds, MAX_SAMPLED_UNITS).await?;
                        missing.insert(requests)
                    }
                };
                if let Some(cost) = mean_cost(requests, executor, wanted, basis) {
                    return Ok(Some(UnitCost { from_stream: Some(stream.id), ..cost }));
                }
            }
        }
        Ok(None)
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
fn mean_cost(
    requests: &[UnitRequest],
    earlier: &ExecutorConfig,
    wanted: &WantedUnits<'_>,
    basis: CostBasis,
) -> Option<UnitCost> {
    let earlier_models = earlier.models();
    let mut micro_usd = Some(0.0);
    let mut tokens = 0.0;
    for request in requests {
        let Some(usage) = request.usage() else { continue };
        // Today's model is the one that has the same place in the executor as the earlier model had.
        let place = earlier_models.iter().position(|model| request.model.as_ref() == Some(&model.alias));
        let price = wanted.prices.get(place.unwrap_or(0)).and_then(Option::as_ref);
        // A router says what it billed, even for a model that has no price in the settings.
        let billed = request.usd.filter(|_| basis == CostBasis::SameExecutor);
        let usd = price.map(|price| price.cost(usage)).or(billed);
        micro_usd = micro_usd.zip(usd).map(|(total, usd)| total + usd.0 as f64);
        tokens += usage.tokens() as f64;
    }
    let is_uncounted = tokens == 0.0 && !earlier_models.is_empty();
    if requests.is_empty() || is_uncounted {
        return None;
    }
    let units = BTreeSet::from_iter(requests.iter().map(|request| request.unit)).len() as f64;
    Some(UnitCost { micro_usd: micro_usd.map(|total| total / units), tokens: tokens / units, basis, from_stream: None })
}
