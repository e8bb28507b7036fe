//! Decides from the selector's answers which deliverable wins.

use super::pool::Contender;
use crate::config::SelectionRule;
use crate::error::{Context, Result};
use crate::method::context::JobContext;
use crate::method::outcome::SelectorAnswer;
use crate::unit::Unit;

/// Tokens vary by chance, so a rollout wins a tie only if it took at most this share of the other's.
const CHEAPER_SHARE: f64 = 0.75;

pub(super) struct WinningDeliverable<'a> {
    pub makers: &'a [Unit],
    pub why: &'static str,
}

/// Where the answers differ or are missing, the tie goes to a reference, and then to the lower number.
pub(super) fn winning_deliverable<'a>(
    context: &JobContext<'_>,
    contenders: &'a [Contender],
    answers: &'a [SelectorAnswer],
) -> Result<WinningDeliverable<'a>> {
    if context.config.selection == SelectionRule::Guarded {
        let mut best = SelectorAnswer::best_in_all(answers);
        best.sort();
        match best[..] {
            [] => {}
            [makers] => return Ok(WinningDeliverable { makers, why: "The selector chose the deliverable" }),
            [first, ..] => return cheapest_of_equals(context, first, &best),
        }
    }

    // One refused reply makes this `None`.
    let chosen: Option<Vec<&Vec<Unit>>> = answers.iter().map(SelectorAnswer::chosen).collect();
    let why = match chosen.as_deref() {
        Some([]) => "There was only one deliverable to choose from",
        Some([_]) => "The selector chose the deliverable",
        Some(_) => "The selector chose differently in the two orders, so the tie rule decided",
        None => "The selector gave no valid answer, so the tie rule decided",
    };
    let tied = match chosen {
        Some(chosen) if !chosen.is_empty() => chosen,
        _ => contenders.iter().map(|contender| &contender.makers).collect(),
    };
    let makers = tied.into_iter().min().context("the pool is empty")?;
    Ok(WinningDeliverable { makers, why })
}

/// `first` is the one of `equals` that the tie rule prefers. It wins unless another took clearly fewer tokens.
fn cheapest_of_equals<'a>(
    context: &JobContext<'_>,
    first: &'a [Unit],
    equals: &[&'a Vec<Unit>],
) -> Result<WinningDeliverable<'a>> {
    let why = "The selector found that the best deliverables differ only in wording, so the tie rule decided";
    let mut winner = WinningDeliverable { makers: first, why };
    let Some(first_tokens) = tokens_of(context, first)? else { return Ok(winner) };
    let mut tokens_to_beat = CHEAPER_SHARE * first_tokens;
    for &makers in equals {
        if let Some(tokens) = tokens_of(context, makers)?.filter(|&tokens| tokens < tokens_to_beat) {
            let why = "The selector found that the best deliverables differ only in wording, so the cheapest won";
            winner = WinningDeliverable { makers, why };
            tokens_to_beat = tokens;
        }
    }
    Ok(winner)
}

/// Returns the tokens that the first of the rollouts took, or `None` if its executor does not count them.
fn tokens_of(context: &JobContext<'_>, makers: &[Unit]) -> Result<Option<f64>> {
    let maker = *makers.first().context("nobody made the deliverable")?;
    let trajectory = context.job.history.rollout(maker)?.load_trajectory(context.services.store)?;
    Ok(trajectory.map(|trajectory| trajectory.tokens() as f64).filter(|&tokens| tokens > 0.0))
}
