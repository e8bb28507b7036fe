//! Starts the stream that distils a domain's entries into one harness, and proposes the harness that it made.

use std::collections::{BTreeMap, BTreeSet};

use tokio::task::block_in_place;

use super::propose::{configured_domain_name, propose_change};
use crate::api::library::ListedEntry;
use crate::api::promotion::ProposeResponse;
use crate::api::workflows::DistilRequest;
use crate::config::Limits;
use crate::error::{Context, Problem, Result, bail};
use crate::harness::generalise_change;
use crate::ledger::{AssignedEntries, BillScope, Caps, Ledger, NewStream, NewTask, StreamId, StreamState};
use crate::library::{self, Branch, ServeRequest};
use crate::method::{Goal, Plan, StreamConfig};
use crate::records::history::history_of;
use crate::records::promotions::ProposedChange;
use crate::records::reader::ProjectReader;
use crate::scheduler::{Owner, SchedulerCommand};
use crate::store::{Hash, Spool, Store, Tree};
use crate::streams::ad_hoc::{AdHocSession, open_ad_hoc_session};
use crate::streams::preflight::{ConnectionCheck, check_models};
use crate::task::{AnswerKey, Task};
use crate::text;
use crate::unit::Unit;
use crate::views::entries::list_entries;

const MAX_DISTILLED_ENTRIES: usize = 50;
/// A distilling stream has one task, which has this name.
const TASK_NAME: &str = "distil";

/// The same entries, notes, harness and settings find the same stream again, so a repeated request costs nothing.
pub(crate) async fn start_distilling(owner: &Owner, request: &DistilRequest) -> Result<StreamId> {
    let ProjectReader { ledger, store, .. } = &owner.reader;
    // The lock also keeps `hone gc` from freeing the copied content before the ledger refers to it.
    let _admission_guard = owner.admission_lock.lock().await;

    let session = open_ad_hoc_session(owner).await?;
    let domain_slug = text::slug(&request.domain);
    let assigned = entries_to_distil(&owner.reader, &domain_slug, request.experiment.as_deref(), &session).await?;
    let domain_name = configured_domain_name(&session.compiled.config, &domain_slug);
    let task = Task::from_prompt(domain_name, TASK_NAME, "", &session.store)?;
    let config = StreamConfig { plan: Plan::once(Goal::DISTIL), ..session.compiled.config.clone() };
    let inputs_hash = Hash::of_value(&(&config, &domain_slug, &assigned))?;
    let key = match find_earlier_distilling(ledger, inputs_hash).await? {
        EarlierDistilling::Usable(stream) => return Ok(stream),
        EarlierDistilling::None { unused_key } => unused_key,
    };
    let domains = BTreeSet::from([domain_name.into()]);
    check_models(owner, &config, &domains, Caps::default(), ConnectionCheck::Connect).await?;
    store.copy_from(&session.store, session.store.hashes())?;

    let mut tasks = Spool::default();
    tasks.push(NewTask {
        hash: task.hash()?,
        visible: task,
        hidden: AnswerKey::default(),
        key: Some((key, 1)),
        row: None,
        grades: None,
        assigned: Some(assigned),
    })?;
    let config_hash = store.put(&config)?.hash;
    let new_stream =
        NewStream::for_workflow(Goal::DISTIL.into(), config_hash, session.sandbox.level(), Caps::default());
    let sources = ledger.streams().await?.into_iter().flat_map(|stream| stream.sources).collect();
    let stream = ledger.latest_stream().await?.unwrap_or(0) + 1;
    owner.scheduler.send(SchedulerCommand::Admit { stream, new: Some(new_stream), sources, tasks }).await?;
    Ok(stream)
}

enum EarlierDistilling {
    Usable(StreamId),
    None { unused_key: String },
}

/// Each try at the same inputs has a key of its own, so one that gave no harness does not stand in the way of the next.
async fn find_earlier_distilling(ledger: &Ledger, inputs_hash: Hash) -> Result<EarlierDistilling> {
    let mut try_number = 0;
    loop {
        try_number += 1;
        let key = format!("distil-{inputs_hash}-{try_number}");
        let Some(id) = ledger.stream_with_key(&key).await? else {
            return Ok(EarlierDistilling::None { unused_key: key });
        };
        let stream = ledger.stream(id).await?;
        let is_usable = match stream.state {
            StreamState::Running | StreamState::Paused => true,
            StreamState::Done => !stream.collected && has_made_a_harness(ledger, id).await?,
            StreamState::Failed | StreamState::Cancelled => false,
        };
        if is_usable {
            return Ok(EarlierDistilling::Usable(id));
        }
    }
}

async fn has_made_a_harness(ledger: &Ledger, stream: StreamId) -> Result<bool> {
    let task_id = *ledger.task_ids(stream).await?.first().context("the stream has no task")?;
    Ok(history_of(ledger, task_id).await?.edit(Unit::Distil)?.fallback.is_none())
}

