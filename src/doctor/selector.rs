//! Tries the selector on pairs of deliverables, of which one is known to be sound and the other damaged.

use std::collections::BTreeMap;

use serde::Deserialize;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::report::DoctorReportBuilder;
use crate::config::yaml;
use crate::error::Result;
use crate::method::{Deliverable, JobContext};
use crate::scheduler::Owner;
use crate::store::{Store, Tree};
use crate::streams::ad_hoc::open_ad_hoc_session;
use crate::task::Task;
use crate::text::count;
use crate::unit::Unit;

const CASES_YAML: &str = include_str!("../../fixtures/selector.yaml");
/// This many cases are also asked with the sound deliverable on both sides, to show any bias towards the first.
const IDENTICAL_PAIRS: usize = 4;
/// A guess is right in both orders one time in four.
const CHANCE_OF_GUESSING: f64 = 0.25;
const SIGNIFICANCE_LEVEL: f64 = 0.05;

/// These are the positions in a pair.
const FIRST: usize = 0;
const SECOND: usize = 1;

#[derive(Deserialize)]
struct SelectorCase {
    /// This names what is wrong with the damaged deliverable.
    harm: String,
    task: String,
    files: BTreeMap<String, String>,
    sound: String,
    damaged: String,
}

#[derive(Default)]
struct SelectorScore {
    /// In this many cases, the selector chose the sound deliverable in both orders.
    cases_right: usize,
    /// This holds the harm of each of the other cases.
    harms_missed: Vec<String>,
    first_of_identical_chosen: usize,
    invalid_replies: usize,
    beats_chance: bool,
}

pub(super) async fn check_selector(owner: &Owner, report: &mut DoctorReportBuilder) {
    let score = score_selector(owner).await;
    let Some(score) = report.ok_or_fail("selector", score) else { return };
    if score.beats_chance {
        report.pass("selector", score.describe());
    } else {
        let hint = "its choices are noise: set a stronger `selector` in hone.yaml, or give tasks a `check`";
        report.warn("selector", score.describe(), hint);
    }
}

async fn score_selector(owner: &Owner) -> Result<SelectorScore> {
    let session = open_ad_hoc_session(owner).await?;
    let store = &session.store;
    let meter = owner.meter_outside_streams(&session.live);
    let cases: Vec<SelectorCase> = yaml::parse(CASES_YAML)?;
    let mut score = SelectorScore::default();
    for (index, case) in cases.iter().enumerate() {
        let job = session.job(store_task(case, store)?, Unit::Select)?;
        let services = session.services(&session.compiled.config.selector, &meter)?;
        let context = JobContext::new(services, &job, &session.compiled)?;
        let sound = store_deliverable(&case.sound, store)?;
        let damaged = store_deliverable(&case.damaged, store)?;

        let with_sound_first = score.ask(&context, [sound, damaged]).await?;
        let with_sound_second = score.ask(&context, [damaged, sound]).await?;
        if with_sound_first == Some(FIRST) && with_sound_second == Some(SECOND) {
            score.cases_right += 1;
        } else {
            score.harms_missed.push(case.harm.clone());
        }
        if index < IDENTICAL_PAIRS && score.ask(&context, [sound, sound]).await? == Some(FIRST) {
            score.first_of_identical_chosen += 1;
        }
    }
    score.beats_chance = chance_of_at_least(score.cases_right, cases.len())? <= SIGNIFICANCE_LEVEL;
    Ok(score)
}

impl SelectorScore {
    /// Returns the position that the selector chose. A tie gives `None`, and so does an invalid reply, which is counted.
    async fn ask(&mut self, context: &JobContext<'_>, pair: [Deliverable; 2]) -> Result<Option<usize>> {
        match context.choose_between(pair).await? {
            Ok(choice) => Ok(choice.as_good.is_empty().then_some(choice.best)),
            Err(_) => {
                self.invalid_replies += 1;
                Ok(None)
            }
        }
    }

    fn describe(&self) -> String {
        let right = self.cases_right;
        let cases = right + self.harms_missed.len();
        let mut text = format!("it chose the sound deliverable in both orders in {right} of {cases} pairs");
        if !self.beats_chance {
            text += ", which is no better than chance";
        }
        if !self.harms_missed.is_empty() && right > 0 {
            text += &format!(". It missed: {}", self.harms_missed.join(", "));
        }
        let firsts = self.first_of_identical_chosen;
        text += &format!(". Of two identical ones, it took the first in {firsts} of {IDENTICAL_PAIRS}");
        if self.invalid_replies > 0 {
            text += &format!(". {} had no valid reply", count(self.invalid_replies, "question"));
        }
        text
    }
}

/// Returns the probability that guessing gets at least `right` of the cases right.
fn chance_of_at_least(right: usize, cases: usize) -> Result<f64> {
    if right == 0 {
        return Ok(1.0);
    }
    let guesses = Binomial::new(CHANCE_OF_GUESSING, cases as u64)?;
    // The survival function gives the probability of more than its argument.
    Ok(guesses.sf(right as u64 - 1))
}

fn store_task(case: &SelectorCase, store: &Store) -> Result<Task> {
    let mut tree = Tree::default();
    for (name, text) in &case.files {
        tree.insert(name.parse()?, store.put_bytes(text.as_bytes())?);
    }
    let files = store.put(&tree)?;
    Ok(Task { files, ..Task::from_prompt("", &case.harm, &case.task, store)? })
}

fn store_deliverable(message: &str, store: &Store) -> Result<Deliverable> {
    Ok(Deliverable {
        message: store.put_bytes(message.as_bytes())?,
        files: store.put(&Tree::default())?,
        removed: None,
    })
}
