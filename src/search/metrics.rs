//! Scores a search episode against a task's relevance judgments: its recall, its precision and its reward.

use schemars::JsonSchema;
use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::error::{Result, bail};
use crate::task::AnswerKey;
use crate::text::json::one_or_many;
use crate::trajectory::SearchRecord;

// These rewards and weights are the defaults of the script that launches Harness-1's reinforcement learning.
const NOTHING_CURATED_REWARD: f64 = -0.2;
const UNPARSABLE_REWARD: f64 = -0.5;
/// An episode that curated anything gets at least this reward.
const MIN_REWARD: f64 = 0.001;
const F2_WEIGHT: f64 = 0.7;
const ANSWER_CURATED_BONUS: f64 = 1.0;
const ANSWER_RECALL_WEIGHT: f64 = 0.8;
/// This penalty is for the share of the gold facts that was found but not curated.
const MISSED_ANSWER_PENALTY: f64 = 0.35;
const TRAJECTORY_RECALL_WEIGHT: f64 = 0.3;
const TRAJECTORY_ANSWER_RECALL_WEIGHT: f64 = 0.4;
const TOOL_DIVERSITY_BONUS: f64 = 0.5;
const PENALTY_PER_MISSING_TOOL: f64 = 0.08;
/// An episode that uses this many different tools earns the whole bonus.
const TARGET_TOOL_COUNT: f64 = 6.0;

/// The ids of the documents that state one fact. Any one of them is enough to recall the fact.
type FactDocuments = BTreeSet<String>;

pub(crate) struct RelevanceJudgments {
    relevant: Vec<FactDocuments>,
    /// The gold facts are those that hold the final answer.
    gold: Vec<FactDocuments>,
}

/// The metrics of an episode.
///
/// The `trajectory_` recalls count every document that was found, and the other recalls count only the curated ones.
/// The `final_answer_` recalls are of the gold facts, and the others are of all relevant facts.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct SearchScore {
    pub recall: f64,
    pub trajectory_recall: f64,
    pub final_answer_recall: f64,
    pub trajectory_final_answer_recall: f64,
    pub precision: f64,
    /// This part of the reward is for what the episode found.
    pub discovery: f64,
    /// This part of the reward is for what the episode curated.
    pub selection: f64,
    /// This part of the reward is for using different tools.
    pub tool_diversity: f64,
    pub reward: f64,
}

impl RelevanceJudgments {
    pub(crate) fn from_answer_key(answer_key: &AnswerKey) -> Result<Self> {
        Self::parse(answer_key.field("relevant"), answer_key.field("gold"))
    }

    /// The gold facts count as relevant too.
    fn parse(relevant: &Value, gold: &Value) -> Result<Self> {
        let gold = parse_facts(gold)?;
        let relevant: BTreeSet<FactDocuments> = parse_facts(relevant)?.into_iter().chain(gold.clone()).collect();
        Ok(Self { relevant: relevant.into_iter().collect(), gold })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.relevant.is_empty()
    }

    /// Scores an episode. One that ended because its replies could not be parsed gets only a penalty.
    pub(crate) fn score(&self, search: &SearchRecord, ended_unparsable: bool) -> SearchScore {
        if ended_unparsable {
            return SearchScore { reward: UNPARSABLE_REWARD, ..SearchScore::default() };
        }
        let curated: BTreeSet<&String> = search.curated.iter().collect();
        let relevant_count = curated.iter().filter(|document| self.is_relevant(document)).count();
        let measured = SearchScore {
            recall: recall(&self.relevant, &search.curated),
            trajectory_recall: recall(&self.relevant, &search.found),
            final_answer_recall: recall(&self.gold, &search.curated),
            trajectory_final_answer_recall: recall(&self.gold, &search.found),
            precision: ratio(relevant_count, curated.len()),
            ..SearchScore::default()
        };
        measured.with_reward(curated.len(), search.tools)
    }

    fn is_relevant(&self, document: &str) -> bool {
        self.relevant.iter().any(|fact| fact.contains(document))
    }
}

impl SearchScore {
    /// Computes the reward and its three parts from the recalls and the precision.
    fn with_reward(self, curated_count: usize, tool_count: usize) -> Self {
        let selection = self.selection_reward();
        let discovery = TRAJECTORY_RECALL_WEIGHT * self.trajectory_recall
            + TRAJECTORY_ANSWER_RECALL_WEIGHT * self.trajectory_final_answer_recall;
        let tool_diversity = tool_diversity_reward(tool_count);
        let sum = selection + discovery + tool_diversity;
        let reward = if curated_count == 0 { NOTHING_CURATED_REWARD } else { sum.max(MIN_REWARD) };
        Self { selection, discovery, tool_diversity, reward, ..self }
    }

    fn selection_reward(&self) -> f64 {
        let answer_recall = self.final_answer_recall;
        let answer_bonus = if answer_recall > 0.0 { ANSWER_CURATED_BONUS } else { 0.0 };
        let missed_answers = (self.trajectory_final_answer_recall - answer_recall).max(0.0);
        F2_WEIGHT * f2_score(self.precision, self.recall) + answer_bonus + ANSWER_RECALL_WEIGHT * answer_recall
            - MISSED_ANSWER_PENALTY * missed_answers
    }

