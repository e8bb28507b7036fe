//! Sets up one arm of a promotion's trial, which solves held-out tasks either with the proposed change or without it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use tokio::task::block_in_place;

use super::new_tasks::store_tasks;
use crate::api::submit::{SubmitRequest, TrialArm};
use crate::config::Settings;
use crate::error::{Problem, Result, bail};
use crate::grading::Gain;
use crate::ledger::NewTask;
use crate::method::{Goal, Plan, StreamConfig};
use crate::records::promotions::ProposedChange;
use crate::records::reader::ProjectReader;
use crate::scheduler::Owner;
use crate::store::{Hash, Spool};
use crate::task::Task;
use crate::text::count;

/// Two tasks that have one of these in common are the same task.
#[derive(PartialEq, Eq, Hash)]
enum TaskFingerprint {
    Content {
        prompt: String,
        files: Hash,
    },
    /// A repository's files differ with what the user's clone can fill in, and with how its `.git` is packed.
    InRepository {
        prompt: String,
        name: String,
    },
}

impl TaskFingerprint {
    fn all_of(task: &Task) -> Vec<Self> {
        let mut identities = vec![Self::Content { prompt: task.prompt.clone(), files: task.files.hash }];
        if task.repository {
            identities.push(Self::InRepository { prompt: task.prompt.clone(), name: task.slug() });
        }
        identities
    }
}

/// Returns the key of the arm's stream. The same tasks and settings give the same key, so no trial is paid for twice.
pub(super) fn trial_key(owner: &Owner, arm: TrialArm, request: &SubmitRequest, settings: &Settings) -> Result<String> {
    let project = &owner.reader.project;
    let scratch = tempfile::tempdir_in(&owner.state.live_config.scratch)?;
    let draft = owner.reader.store.draft(scratch.path().into());
    let config = StreamConfig::freeze(settings, project, Plan::once(Goal::SOLVE), 0, &draft)?;
    let intake = request.read_tasks(project, settings)?.intake;
    let tasks = block_in_place(|| store_tasks(&intake, None, &config, &draft))?;

    let mut answer_keys = BTreeMap::new();
    for task in tasks.iter() {
        let task = task?;
        answer_keys.insert(task.hash.to_string(), task.hidden);
    }
    let config_without_prices = StreamConfig { prices: BTreeMap::new(), ..config };
    let inputs_hash = Hash::of_value(&(config_without_prices, answer_keys))?;
    Ok(format!("{}{inputs_hash}", arm.key_prefix()))
}

pub(super) async fn use_harness_of_arm(reader: &ProjectReader, arm: TrialArm, config: &mut StreamConfig) -> Result<()> {
    let proposal = reader.promotion(arm.proposal).await?.proposal;
    let harness = if arm.with_change { proposal.after } else { proposal.before };
    for domain in config.all_domains_mut() {
        if domain.folder == proposal.change.folder {
            domain.harness = harness;
        }
    }
    Ok(())
}

/// Keeps only the tasks that can show whether the change transfers, and fails if too few remain.
/// Returns a notice if any task was left out.
pub(super) async fn keep_held_out_tasks(
    reader: &ProjectReader,
    arm: TrialArm,
    config: &StreamConfig,
    tasks: &mut Spool<NewTask>,
) -> Result<Option<String>> {
    let change = reader.promotion(arm.proposal).await?.proposal.change;
    let sources = source_tasks(reader, &change).await?;
    let mut kept = HashSet::new();
    let mut held_out = Spool::default();
    let mut reasons = BTreeSet::new();
    for task in tasks.iter() {
        let task = task?;
        let identities = TaskFingerprint::all_of(&task.visible);
        if config.domain(&task.visible.domain).folder != change.folder {
            reasons.insert(format!("they do not use the folder {}/", change.folder));
        } else if identities.iter().any(|identity| sources.contains(identity)) {
            reasons.insert("the change was learned on or from them".into());
        } else if identities.iter().any(|identity| kept.contains(identity)) {
            // A task that is there twice would count twice.
            reasons.insert("they repeat another".into());
        } else {
            kept.extend(identities);
            held_out.push(task)?;
        }
    }
    let left_out = tasks.len() - held_out.len();
    *tasks = held_out;

    let reason = Vec::from_iter(reasons).join(", or ");
    if tasks.len() < Gain::MIN_TASKS {
        let what =
            format!("the trial has {}, and it takes {} to show a gain", count(tasks.len(), "task"), Gain::MIN_TASKS);
        let mut problem = Problem::bad_input(what, "give --trial more tasks of the same kind");
        if left_out > 0 {
            problem.cause = Some(format!("others were left out: {reason}"));
        }
        bail!(problem);
    }
    if left_out == 0 {
        return Ok(None);
    }
    Ok(Some(format!("the trial leaves out {left_out} of the tasks, since {reason}")))
}

/// Finds the tasks that a change was learned from. An editor may have copied from any entry that it was served, so
/// the writers of those entries count too, and so on back.
async fn source_tasks(reader: &ProjectReader, change: &ProposedChange) -> Result<HashSet<TaskFingerprint>> {
    let mut sources = HashSet::new();
    let mut pending_entries = change.entries.clone();
    let mut seen_entries: HashSet<String> = change.entries.iter().cloned().collect();
    while let Some(entry) = pending_entries.pop() {
        let Some(writer) = reader.ledger.entry_author(&change.branch, &entry).await? else { continue };
        let writer = reader.ledger.task(writer).await?;
        sources.extend(TaskFingerprint::all_of(&writer.visible));
        for served in writer.served.into_iter().flatten() {
            if seen_entries.insert(served.id.clone()) {
                pending_entries.push(served.id);
            }
        }
    }
    Ok(sources)
}