/// Proposes the harness that a finished distilling stream made.
pub(crate) async fn propose_distilled(
    owner: &Owner,
    request: &DistilRequest,
    stream: StreamId,
) -> Result<ProposeResponse> {
    let ledger = &owner.reader.ledger;
    let task_id = *ledger.task_ids(stream).await?.first().context("the stream has no task")?;
    let edit = history_of(ledger, task_id).await?.edit(Unit::Distil)?.clone();
    if let Some(cause) = edit.fallback {
        let what = "the composer gave no valid harness, so nothing was changed";
        bail!(Problem::new(what, "try again, or with a stronger `editor`").because(cause));
    }
    let task = ledger.task(task_id).await?;
    let config = owner.reader.config(&ledger.stream(stream).await?)?;
    let change = ProposedChange {
        folder: config.domain(&task.visible.domain).folder.clone(),
        domain: task.domain,
        branch: Branch::of(request.experiment.as_deref()).0,
        entries: task.served.into_iter().flatten().map(|entry| entry.id).collect(),
        base: edit.start,
        tree: edit.harness,
        memorised: edit.memorised,
        notes: Some(edit.notes),
        duels: Vec::new(),
    };
    let session = open_ad_hoc_session(owner).await?;
    let mut response = propose_change(owner, change, request.with_memorised, None, &session).await?;
    response.cost = Some(ledger.bill(BillScope::Stream(stream)).await?);
    Ok(response)
}

/// Chooses the entries, with adopted and recent ones first, and fits each one's change to today's harness.
async fn entries_to_distil(
    reader: &ProjectReader,
    domain_slug: &str,
    experiment: Option<&str>,
    session: &AdHocSession,
) -> Result<AssignedEntries> {
    let draft = &session.store;
    let config = &session.compiled.config;
    let listing = list_entries(reader, experiment, Some(domain_slug))?;
    let branch = Branch(listing.branch);
    let mut entries = listing.entries;
    entries.retain(|entry| !entry.revoked);
    if entries.is_empty() {
        let what = format!("the library has no entry of the domain {domain_slug}");
        bail!(Problem::bad_input(what, "`hone library list` lists the entries"));
    }

    let recent_names = reader.ledger.recent_entries(&branch.0, domain_slug, u32::MAX).await?;
    entries.sort_by_cached_key(|entry| (!entry.experience.adopted, recency_rank(entry_name(entry), &recent_names)));
    let limits = Limits { library_entries: MAX_DISTILLED_ENTRIES, ..config.limits };
    let serve_request = ServeRequest {
        commit: &reader.library.tip(&branch)?.unwrap_or_default(),
        branch: &branch,
        domain: domain_slug,
        prompt: "",
        withheld: entries.iter().skip(MAX_DISTILLED_ENTRIES).map(|entry| entry_name(entry).to_owned()).collect(),
        limits: &limits,
        verdict_filter: &session.compiled.verdict_filter,
        with_repeats: true,
    };
    let served = block_in_place(|| reader.library.serve(&serve_request, draft))?.entries;

    let domain = config.domain(configured_domain_name(config, domain_slug));
    let users_harness = draft.get(domain.harness)?;
    let mut candidates = BTreeMap::new();
    for entry in &entries {
        // An entry that does not merge is still served, but is no candidate.
        if served.iter().any(|served| served.id == entry.id)
            && let Some(merged) = merge_entry(reader, &branch, entry, &users_harness, &limits, draft)?
        {
            candidates.insert(entry.id.clone(), draft.put(&merged)?);
        }
    }
    Ok(AssignedEntries { entries: served, notes: reader.library.served_notes(&serve_request)?, candidates })
}

/// Returns the `TASK` of an entry's id, `DOMAIN/TASK`.
fn entry_name(entry: &ListedEntry) -> &str {
    entry.id.rsplit('/').next().unwrap_or_default()
}

/// Returns the user's harness with an entry's change, or `None` if the entry adopted nothing or the two conflict.
fn merge_entry(
    reader: &ProjectReader,
    branch: &Branch,
    entry: &ListedEntry,
    users_harness: &Tree,
    limits: &Limits,
    draft: &Store,
) -> Result<Option<Tree>> {
    let Some(adoption) = reader.library.adoption(branch, &entry.id, draft, limits)? else { return Ok(None) };
    let memorised = &entry.experience.memorised;
    let change = generalise_change(&reader.secrets(), &adoption.base, &adoption.tree, memorised, users_harness, draft)?;
    Ok(library::merge(draft, &change.base, users_harness, &change.tree)?.ok())
}

/// The latest entry has rank 0. An entry that the ledger does not know, as in a cloned library, counts as the oldest.
fn recency_rank(name: &str, latest_first: &[String]) -> usize {
    latest_first.iter().position(|known| known == name).unwrap_or(latest_first.len())
}

#[cfg(test)]
mod tests {
    use super::recency_rank;

    #[test]
    fn an_entry_of_unknown_age_does_not_displace_a_recent_one() {
        let latest_first = ["new".to_owned(), "old".to_owned()];
        assert_eq!(["new", "old", "cloned"].map(|name| recency_rank(name, &latest_first)), [0, 1, 2]);
    }
}
