//! Describes an evolving stream's champions and trials, and what a dry run foresees of them.

use super::layout::FieldList;
use crate::api::report::{ChampionView, EvolutionReport, LearningCost, PromotionView, TaskPeriod, TrialView};
use crate::evolve::{DuelTally, TrialForecast};
use crate::text::{self, count};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_NAMES_CHARS: usize = 200;

pub(crate) fn describe_forecast(forecast: &TrialForecast) -> String {
    let TrialForecast { domain, tasks, duels, smallest_gain } = forecast;
    let bought = format!("{domain}: {} buy about {}", count(tasks, "task"), count(duels, "duel"));
    match smallest_gain {
        Some(gain) => format!("{bought}, which can show a gain of about {:.0} points or more", gain * 100.0),
        None => format!("{bought}, too few to show any gain; a later stream goes on from this one, or raise --learn"),
    }
}

pub(super) fn describe_evolution(report: &EvolutionReport) -> String {
    let mut fields = FieldList::default();
    fields.add("learning", describe_learning(&report.learning));
    let mut text = fields.to_string();
    for champion in &report.champions {
        let promotions: Vec<&PromotionView> =
            report.promotions.iter().filter(|promotion| promotion.domain == champion.domain).collect();
        text += &format!("\n{}\n{}", champion.name, describe_champion(champion, &promotions));
    }
    text
}

fn describe_learning(learning: &LearningCost) -> String {
    let LearningCost { share, allowed_share, measure, tasks_refined, duels, .. } = learning;
    let bought = format!("{} refined and {}", count(tasks_refined, "task"), count(duels, "duel"));
    format!(
        "{bought}, for {:.0}% of the {measure} of solving; {:.0}% were allowed",
        share * 100.0,
        allowed_share * 100.0
    )
}

fn describe_champion(champion: &ChampionView, promotions: &[&PromotionView]) -> String {
    let mut fields = FieldList::default();
    if let [first, .., last] = &champion.periods[..] {
        let periods = &champion.periods;
        let most_tokens = periods.iter().map(|period| period.tokens).fold(0.0, f64::max);
        let sound =
            format!("from {:.0}% to {:.0}% of the champion's rollouts", first.sound * 100.0, last.sound * 100.0);
        fields.add("sound", format!("{}  {sound}", bars(periods, |period| period.sound)));
        if most_tokens > 0.0 {
            let tokens = format!("from {:.0} to {:.0} for a task", first.tokens, last.tokens);
            fields.add("tokens", format!("{}  {tokens}", bars(periods, |period| period.tokens / most_tokens)));
        }
        if !promotions.is_empty() {
            fields.add("changed", marks(periods, promotions).trim_end());
        }
    }
    for promotion in promotions {
        fields.add(&format!("task {}", promotion.after_task), format!("{}. {}", promotion.title, promotion.reason));
    }
    if let Some(trial) = &champion.trial {
        fields.add("on trial", describe_trial(trial));
        fields.add("", "`hone ui` lets you judge its duels yourself, under Champions");
    }
    if champion.changed.is_empty() {
        fields.add("champion", "your own harness");
    } else {
        let changed = text::one_line(&champion.changed.join(", "), MAX_NAMES_CHARS);
        fields.add("champion", format!("differs from your harness in {changed}"));
        fields.add("next", format!("git -C library log -p {}", champion.branch));
        fields.add("", format!("hone promote --champion {}", champion.domain));
    }
    fields.to_string()
}

pub(crate) fn describe_trial(trial: &TrialView) -> String {
    let TrialView { challenger, duels: DuelTally { wins, losses, ties, .. }, evidence, threshold, .. } = trial;
    let score = format!("won {wins}, lost {losses} and tied {ties}");
    format!(
        "{challenger}: it has {score}; its evidence is {evidence:.1} of {threshold:.0}. {}",
        trial.duels.describe_deciders()
    )
}

/// `height` gives a share from 0 to 1.
fn bars(periods: &[TaskPeriod], height: impl Fn(&TaskPeriod) -> f64) -> String {
    let highest = BARS.len() - 1;
    periods.iter().map(|period| BARS[highest.min((height(period) * highest as f64).round() as usize)]).collect()
}

/// Returns a `^` under each period in which the champion changed, and a dot under each other one.
fn marks(periods: &[TaskPeriod], promotions: &[&PromotionView]) -> String {
    let has_change = |period: &TaskPeriod| {
        promotions.iter().any(|promotion| (period.first_task..=period.last_task).contains(&promotion.after_task))
    };
    periods.iter().map(|period| if has_change(period) { '^' } else { '.' }).collect()
}
