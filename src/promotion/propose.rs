//! Works out what a promotion would do to the user's harness, and records that as a proposal.
//!
//! Invariant: nothing here writes to the user's harness.

use std::collections::BTreeMap;

use super::refusals::{check_not_revoked, merge_conflict};
use crate::api::promotion::{ProposeRequest, ProposeResponse};
use crate::error::{Problem, Result, bail};
use crate::evolve::Evolution;
use crate::harness::generalise_change;
use crate::harness::validate::{Validator, always_on_cap};
use crate::ledger::{Ledger, PromotionId, PromotionState};
use crate::library::{Branch, ConflictChoice, MergeStrategy};
use crate::method::{self, StreamConfig};
use crate::records::promotions::{Proposal, ProposedChange};
use crate::records::reader::ProjectReader;
use crate::scheduler::Owner;
use crate::store::{Tree, TreePath};
use crate::streams::ad_hoc::{AdHocSession, open_ad_hoc_session};
use crate::text;
use crate::views::entries::{adopted_tree, domain_of_entry, entry_view};

/// Proposes one entry, a champion, or an earlier proposal again. A whole domain takes a distilling workflow instead.
pub(crate) async fn propose_entry(owner: &Owner, request: &ProposeRequest) -> Result<ProposeResponse> {
    let session = open_ad_hoc_session(owner).await?;
    let change = match request {
        ProposeRequest { entry: Some(id), domain: None, champion: None, proposal: None, .. } => {
            change_of_entry(&owner.reader, id, request.experiment.as_deref(), &session).await?
        }
        ProposeRequest { entry: None, domain: None, champion: Some(domain), proposal: None, .. } => {
            change_of_champion(&owner.reader, domain, &session).await?
        }
        ProposeRequest { entry: None, domain: None, champion: None, proposal: Some(id), .. } => {
            owner.reader.promotion(*id).await?.proposal.change
        }
        _ => bail!(Problem::bad_input(
            "name one entry, one domain, one champion or one proposal",
            "hone promote DOMAIN/TASK"
        )),
    };
    propose_change(owner, change, request.with_memorised, request.keep, &session).await
}

/// Merges a change with the user's harness as it is today, and records the result as a proposal.
pub(super) async fn propose_change(
    owner: &Owner,
    change: ProposedChange,
    with_memorised: bool,
    keep: Option<ConflictChoice>,
    session: &AdHocSession,
) -> Result<ProposeResponse> {
    let reader = &owner.reader;
    let draft = &session.store;
    check_not_revoked(reader, &change)?;
    let users_harness = reader.read_user_harness(&change.folder, draft)?;
    let base = draft.get(change.base)?;
    let tree = draft.get(change.tree)?;
    let lines_to_leave_out = if with_memorised { &[] } else { &change.memorised[..] };
    let general = generalise_change(&reader.secrets(), &base, &tree, lines_to_leave_out, &users_harness, draft)?;
    // A champion is merged as the next evolving stream would merge the same edits of the user's.
    let is_prose = !change.duels.is_empty();
    let merge = |keep| MergeStrategy { is_prose, keep }.merge(draft, &general.base, &users_harness, &general.tree);
    let merged = match merge(keep)? {
        Ok(merged) => merged,
        // An earlier merge kept both sides, so the user's harness has all of the change's lines.
        Err(_) if merge(Some(ConflictChoice::Both))?.is_ok_and(|both| both == users_harness) => users_harness.clone(),
        Err(paths) => {
            let sides = merge(Some(ConflictChoice::Mine))?.ok().zip(merge(Some(ConflictChoice::Theirs))?.ok());
            let lines = sides.map(|(mine, theirs)| draft.diff(&mine, &theirs)).transpose()?;
            bail!(unsettled_conflict(reader, &change, &paths, lines));
        }
    };
    check_merge_is_valid(session, &change, &users_harness, &merged).await?;

    let proposal = Proposal {
        change,
        before: draft.put(&users_harness)?,
        after: draft.put(&merged)?,
        left_out: general.left_out,
        modes: BTreeMap::new(),
        trial: None,
    };
    // The lock keeps `hone gc` from freeing the copied content before the ledger refers to it.
    let _admission_guard = owner.admission_lock.lock().await;
    reader.store.copy_from(draft, draft.hashes())?;
    let id = record_proposal(&reader.ledger, &proposal).await?;
    Ok(ProposeResponse {
        proposal: id,
        folder: proposal.change.folder,
        entries: proposal.change.entries,
        diff: draft.diff(&users_harness, &merged)?,
        left_out: proposal.left_out,
        notes: proposal.change.notes,
        cost: None,
    })
}

/// `lines` is `None` if no choice of lines can settle the conflict, as when a file stands where a folder would go.
fn unsettled_conflict(
    reader: &ProjectReader,
    change: &ProposedChange,
    paths: &[TreePath],
    lines: Option<String>,
) -> Problem {
    let mut hint =
        format!("`hone promote --domain {}` has a composer fit the entries to today's harness", change.domain);
    if lines.is_some() {
        hint = format!("add `--keep both`, `--keep mine` or `--keep theirs`; or {hint}");
    }
    let conflict = lines.map(|lines| reader.secrets().mask(&lines).into());
    Problem { conflict, ..merge_conflict(&change.folder, paths, hint) }
}

