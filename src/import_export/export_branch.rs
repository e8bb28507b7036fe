//! Commits a harness to a new branch of the user's repository, on top of its `HEAD`.
//!
//! Invariant: the checkout, the index and every other branch stay as they are.

use std::collections::BTreeSet;
use std::path::Path;

use tokio::task::block_in_place;

use super::commit_message::CommitMessage;
use super::export_merge::{ExportOrder, MergedExport};
use super::merge_base::{BranchExport, MergeBaseFile};
use crate::api::import_export::{ExportedBranch, NotCarried, TransferReport};
use crate::error::{Problem, Result, bail, ensure};
use crate::git::UserRepository;
use crate::harness::layout::ExportTarget;
use crate::screen::verdicts::VerdictFilter;
use crate::store::{Tree, TreeChanges, read_text};
use crate::text;

const MAX_PATH_LIST_CHARS: usize = 600;

pub(super) async fn export_to_branch(order: &ExportOrder<'_>, branch: &str) -> Result<TransferReport> {
    let ExportOrder { reader, harness_folder, folder, options, .. } = order;
    let repository = UserRepository::open(folder)?;
    repository.check_branch_is_free(branch)?;

    let scratch = tempfile::tempdir()?;
    let store = &reader.store.draft(scratch.path().join("store"));
    let head = repository.head()?;
    let committed = block_in_place(|| repository.store_files(&head, store))?;
    let copy = scratch.path().join("head");
    block_in_place(|| store.check_out(&committed, &copy))?;
    let verdict_filter = &VerdictFilter::new(&reader.project.settings()?.verdicts)?;
    let target = ExportTarget { folder: &copy, cli: order.cli, store, limits: reader.limits(), verdict_filter };
    let in_checkout = ExportTarget { folder, ..target };
    let uncommitted = uncommitted_parts(&in_checkout, &target)?;

    let merged = match order.merge(&target).await {
        Ok(merged) => merged,
        // The merge base holds what was imported from the checkout, so what HEAD lacks of that looks like a conflict.
        Err(_) if !uncommitted.is_empty() => bail!(uncommitted_changes(&repository, &uncommitted)),
        Err(error) => return Err(error),
    };
    let changes = changes_to_commit(&target, &merged, &committed)?;
    check_can_commit(order, &repository, &merged, &changes, &committed)?;

    let before = merged.users_side.as_ref().map(|imported| imported.tree.clone()).unwrap_or_default();
    let message =
        CommitMessage { order, before: &before, after: &merged.tree, changes: &changes, committed: &committed };
    let message = message.write(store).await?;
    let MergedExport { next_merge_base, merge_base, rendered, mut not_carried, .. } = merged;
    let mut commit = None;
    if !options.dry_run {
        let id = repository.commit_on_new_branch(branch, &head, &changes, &message, store)?;
        if let Some(mut merge_base) = merge_base
            && let Some(file) = MergeBaseFile::of(&reader.project, harness_folder, folder)
        {
            merge_base.on_branches.push(BranchExport { commit: id.clone(), common: next_merge_base });
            file.write(&merge_base, store)?;
        }
        commit = Some(id);
    }
    let cause = "the checkout has it in a form that is not committed, and the branch begins at HEAD";
    not_carried.extend(uncommitted.into_iter().map(|path| NotCarried { path, cause: cause.into() }));
    Ok(TransferReport {
        folder: repository.root,
        written: changes.written.keys().map(ToString::to_string).collect(),
        removed: changes.removed.iter().map(ToString::to_string).collect(),
        branch: Some(ExportedBranch { name: branch.into(), commit, message }),
        not_carried,
        warnings: rendered.warnings,
        ..TransferReport::default()
    })
}

