//! Lists the reasons to doubt an evaluation that its figures cannot show.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::api::evaluation::{Pool, Sides};
use crate::config::Network;
use crate::error::Result;
use crate::ledger::{Stream, StreamId, TaskId};
use crate::method::{ExecutorConfig, StreamConfig};
use crate::records::history::history_of;
use crate::records::reader::ProjectReader;
use crate::sandbox::SandboxLevel;
use crate::store::Hash;
use crate::text::count;
use crate::unit::Unit;

struct ConfiguredStream {
    stream: Stream,
    config: StreamConfig,
}

/// The evaluation's grades came from `grade_streams`.
pub(super) async fn list_caveats(
    reader: &ProjectReader,
    sides: &Sides,
    grade_streams: &BTreeSet<StreamId>,
) -> Result<Vec<String>> {
    let mut streams = BTreeMap::new();
    let mut caveats = Vec::new();
    for id in sides.streams().chain(grade_streams.iter().copied()) {
        let stream = reader.ledger.stream(id).await?;
        let config = reader.config(&stream)?;
        if stream.sandbox == SandboxLevel::None {
            caveats
                .push(format!("stream {id} ran without a sandbox, so it could reach the network and the hidden parts"));
        } else if config.sandbox.network != Network::None && !grade_streams.contains(&id) {
            caveats.push(format!("stream {id} ran with network, so its agent could look the answers up"));
        }
        if stream.ended_at.is_none() {
            caveats.push(format!("stream {id} has not ended"));
        }
        if has_rollouts_from_before_amendment(reader, &stream).await? {
            caveats.push(format!(
                "a setting of stream {id} was mended on the way, so its rollouts ran under different settings"
            ));
        }
        streams.insert(id, ConfiguredStream { stream, config });
    }

    caveats.extend(pooling_caveats(&sides.a, &streams)?);
    caveats.extend(pooling_caveats(&sides.b, &streams)?);

    let judges: Vec<&ExecutorConfig> =
        grade_streams.iter().filter_map(|id| streams[id].config.judge.as_ref()).collect();
    for id in sides.streams() {
        let ConfiguredStream { stream, config } = &streams[&id];
        let has_selection = config.plan.units().contains(&Unit::Select);
        if has_selection && judges.iter().any(|judge| is_same_model_or_program(judge, &config.selector)) {
            caveats.push(format!(
                "the judge was also the selector of stream {id}, and may favour its own choices; set `judge` in hone.yaml"
            ));
        }
        caveats.extend(memorising_caveat(reader, id).await?);
        for other in sides.streams() {
            if other != id {
                caveats.extend(leakage_caveat(reader, stream, config, other).await?);
            }
        }
    }
    Ok(caveats)
}

async fn has_rollouts_from_before_amendment(reader: &ProjectReader, stream: &Stream) -> Result<bool> {
    let is_amended = reader.ledger.configs(stream.id).await?.len() > 1;
    if !is_amended {
        return Ok(false);
    }
    let rollout_configs = reader.ledger.configs_of_rollouts(stream.id).await?;
    Ok(rollout_configs.iter().any(|config| *config != stream.config))
}

/// The streams of a pool should each have a seed of their own, and differ in nothing else but prices.
fn pooling_caveats(pool: &Pool, streams: &BTreeMap<StreamId, ConfiguredStream>) -> Result<Vec<String>> {
    let mut seeds = BTreeSet::new();
    let mut config_hashes = HashSet::new();
    for id in &pool.0 {
        let config = &streams[id].config;
        seeds.insert(config.seed);
        config_hashes.insert(Hash::of_value(&StreamConfig { seed: 0, prices: BTreeMap::new(), ..config.clone() })?);
    }
    let mut caveats = Vec::new();
    if seeds.len() < pool.0.len() {
        caveats.push(format!("streams {pool} are pooled, but share a seed"));
    }
    if config_hashes.len() > 1 {
        caveats.push(format!("streams {pool} are pooled, but differ in more than their seed"));
    }
    Ok(caveats)
}

fn is_same_model_or_program(judge: &ExecutorConfig, selector: &ExecutorConfig) -> bool {
    match (judge.models().first(), selector.models().first()) {
        (Some(judge_model), Some(selector_model)) => judge_model.name == selector_model.name,
        _ => judge == selector,
    }
}

async fn memorising_caveat(reader: &ProjectReader, stream: StreamId) -> Result<Option<String>> {
    let mut memorised_tasks = 0;
    for task in reader.ledger.task_ids(stream).await? {
        let history = history_of(&reader.ledger, task).await?;
        if history.reflection().is_some_and(|reflection| !reflection.experience.memorised.is_empty()) {
            memorised_tasks += 1;
        }
    }
    if memorised_tasks == 0 {
        return Ok(None);
    }
    let tasks = count(memorised_tasks, "task");
    Ok(Some(format!(
        "in {tasks} of stream {stream} the adopted harness memorised that task, so a gain there may be nothing more"
    )))
}

/// Returns a caveat if `stream` had the benefit of what the stream `other` learned.
async fn leakage_caveat(
    reader: &ProjectReader,
    stream: &Stream,
    config: &StreamConfig,
    other: StreamId,
) -> Result<Option<String>> {
    let id = stream.id;
    let other_tasks = BTreeSet::from_iter(reader.ledger.task_ids(other).await?);
    if let Some(entry) = served_entry_written_by(reader, stream, &other_tasks).await? {
        let hint = "--same-base or --experiment keeps streams apart";
        return Ok(Some(format!("stream {id} read entries of stream {other}, such as {entry}; {hint}")));
    }
    for task in other_tasks {
        let history = history_of(&reader.ledger, task).await?;
        let Some(selection) = history.selection().filter(|selection| selection.adopted) else { continue };
        let task = reader.ledger.task(task).await?;
        let adopted = history.rollout(selection.winner)?.harness;
        if adopted == config.domain(&task.visible.domain).harness {
            let title = task.title();
            return Ok(Some(format!(
                "stream {id} ran the harness that {title} adopted, so on that task it shows no transfer"
            )));
        }
    }
    Ok(None)
}

/// Returns the id of the first entry that `stream` was served and one of `writers` wrote.
async fn served_entry_written_by(
    reader: &ProjectReader,
    stream: &Stream,
    writers: &BTreeSet<TaskId>,
) -> Result<Option<String>> {
    let branch = stream.branch.as_deref().unwrap_or_default();
    for task in reader.ledger.task_ids(stream.id).await? {
        for entry in reader.ledger.task(task).await?.served.unwrap_or_default() {
            let writer = reader.ledger.entry_author(branch, &entry.id).await?;
            if writer.is_some_and(|writer| writers.contains(&writer)) {
                return Ok(Some(entry.id));
            }
        }
    }
    Ok(None)
}