/// A proposal that has been made before keeps its number, and with it the streams of its trial.
async fn record_proposal(ledger: &Ledger, proposal: &Proposal) -> Result<PromotionId> {
    for earlier in ledger.promotions().await? {
        if earlier.state == PromotionState::Proposed && is_same_proposal(&earlier.proposal, proposal) {
            return Ok(earlier.id);
        }
    }
    ledger.add_proposal(proposal).await
}

fn is_same_proposal(a: &Proposal, b: &Proposal) -> bool {
    a.before == b.before && a.after == b.after && a.change.entries == b.change.entries
}

async fn change_of_champion(reader: &ProjectReader, domain: &str, session: &AdHocSession) -> Result<ProposedChange> {
    let domain = text::slug(domain);
    let Some(evolution) = reader.ledger.evolution::<Evolution>(&domain).await? else {
        let known = reader.ledger.evolved_domains().await?;
        let hint = if known.is_empty() {
            "`hone evolve TASKS` finds one".into()
        } else {
            format!("name one of: {}", known.join(", "))
        };
        bail!(Problem::bad_input(format!("the domain {domain} has no champion"), hint));
    };
    let config = &session.compiled.config;
    let promotions = evolution.promotions_in_force();
    Ok(ProposedChange {
        folder: config.domain(configured_domain_name(config, &domain)).folder.clone(),
        domain,
        branch: Branch::of(None).0,
        entries: promotions.iter().flat_map(|promotion| promotion.entries.clone()).collect(),
        base: evolution.base,
        tree: evolution.champion,
        // Those were left out before each challenger went on trial.
        memorised: Vec::new(),
        notes: None,
        duels: promotions.iter().map(|promotion| format!("{}. {}", promotion.title, promotion.reason)).collect(),
    })
}

async fn change_of_entry(
    reader: &ProjectReader,
    id: &str,
    experiment: Option<&str>,
    session: &AdHocSession,
) -> Result<ProposedChange> {
    let draft = &session.store;
    let config = &session.compiled.config;
    let entry = entry_view(reader, id, experiment).await?;
    let tree = adopted_tree(reader, id, experiment, draft)?;
    let id = entry.listed.id;
    let branch = Branch(entry.branch);
    let Some(adoption) = reader.library.adoption(&branch, &id, draft, &config.limits)? else {
        let adopted_branch = branch.adopted_branch_name(&id);
        let what = format!("the library has no branch {adopted_branch}, so the base of {id} is unknown");
        bail!(Problem::new(what, "restore that branch, or use `hone promote --domain`"));
    };
    let domain = domain_of_entry(&id).to_owned();
    Ok(ProposedChange {
        folder: config.domain(configured_domain_name(config, &domain)).folder.clone(),
        domain,
        branch: branch.0,
        entries: vec![id],
        base: draft.put(&adoption.base)?,
        tree: draft.put(&tree)?,
        memorised: entry.listed.experience.memorised,
        duels: Vec::new(),
        notes: None,
    })
}

/// The library knows a domain by its slug. Returns the name under which `hone.yaml` has it, or else the slug itself.
pub(super) fn configured_domain_name<'a>(config: &'a StreamConfig, slug: &'a str) -> &'a str {
    config.domains.keys().find(|name| text::slug(name) == slug).map_or(slug, String::as_str)
}

/// Two valid trees can merge into one that is not valid, and a file may have been pinned since the change was made.
async fn check_merge_is_valid(
    session: &AdHocSession,
    change: &ProposedChange,
    users_harness: &Tree,
    merged: &Tree,
) -> Result<()> {
    let AdHocSession { compiled, store, sandbox, .. } = session;
    let config = &compiled.config;
    let domain = config.domain(configured_domain_name(config, &change.domain));
    let validator = Validator {
        store,
        limits: &config.limits,
        pinned: &config.pinned,
        verdict_filter: &compiled.verdict_filter,
        task_files: &Tree::default(),
        ignored: domain.executor.ignored_components(),
    };
    let cap = always_on_cap(users_harness, &config.limits, store)?;
    let mut faults = validator.faults_of_edit(users_harness, merged, cap)?;
    // An entry may name a helper among its task's files, which are not at hand here.
    let faults_of_change = validator.faults(&store.get(change.tree)?)?;
    faults.retain(|fault| !(faults_of_change.contains(fault) && fault.is_missing_helper));
    faults.extend(method::validate::check_script_syntax(sandbox, store, &merged.changed_since(users_harness)).await?);
    if faults.is_empty() {
        return Ok(());
    }
    let causes: Vec<String> = faults.iter().map(ToString::to_string).collect();
    let what = "the merged harness would not be valid, so nothing was changed";
    bail!(Problem::new(what, "mend the cause, or copy what you want from `hone diff`").because(causes.join("; ")))
}