/// Lists the agent's files whose content in the checkout is not the committed one, whether git tracks them or not.
fn uncommitted_parts(checkout: &ExportTarget<'_>, head: &ExportTarget<'_>) -> Result<Vec<String>> {
    let in_checkout = checkout.import_all()?;
    let at_head = head.import_all()?;
    let mut files = BTreeSet::new();
    for (path, blob) in in_checkout.tree.changed_since(&at_head.tree).iter() {
        // Git may convert the line ends of a file in the checkout.
        let text_of = |blob| read_text(checkout.store, blob);
        if let Some(&committed) = at_head.tree.get(path)
            && text_of(committed)?.is_some_and(|text| text_of(*blob).is_ok_and(|other| other == Some(text)))
        {
            continue;
        }
        files.extend(in_checkout.origins.get(&**path).into_iter().flatten().cloned());
        let passages = in_checkout.passages.iter().filter(|passage| passage.component == **path);
        let new_passages = passages.filter(|passage| at_head.passages.iter().all(|known| known.text != passage.text));
        files.extend(new_passages.map(|passage| passage.file.clone()));
    }
    Ok(files.iter().map(|file| file.display().to_string()).collect())
}

fn changes_to_commit(target: &ExportTarget<'_>, merged: &MergedExport<'_>, committed: &Tree) -> Result<TreeChanges> {
    let files = &merged.rendered.files;
    let mut changes = match &merged.users_side {
        Some(imported) => target.as_changes(files, &merged.tree, imported)?,
        // Without a merge base, a part that the harness lacks was never its own, and so stays.
        None => {
            TreeChanges { removed: BTreeSet::new(), ..target.as_changes(files, &merged.tree, &target.import_all()?)? }
        }
    };
    changes.written = changes.written.changed_since(committed);
    Ok(changes)
}

fn check_can_commit(
    order: &ExportOrder<'_>,
    repository: &UserRepository,
    merged: &MergedExport<'_>,
    changes: &TreeChanges,
    committed: &Tree,
) -> Result<()> {
    let root = repository.root.display();
    let touched = || changes.written.keys().chain(&changes.removed);
    if touched().next().is_none() {
        let what = format!("{root} has all of the harness already, so no branch was made");
        bail!(Problem::new(
            what,
            "`hone library list` shows what was learned, and `hone promote` merges it into the harness"
        ));
    }

    // Git would refuse to merge the branch over such a file.
    let modified = repository.uncommitted_files()?;
    let is_untracked = |path: &str| !committed.contains_key(path) && repository.root.join(path).is_file();
    let in_the_way = touched().map(ToString::to_string).filter(|path| modified.contains(path) || is_untracked(path));
    let in_the_way = Vec::from_iter(in_the_way);
    ensure!(in_the_way.is_empty(), uncommitted_changes(repository, &in_the_way));

    for path in changes.written.keys() {
        if let Some(obstacle) = committed.conflicting_file(path) {
            bail!(Problem::bad_input(format!("{obstacle} is in the way of {path}"), "move it aside, and commit that"));
        }
    }
    let replaces_files = merged.users_side.is_none() && touched().any(|path| committed.contains_key(path));
    if replaces_files && !order.options.force {
        let what = format!("the harness was not imported from {root}, so its files there would be replaced whole");
        bail!(Problem::bad_input(what, "`hone import` it first, or give --force"));
    }
    Ok(())
}

fn uncommitted_changes(repository: &UserRepository, paths: &[String]) -> Problem {
    let is_ignored = |path: &&String| repository.is_ignored(Path::new(path)) && !repository.is_tracked(Path::new(path));
    if let Some(ignored) = paths.iter().find(is_ignored) {
        let what = format!("git ignores {ignored}, so no branch can hold a change to it");
        return Problem::bad_input(what, "commit it with `git add --force`, or export into the checkout with --to");
    }
    let what =
        format!("{} has uncommitted changes to the agent's files, so no branch was made", repository.root.display());
    Problem::bad_input(what, "commit or stash them, and export again")
        .because(text::one_line(&paths.join(", "), MAX_PATH_LIST_CHARS))
}
