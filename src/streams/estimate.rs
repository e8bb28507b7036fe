//! Makes a dry run of a submission: counts the units that it would run, and prices them by earlier streams or,
//! where there is none, by a floor.
//!
//! Invariant: an estimate needs no server, and leaves the project as it was.

use std::collections::BTreeMap;

use tokio::task::block_in_place;

use super::cost_floor::{floor_usage, harness_bytes};
use super::earlier_costs::{EarlierStreams, UnitCost, WantedUnits};
use super::new_tasks::store_tasks;
use super::prepare::prepare_stream;
use super::request::SubmittedTasks;
use super::same_base::count_reusable_references;
use crate::api::submit::{CostBasis, CostFloor, CostPart, Estimate, LikelyCost, SubmitRequest, UnitClass};
use crate::config::Settings;
use crate::error::Result;
use crate::evolve::TrialForecast;
use crate::ledger::UnitCounts;
use crate::method::{Goal, Plan, StreamConfig};
use crate::money::MicroUsd;
use crate::records::reader::ProjectReader;
use crate::store::Store;
use crate::task::Intake;
use crate::text;
use crate::unit::{Role, Unit};

#[derive(Default)]
struct DomainTasks {
    count: usize,
    prompt_bytes: usize,
}

struct CostEstimator<'a> {
    config: &'a StreamConfig,
    settings: &'a Settings,
    store: &'a Store,
    earlier: EarlierStreams<'a>,
}

pub(crate) async fn estimate_submission(reader: &ProjectReader, request: &SubmitRequest) -> Result<Estimate> {
    let settings = reader.project.settings()?;
    let scratch = tempfile::tempdir()?;
    let draft = reader.store.draft(scratch.path().join("store"));
    let SubmittedTasks { intake, source } = request.read_tasks(&reader.project, &settings)?;
    let prepared = prepare_stream(reader, request, &intake, source, &settings, &draft, scratch.path()).await?;
    let config = &prepared.config;

    let task_count = intake.drafts.len();
    let mut units = count_planned_units(config.plan, task_count);
    if let Some(base_stream) = &prepared.same_base {
        let tasks = block_in_place(|| store_tasks(&intake, None, config, &draft))?;
        units.rollouts_reused = count_reusable_references(reader, base_stream, &tasks, config).await? as i64;
    }
    // Every task reuses the same number of references.
    let reused_per_task = units.rollouts_reused as usize / task_count.max(1);
    let earlier = EarlierStreams::read(reader).await?;
    let mut estimator = CostEstimator { config, settings: &settings, store: &draft, earlier };
    let cost_parts = estimator.cost_parts(&intake, reused_per_task).await?;
    let mut forecasts = Vec::new();
    if let Some(share) = config.learning_share {
        for (domain, tasks) in tasks_by_domain(&intake)? {
            let evolution = reader.ledger.evolution(&text::slug(&domain)).await?;
            forecasts.push(TrialForecast::new(
                &domain,
                tasks.count,
                share,
                Plan { goal: Goal::REFINE, ..config.plan },
                evolution.as_ref(),
            ));
        }
    }
    Ok(Estimate {
        tasks: task_count,
        plan: config.plan,
        units,
        learn: config.learning_share,
        forecasts,
        sandbox: prepared.sandbox,
        cost: likely_cost(&cost_parts),
        cost_floor: cost_floor(&cost_parts),
        cost_parts,
        notices: [intake.notices.clone(), prepared.warnings].concat(),
    })
}

fn count_planned_units(plan: Plan, task_count: usize) -> UnitCounts {
    let units = plan.units();
    let count = |roles: &[Role]| {
        let per_task = units.iter().filter(|unit| roles.contains(&unit.role())).count();
        (per_task * task_count) as i64
    };
    UnitCounts {
        rollouts: count(&[Role::Rollout]),
        sessions: count(&[Role::Invariant, Role::Domain, Role::Compose]),
        selections: count(&[Role::Select]),
        reflections: count(&[Role::Reflect]),
        ..UnitCounts::default()
    }
}