    /// Returns `None` if there are no scores.
    pub(crate) fn mean(scores: impl IntoIterator<Item = Self>) -> Option<Self> {
        let scores: Vec<Self> = scores.into_iter().collect();
        if scores.is_empty() {
            return None;
        }
        let mean = |field: fn(&Self) -> f64| scores.iter().map(field).sum::<f64>() / scores.len() as f64;
        Some(Self {
            recall: mean(|score| score.recall),
            trajectory_recall: mean(|score| score.trajectory_recall),
            final_answer_recall: mean(|score| score.final_answer_recall),
            trajectory_final_answer_recall: mean(|score| score.trajectory_final_answer_recall),
            precision: mean(|score| score.precision),
            discovery: mean(|score| score.discovery),
            selection: mean(|score| score.selection),
            tool_diversity: mean(|score| score.tool_diversity),
            reward: mean(|score| score.reward),
        })
    }
}

fn recall(facts: &[FactDocuments], documents: &[String]) -> f64 {
    let recalled = facts.iter().filter(|fact| documents.iter().any(|document| fact.contains(document)));
    ratio(recalled.count(), facts.len())
}

fn ratio(part: usize, whole: usize) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// Returns the F-score with a beta of 2, which weighs recall above precision.
fn f2_score(precision: f64, recall: f64) -> f64 {
    const BETA_SQUARED: f64 = 4.0;
    if recall > 0.0 { (1.0 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall) } else { 0.0 }
}

fn tool_diversity_reward(tool_count: usize) -> f64 {
    let share_of_target = (tool_count as f64 / TARGET_TOOL_COUNT).min(1.0);
    let missing_tools = (TARGET_TOOL_COUNT - tool_count as f64).max(0.0);
    TOOL_DIVERSITY_BONUS * share_of_target - PENALTY_PER_MISSING_TOOL * missing_tools
}

/// Reads a list of facts, or a map from ids to grades in which each id with a positive grade is a fact.
fn parse_facts(judgments: &Value) -> Result<Vec<FactDocuments>> {
    match judgments {
        Value::Null => Ok(Vec::new()),
        Value::Array(facts) => facts.iter().map(parse_fact).collect(),
        Value::Object(grades) if grades.values().all(Value::is_number) => {
            let relevant = grades.iter().filter(|(_, grade)| grade.as_f64().is_some_and(|grade| grade > 0.0));
            Ok(relevant.map(|(id, _)| FactDocuments::from([id.clone()])).collect())
        }
        fact => Ok(vec![parse_fact(fact)?]),
    }
}

/// Reads one id, or a list of ids.
fn parse_fact(fact: &Value) -> Result<FactDocuments> {
    one_or_many(fact).iter().map(parse_document_id).collect()
}

fn parse_document_id(id: &Value) -> Result<String> {
    match id {
        Value::String(id) => Ok(id.trim().to_owned()),
        Value::Number(id) => Ok(id.to_string()),
        _ => bail!("a judgment must be a document's id, or a list of them"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cases(fixture: &str) -> Vec<Value> {
        serde_json::from_str::<Value>(fixture).unwrap()["cases"].as_array().unwrap().clone()
    }

    #[test]
    fn the_reward_is_the_originals() {
        for case in cases(include_str!("../../fixtures/harness1/reward.json")) {
            let input = |field: &str| case["input"][field].as_f64().unwrap();
            let score = SearchScore {
                recall: input("recall"),
                precision: input("precision"),
                final_answer_recall: input("final_answer_recall"),
                trajectory_recall: input("trajectory_recall"),
                trajectory_final_answer_recall: input("trajectory_fa_recall"),
                ..SearchScore::default()
            };
            let reward = score.with_reward(input("n_curated") as usize, input("n_unique_tools") as usize).reward;
            let expected = case["output"]["rl_launcher"].as_f64().unwrap();
            assert!((reward - expected).abs() < 1e-9, "{}", case["name"]);
        }
    }

    fn assert_metrics_match(case: &Value, judgments: &RelevanceJudgments, curated: &Value) {
        let search = serde_json::from_value(json!({"curated": curated, "found": case["input"]["pool"]})).unwrap();
        let score = judgments.score(&search, false);
        let actual = [
            score.recall,
            score.precision,
            score.final_answer_recall,
            score.trajectory_recall,
            score.trajectory_final_answer_recall,
        ];
        let expected: Value = case["output"].as_object().unwrap().values().cloned().collect();
        assert_eq!(json!(actual), expected);
    }

    /// The original guesses a document from the form of an id. hone records documents, so this test names them.
    #[test]
    fn the_metrics_are_the_originals() {
        let cases = cases(include_str!("../../fixtures/harness1/metrics.json"));

        let document_mode = &cases[0];
        let input = &document_mode["input"];
        let judgments = RelevanceJudgments::parse(&input["relevant"], &input["gold"]).unwrap();
        assert_metrics_match(document_mode, &judgments, &json!(["1", "2", "2", "9"]));

        let fact_mode = &cases[2];
        let facts = fact_mode["input"]["relevant"].as_array().unwrap();
        let relevant = facts.iter().map(|fact| fact["chunk_ids"].clone()).collect();
        let gold = json!([facts[1]["chunk_ids"]]);
        let judgments = RelevanceJudgments::parse(&relevant, &gold).unwrap();
        assert_metrics_match(fact_mode, &judgments, &fact_mode["input"]["curated"]);
    }
}
