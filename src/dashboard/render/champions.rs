//! Draws each domain of an evolving stream over time, with a mark wherever its champion changed.

use serde::Serialize;

use crate::api::report::{ChampionView, EvolutionReport, LearningCost, PromotionView, TaskPeriod};

#[derive(Serialize)]
pub(crate) struct ChampionCharts<'a> {
    learning: &'a LearningCost,
    domains: Vec<DomainChart<'a>>,
}

#[derive(Serialize)]
struct DomainChart<'a> {
    #[serde(flatten)]
    champion: &'a ChampionView,
    series: Vec<Series>,
    changes: Vec<MarkedChange<'a>>,
}

#[derive(Serialize)]
struct Series {
    title: &'static str,
    bars: Vec<PeriodBar>,
}

/// The lengths are in percent of the chart's width and height.
#[derive(Serialize)]
struct PeriodBar {
    left: f64,
    width: f64,
    height: f64,
    label: String,
}

#[derive(Serialize)]
struct MarkedChange<'a> {
    #[serde(flatten)]
    promotion: &'a PromotionView,
    left: f64,
}

impl<'a> ChampionCharts<'a> {
    pub(crate) fn of(report: &'a EvolutionReport) -> Self {
        let domains = report.champions.iter().map(|champion| DomainChart::of(champion, &report.promotions)).collect();
        Self { learning: &report.learning, domains }
    }
}

impl<'a> DomainChart<'a> {
    fn of(champion: &'a ChampionView, promotions: &'a [PromotionView]) -> Self {
        let periods = &champion.periods;
        let last_task = periods.last().map_or(1, |period| period.last_task);
        let percent_of_width = |tasks: u32| 100.0 * f64::from(tasks.min(last_task)) / f64::from(last_task);
        let bar = |period: &TaskPeriod, share: f64, figure: String| PeriodBar {
            left: percent_of_width(period.first_task - 1),
            width: percent_of_width(period.last_task - period.first_task + 1),
            height: 100.0 * share,
            label: format!("Tasks {} to {}: {figure}", period.first_task, period.last_task),
        };

        let sound = periods.iter().map(|period| bar(period, period.sound, format!("{:.0}%", period.sound * 100.0)));
        let mut series = vec![Series { title: "Finished and passed its check", bars: sound.collect() }];
        let most_tokens = periods.iter().map(|period| period.tokens).fold(0.0, f64::max);
        if most_tokens > 0.0 {
            let cost = periods.iter().map(|period| {
                let dollars = period.usd.map(|usd| format!(", {usd}")).unwrap_or_default();
                bar(period, period.tokens / most_tokens, format!("{:.0} tokens{dollars}", period.tokens))
            });
            series.push(Series { title: "Tokens for a task", bars: cost.collect() });
        }

        let of_domain = promotions.iter().filter(|promotion| promotion.domain == champion.domain);
        let changes =
            of_domain.map(|promotion| MarkedChange { promotion, left: percent_of_width(promotion.after_task) });
        Self { champion, series, changes: changes.collect() }
    }
}
