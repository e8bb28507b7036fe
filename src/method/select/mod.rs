//! Select: a blind selector chooses the deliverable, and with it the harness to adopt.
//!
//! `pool.rs` says which deliverables compete, `winner.rs` which of them wins, and `adoption.rs` whether its harness is
//! adopted.
//!
//! Invariant: nothing shown to the selector tells which harness made what.

mod adoption;
mod pool;
mod winner;

use std::collections::BTreeMap;

use self::pool::{Contender, SelectionPool};
use self::winner::winning_deliverable;
use super::context::JobContext;
use super::judge::{self, SelectorChoice};
use super::outcome::{Deliverable, Selection, SelectorAnswer};
use crate::config::SelectionRule;
use crate::document::column_name;
use crate::error::Result;

pub(crate) async fn run(context: &JobContext<'_>) -> Result<Selection> {
    let SelectionPool { contenders, dropped } = SelectionPool::of(context)?;

    let mut answers = Vec::new();
    let mut first_refusal = None;
    for order in orders_to_ask(&contenders, context.config.selection) {
        let (answer, refusal) = ask_selector(context, &order).await?;
        answers.push(answer);
        first_refusal = first_refusal.or(refusal);
    }

    let winning = winning_deliverable(context, &contenders, &answers)?;
    let adoption = adoption::decide(context, winning.makers, &dropped)?;
    let is_same_as_base = context.config.plan.has_finals() && dropped.is_empty() && adoption::all_agree(context)?;
    let why = if is_same_as_base {
        "The edit changed nothing: the edited harness gave the same result as yours.".into()
    } else {
        format!("{}. {}", winning.why, adoption.why)
    };
    Ok(Selection {
        winner: adoption.winner,
        adopted: adoption.adopted,
        why,
        dropped,
        questions: answers,
        fallback: first_refusal,
    })
}

/// Lists the orders in which the selector is shown the contenders. The guarded rule also asks in reverse, so that a
/// preference for one position cannot decide.
fn orders_to_ask(contenders: &[Contender], rule: SelectionRule) -> Vec<Vec<&Contender>> {
    if contenders.len() == 1 {
        return Vec::new();
    }
    let mut orders = vec![contenders.iter().collect()];
    if rule == SelectionRule::Guarded {
        orders.push(contenders.iter().rev().collect());
    }
    orders
}

/// Asks the selector about one order. Returns its answer and, if its reply was refused, the reason for that.
async fn ask_selector(context: &JobContext<'_>, order: &[&Contender]) -> Result<(SelectorAnswer, Option<String>)> {
    let deliverables: Vec<Deliverable> = order.iter().map(|contender| contender.shown).collect();
    let reply = judge::choose(context, &context.config.selector, &deliverables).await?;
    let mut letters = BTreeMap::new();
    for (index, contender) in order.iter().enumerate() {
        letters.insert(column_name(index), contender.makers.clone());
    }
    Ok(match reply {
        Ok(SelectorChoice { best, as_good, reason }) => {
            let as_good = as_good.into_iter().map(column_name).collect();
            (SelectorAnswer { letters, choice: Some(column_name(best)), as_good, reason }, None)
        }
        Err(refusal) => {
            (SelectorAnswer { letters, choice: None, as_good: Vec::new(), reason: String::new() }, Some(refusal))
        }
    })
}
