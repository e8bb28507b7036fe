//! Reads the turns of a stream's search episodes, one at a time, so that memory does not grow with the stream.

use crate::api::search::{EpisodeFacts, EpisodeTurn};
use crate::config::SearchWire;
use crate::error::{Context, Problem, Result, ensure};
use crate::executor::Ending;
use crate::ledger::{StreamId, TaskId, TaskState};
use crate::records::checks::check_not_collected;
use crate::records::history::history_of;
use crate::records::reader::ProjectReader;
use crate::search::metrics::RelevanceJudgments;
use crate::search::turns::read_turns;
use crate::store::Blob;

#[derive(Default)]
pub(crate) struct TurnFilter<'a> {
    pub wire: Option<SearchWire>,
    pub min_recall: f64,
    pub with_secrets: bool,
    /// Only the episode with this id is read.
    pub episode: Option<&'a str>,
}

#[derive(Default)]
pub(crate) struct TurnsLeftOut {
    /// The episodes with these ids saw a secret.
    pub with_secrets: Vec<String>,
    pub unfinished_tasks: usize,
}

struct EpisodeWithTurns {
    facts: EpisodeFacts,
    turns: Blob,
    holds_secret: bool,
}

/// Fails if the stream has no episode whose turns were recorded.
pub(crate) async fn for_each_turn(
    reader: &ProjectReader,
    stream: StreamId,
    filter: &TurnFilter<'_>,
    mut on_turn: impl FnMut(EpisodeTurn) -> Result<()>,
) -> Result<TurnsLeftOut> {
    check_not_collected(&reader.ledger.stream(stream).await?)?;
    let mut left_out = TurnsLeftOut::default();
    let mut found_any = false;
    for task in reader.ledger.task_ids(stream).await? {
        let Some(episodes) = episodes_of_task(reader, task, filter.episode).await? else {
            left_out.unfinished_tasks += 1;
            continue;
        };
        for EpisodeWithTurns { facts, turns, holds_secret } in episodes {
            found_any = true;
            if facts.score.map_or(0.0, |score| score.recall) < filter.min_recall {
                continue;
            }
            if holds_secret && !filter.with_secrets {
                left_out.with_secrets.push(facts.episode);
                continue;
            }
            for (recorded, turn) in read_turns(turns, &reader.store)?.zip(1..) {
                let recorded = recorded?;
                let readable = recorded.is_readable;
                let (wire, content) = recorded.into_form_of(filter.wire);
                on_turn(EpisodeTurn { episode: facts.clone(), turn, readable, wire, content })?;
            }
        }
    }
    let what = match filter.episode {
        Some(id) => format!("stream {stream} has no turns of an episode {id}"),
        None => format!("stream {stream} has no turns"),
    };
    let hint = "finished search tasks have turns, unless version 0.1.0 ran them; see `hone help training`";
    ensure!(found_any, Problem::bad_input(what, hint));
    Ok(left_out)
}

/// Returns `None` for a task that has not finished.
async fn episodes_of_task(
    reader: &ProjectReader,
    id: TaskId,
    only: Option<&str>,
) -> Result<Option<Vec<EpisodeWithTurns>>> {
    let task = reader.ledger.task(id).await?;
    if task.state != TaskState::Done {
        return Ok(None);
    }
    let address = task.address();
    let mut episodes = Vec::new();
    if only.is_some_and(|only| !only.starts_with(&format!("{address}/"))) {
        return Ok(Some(episodes));
    }
    let judgments = RelevanceJudgments::from_answer_key(&reader.ledger.answer_key(id).await?)
        .with_context(|| format!("task {} cannot be graded", task.title()))?;
    let history = history_of(&reader.ledger, id).await?;
    let rollouts = history.rollouts();
    for &(unit, rollout) in &rollouts {
        let episode = format!("{address}/{unit}");
        let Some(turns) = rollout.turns.filter(|_| only.is_none_or(|only| only == episode)) else { continue };
        let Some(search) = rollout.load_trajectory(&reader.store)?.and_then(|trajectory| trajectory.search) else {
            continue;
        };
        let score = (!judgments.is_empty()).then(|| judgments.score(&search, rollout.ending == Ending::Unparsable));
        // A group is named after the first of its episodes.
        let first_alike = rollouts.iter().find(|(_, other)| other.harness == rollout.harness);
        let facts = EpisodeFacts {
            group: format!("{address}/{}", first_alike.map_or(unit, |&(first, _)| first)),
            episode,
            query: task.visible.prompt.clone(),
            reward: score.map(|score| score.reward),
            score,
            ending: rollout.ending.clone(),
            turns_taken: search.turns,
            tools_used: search.tools,
            curated: search.curated.len(),
        };
        episodes.push(EpisodeWithTurns { facts, turns, holds_secret: rollout.turns_hold_secret });
    }
    Ok(Some(episodes))
}
