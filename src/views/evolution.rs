//! Reports on an evolving stream: its promotions, the cost of its learning, and how each domain did over time.

use std::collections::BTreeMap;

use crate::api::report::{ChampionView, EvolutionReport, LearningCost, PromotionView, TaskPeriod, TrialView};
use crate::error::Result;
use crate::evolve::{ChangeKind, Evolution, Measure, Spend};
use crate::executor::Ending;
use crate::ledger::StreamId;
use crate::library::champion_branch;
use crate::money::MicroUsd;
use crate::records::history::history_of;
use crate::records::reader::ProjectReader;
use crate::records::task_costs::TaskCosts;
use crate::store::Store;
use crate::text;
use crate::unit::Unit;

const MAX_PERIODS: usize = 20;
const MAX_NAME_CHARS: usize = 200;
/// A mean over fewer tasks would mostly show chance.
const MIN_TASKS_IN_PERIOD: usize = 10;

/// The first rollout of one task.
struct ChampionRollout {
    turn: u32,
    is_sound: bool,
    cost: Spend,
}

struct DomainRollouts {
    /// This is the domain's name as it was typed.
    name: String,
    rollouts: Vec<ChampionRollout>,
}

#[derive(Default)]
struct StreamTotals {
    /// The domains are keyed by their slugs.
    domains: BTreeMap<String, DomainRollouts>,
    solving: Spend,
    learning: Spend,
    tasks_refined: u32,
    duels: u32,
}

/// Returns `None` unless the stream is one of `hone evolve`.
pub(crate) async fn evolution_report(reader: &ProjectReader, stream: StreamId) -> Result<Option<EvolutionReport>> {
    let config = reader.config(&reader.ledger.stream(stream).await?)?;
    let Some(allowed_share) = config.learning_share else { return Ok(None) };
    let totals = add_up_tasks(reader, stream).await?;
    let mut promotions = Vec::new();
    let mut champions = Vec::new();
    for (domain, rollouts) in &totals.domains {
        if let Some(evolution) = reader.ledger.evolution::<Evolution>(domain).await? {
            promotions.extend(promotions_in(stream, domain, &evolution));
            champions.push(champion_view(domain, &evolution, rollouts, &reader.store)?);
        }
    }
    let StreamTotals { solving, learning, tasks_refined, duels, .. } = totals;
    let measure = Measure::of(solving, learning);
    let learning = LearningCost {
        usd: usd_of(learning),
        tokens: learning.tokens as i64,
        units: learning.units as i64,
        share: learning.amount(measure) / solving.amount(measure).max(1.0),
        allowed_share,
        measure,
        tasks_refined,
        duels,
    };
    Ok(Some(EvolutionReport { promotions, learning, champions }))
}

async fn add_up_tasks(reader: &ProjectReader, stream: StreamId) -> Result<StreamTotals> {
    let ledger = &reader.ledger;
    let mut totals = StreamTotals::default();
    for id in ledger.task_ids(stream).await? {
        let task = ledger.task(id).await?;
        let new_domain =
            || DomainRollouts { name: text::one_line(&task.visible.domain, MAX_NAME_CHARS), rollouts: Vec::new() };
        let rollouts = &mut totals.domains.entry(task.domain).or_insert_with(new_domain).rollouts;
        if task.served.is_none() {
            continue;
        }
        let history = history_of(ledger, id).await?;
        let costs = TaskCosts::new(&ledger.unit_spending(id, true).await?, &history);
        let cost = costs.solving.unwrap_or_default();
        if let Ok(rollout) = history.rollout(Unit::Reference(1)) {
            let is_sound = rollout.ending == Ending::Finished && rollout.shortfalls.is_empty();
            rollouts.push(ChampionRollout { turn: task.turn, is_sound, cost });
        }
        totals.solving += cost;
        totals.learning += costs.learning;
        totals.tasks_refined += u32::from(history.reflection().is_some());
        totals.duels += u32::from(history.rollout(Unit::Challenger).is_ok());
    }
    Ok(totals)
}

fn promotions_in(stream: StreamId, domain: &str, evolution: &Evolution) -> Vec<PromotionView> {
    let changes =
        evolution.changes.iter().filter(|change| change.place.stream == stream && change.kind != ChangeKind::Base);
    let views = changes.map(|change| PromotionView {
        domain: domain.into(),
        kind: change.kind,
        after_task: change.place.turn,
        title: change.title.clone(),
        reason: change.reason.clone(),
        entries: change.entries.clone(),
        duels: change.tally,
    });
    views.collect()
}

fn champion_view(
    domain: &str,
    evolution: &Evolution,
    DomainRollouts { name, rollouts }: &DomainRollouts,
    store: &Store,
) -> Result<ChampionView> {
    let base = store.get(evolution.base)?;
    let champion = store.get(evolution.champion)?;
    let tasks_in_period = rollouts.len().div_ceil(MAX_PERIODS).max(MIN_TASKS_IN_PERIOD);
    Ok(ChampionView {
        domain: domain.into(),
        name: name.clone(),
        branch: champion_branch(domain),
        changed: base.differences(&champion).into_iter().map(ToString::to_string).collect(),
        challengers_tried: evolution.challengers_tried,
        trial: trial_view(evolution),
        former_champion: evolution.former_champion.as_ref().map(|former| former.watch.tally),
        periods: rollouts.chunks(tasks_in_period).filter_map(period_of).collect(),
    })
}

/// Returns `None` if no challenger is on trial.
pub(crate) fn trial_view(evolution: &Evolution) -> Option<TrialView> {
    let trial = evolution.trial.as_ref()?;
    Some(TrialView {
        challenger: trial.challenger.title.clone(),
        duels: trial.gate.tally,
        cost_ratio: trial.gate.tally.cost_ratio(),
        evidence: trial.gate.evidence(),
        threshold: trial.gate.threshold,
    })
}

fn period_of(rollouts: &[ChampionRollout]) -> Option<TaskPeriod> {
    let count = rollouts.len() as f64;
    let mean_cost = rollouts.iter().fold(Spend::default(), |sum, rollout| sum + rollout.cost) * (1.0 / count);
    Some(TaskPeriod {
        first_task: rollouts.first()?.turn,
        last_task: rollouts.last()?.turn,
        sound: rollouts.iter().filter(|rollout| rollout.is_sound).count() as f64 / count,
        tokens: mean_cost.tokens,
        usd: usd_of(mean_cost),
    })
}

fn usd_of(spend: Spend) -> Option<MicroUsd> {
    (spend.unpriced_units == 0.0).then_some(MicroUsd(spend.micro_usd.round() as i64))
}