impl CostEstimator<'_> {
    /// Prices each domain's units by themselves, since a domain may have its own executor and its own size of task.
    async fn cost_parts(&mut self, intake: &Intake, reused_per_task: usize) -> Result<Vec<CostPart>> {
        let tasks_by_domain = tasks_by_domain(intake)?;
        let mut parts = Vec::new();
        for (class, units) in units_by_class(self.config.plan) {
            let paid_per_task = units.len() - if class == UnitClass::Rollout { reused_per_task } else { 0 };
            if paid_per_task == 0 {
                continue;
            }
            for (domain, tasks) in &tasks_by_domain {
                let Some(cost) = self.unit_cost(class, &units, domain, tasks).await? else { continue };
                add_part(&mut parts, class, &cost, paid_per_task * tasks.count);
            }
        }
        Ok(parts)
    }

    /// Returns the mean cost of one of `units`, or `None` if no executor runs them.
    async fn unit_cost(
        &mut self,
        class: UnitClass,
        units: &[Unit],
        domain: &String,
        tasks: &DomainTasks,
    ) -> Result<Option<UnitCost>> {
        let Some(executor) = units.first().and_then(|&unit| self.config.executor_of(unit, domain)) else {
            return Ok(None);
        };
        let prices = Vec::from_iter(executor.models().into_iter().map(|model| self.config.price(model, self.settings)));
        let earlier_cost = self.earlier.unit_cost(&WantedUnits { units, domain, executor, prices: &prices }).await?;
        let Some(price) = prices.first() else {
            let from_stream = earlier_cost.and_then(|cost| cost.from_stream);
            let basis = CostBasis::Unmetered;
            return Ok(Some(UnitCost { micro_usd: Some(0.0), tokens: 0.0, basis, from_stream, sampled_units: 0 }));
        };
        if earlier_cost.is_some() {
            return Ok(earlier_cost);
        }
        let harness = self.store.get(self.config.domain(domain).harness)?;
        let usage =
            floor_usage(class, executor, tasks.prompt_bytes / tasks.count, harness_bytes(&harness, self.store)?);
        let micro_usd = price.as_ref().map(|price| price.cost(usage).0 as f64);
        Ok(Some(UnitCost {
            micro_usd,
            tokens: usage.tokens() as f64,
            basis: CostBasis::Floor,
            from_stream: None,
            sampled_units: 0,
        }))
    }
}

fn tasks_by_domain(intake: &Intake) -> Result<BTreeMap<String, DomainTasks>> {
    let mut by_domain: BTreeMap<String, DomainTasks> = BTreeMap::new();
    for draft in intake.drafts.iter() {
        let draft = draft?;
        let prompt_bytes = draft.prompt_bytes();
        let tasks = by_domain.entry(draft.domain).or_default();
        tasks.count += 1;
        tasks.prompt_bytes += prompt_bytes;
    }
    Ok(by_domain)
}

fn units_by_class(plan: Plan) -> BTreeMap<UnitClass, Vec<Unit>> {
    let mut by_class: BTreeMap<UnitClass, Vec<Unit>> = BTreeMap::new();
    for unit in plan.units() {
        let class = match unit.role() {
            Role::Rollout => UnitClass::Rollout,
            Role::Invariant | Role::Domain | Role::Compose => UnitClass::Session,
            Role::Select => UnitClass::Selection,
            Role::Reflect => UnitClass::Reflection,
            // No submission grades.
            Role::Judge => continue,
        };
        by_class.entry(class).or_default().push(unit);
    }
    by_class
}

/// Adds units to the part that has their class and their source, or else as a new part.
fn add_part(parts: &mut Vec<CostPart>, class: UnitClass, cost: &UnitCost, units: usize) {
    let UnitCost { basis, from_stream, sampled_units, .. } = *cost;
    let usd = cost.micro_usd.map(|each| MicroUsd((each * units as f64).round() as i64));
    let tokens = (cost.tokens * units as f64).round() as i64;
    let units = units as i64;
    match parts.iter_mut().find(|part| part.class == class && part.basis == basis && part.from_stream == from_stream) {
        Some(part) => {
            part.units += units;
            part.tokens += tokens;
            part.sampled_units = part.sampled_units.min(sampled_units);
            part.usd = total_usd([part.usd, usd]);
        }
        None => parts.push(CostPart { class, units, usd, tokens, basis, from_stream, sampled_units }),
    }
}

fn likely_cost(parts: &[CostPart]) -> Option<LikelyCost> {
    Some(LikelyCost {
        usd: total_usd(parts.iter().map(|part| part.usd)),
        tokens: parts.iter().map(|part| part.tokens).sum(),
        from_stream: parts.iter().filter_map(|part| part.from_stream).max()?,
    })
}

fn cost_floor(parts: &[CostPart]) -> Option<CostFloor> {
    let floors = Vec::from_iter(parts.iter().filter(|part| part.basis == CostBasis::Floor));
    let usd = total_usd(floors.iter().map(|part| part.usd));
    (!floors.is_empty()).then(|| CostFloor { usd, tokens: floors.iter().map(|part| part.tokens).sum() })
}

/// One amount without a price leaves the total without one.
fn total_usd(amounts: impl IntoIterator<Item = Option<MicroUsd>>) -> Option<MicroUsd> {
    amounts.into_iter().try_fold(MicroUsd(0), |total, amount| Some(MicroUsd(total.0.saturating_add(amount?.0))))
}
