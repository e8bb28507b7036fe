//! A task whose files are a git repository: one revision goes in, and a patch comes out.
//!
//! Invariant: the user's repository is only read, and none of its history reaches a work folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use git2::build::TreeUpdateBuilder;
use git2::{
    DiffFormat, DiffOptions, FileMode, ObjectType, Oid, Repository, RepositoryInitOptions, Signature, StatusOptions,
    Time,
};

use super::inputs::{Files, set_aside};
use crate::store::{Quota, Store, Tree, TreePath};
use crate::text;

pub(crate) const PATCH: &str = "changes.patch";

pub(super) fn is_one(folder: &Path) -> bool {
    folder.join(".git").exists() || ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists())
}

pub(super) fn check_out(
    path: &Path,
    revision: Option<&str>,
    folder: &Path,
    quota: Quota,
    notices: &mut Vec<String>,
) -> Result<Files> {
    let repository = Repository::open(path)
        .map_err(|error| anyhow!("it cannot be opened as a git repository: {}", error.message()))?;
    let wanted = revision.unwrap_or("HEAD");
    let root = repository.revparse_single(wanted).and_then(|object| object.peel_to_tree()).ok();
    let mut folders = vec![(
        String::new(),
        root.with_context(|| format!("it has no revision {}", text::headline(wanted, 100)))?.id(),
    )];
    let (mut files, mut bytes, mut items, mut left_out) = (Files::new(), 0, 0, Vec::new());
    while let Some((above, id)) = folders.pop() {
        for item in &repository.find_tree(id)? {
            let (name, mode) = (format!("{above}{}", item.name()?), item.filemode());
            items += 1;
            quota.admit(items, bytes)?;
            match item.kind() {
                _ if item.name()?.eq_ignore_ascii_case(".git") => left_out.push(name),
                Some(ObjectType::Tree) => folders.push((format!("{}/", name.parse::<TreePath>()?), item.id())),
                Some(ObjectType::Blob) if mode != i32::from(FileMode::Link) => {
                    bytes += repository.odb()?.read_header(item.id())?.0 as u64;
                    quota.admit(items, bytes)?;
                    let blob = repository.find_blob(item.id())?;
                    files.insert(
                        name.parse()?,
                        set_aside(&mut blob.content(), mode == i32::from(FileMode::BlobExecutable), folder, items)?,
                    );
                }
                _ => left_out.push(name),
            }
        }
    }
    notices.extend(
        left_out
            .first()
            .map(|first| format!("{} left out, such as {first}", text::count(left_out.len(), "link or submodule"))),
    );
    let is_dirty = revision.is_none()
        && repository.statuses(Some(&mut StatusOptions::new())).is_ok_and(|changes| !changes.is_empty());
    notices.extend(
        is_dirty.then(|| "its repository has changes that are not committed, which the agent does not get".into()),
    );
    Ok(files)
}

/// Makes `folder` the `.git` of a repository whose one commit holds `files`. The same files always give the same bytes.
pub(super) fn commit_alone(files: &Files, folder: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let repository = empty(scratch.path())?;
    let content = |(name, path): (&TreePath, &std::path::PathBuf)| {
        Ok((name.clone(), fs::read(path)?, path.metadata()?.permissions().mode() & 0o100 != 0))
    };
    let tree = repository.find_tree(write_tree(&repository, files.iter().map(content))?)?;
    let author = Signature::new("hone", "hone@localhost", &Time::new(0, 0))?;
    let commit = repository.commit(None, &author, &author, "The task's files\n", &tree, &[])?;
    let (mut pack, mut index) = (repository.packbuilder()?, git2::Index::open(&folder.join("index"))?);
    pack.insert_commit(commit)?;
    ["objects/pack", "refs/heads"].iter().try_for_each(|inside| fs::create_dir_all(folder.join(inside)))?;
    pack.write(&folder.join("objects/pack"), 0o644)?;
    index.read_tree(&tree)?;
    index.write()?;
    let config =
        "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n[user]\n\tname = agent\n\temail = agent@localhost\n";
    fs::create_dir(folder.join("info"))?;
    let texts = [
        ("HEAD", "ref: refs/heads/main\n"),
        ("refs/heads/main", &format!("{commit}\n")),
        ("config", config),
        ("info/exclude", "/.harness\n"),
    ];
    Ok(texts.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?)
}

/// From `start` to `left`, without the new files that `left` itself ignores, unless they are `asked_for`.
/// It comes with the tree that it leads to.
pub(crate) fn patch(
    start: &Tree,
    left: &Tree,
    asked_for: impl Fn(&str) -> bool,
    store: &Store,
) -> Result<(Vec<u8>, Tree)> {
    let scratch = tempfile::tempdir()?;
    let repository = empty(scratch.path())?;
    // Git refuses a patch that names its own folder.
    let is_plain = |path: &TreePath| !path.split('/').any(|name| name.eq_ignore_ascii_case(".git"));
    let rules = left.iter().filter(|(path, _)| is_plain(path) && path.rsplit('/').next() == Some(".gitignore"));
    store.check_out(&rules.map(|(path, blob)| (path.clone(), *blob)).collect(), scratch.path())?;
    let is_ignored = |path: &TreePath| {
        !start.contains_key(path) && !asked_for(path) && repository.is_path_ignored(&**path).unwrap_or(true)
    };
    let changed =
        Vec::from_iter(start.differences(left).into_iter().filter(|path| is_plain(path) && !is_ignored(path)));
    let side = |tree: &Tree| {
        let files = changed.iter().filter_map(|path| tree.get_key_value(*path));
        let id = write_tree(
            &repository,
            files.map(|(path, blob)| Ok((path.clone(), store.bytes(blob.hash)?, blob.executable))),
        )?;
        anyhow::Ok(repository.find_tree(id)?)
    };
    let mut options = DiffOptions::new();
    let diff = repository.diff_tree_to_tree(
        Some(&side(start)?),
        Some(&side(left)?),
        Some(options.show_binary(true).old_prefix("a").new_prefix("b")),
    )?;
    let mut patch = Vec::new();
    diff.print(DiffFormat::Patch, |_, _, line| {
        patch.extend(matches!(line.origin(), '+' | '-' | ' ').then_some(line.origin() as u8));
        patch.extend(line.content());
        true
    })?;
    let mut patched = start.clone();
    patched.retain(|path, _| left.contains_key(path) || !is_plain(path));
    patched.extend(changed.iter().filter_map(|path| Some(((*path).clone(), *left.get(*path)?))));
    Ok((patch, patched))
}

/// It heeds none of this machine's own rules on what to ignore.
fn empty(folder: &Path) -> Result<Repository> {
    let repository = Repository::init_opts(folder, RepositoryInitOptions::new().external_template(false))?;
    repository.config()?.set_str("core.excludesFile", "/dev/null")?;
    Ok(Repository::open(folder)?)
}

fn write_tree(repository: &Repository, files: impl Iterator<Item = Result<(TreePath, Vec<u8>, bool)>>) -> Result<Oid> {
    let mut update = TreeUpdateBuilder::new();
    for file in files {
        let (path, content, executable) = file?;
        update.upsert(
            &*path,
            repository.blob(&content)?,
            if executable { FileMode::BlobExecutable } else { FileMode::Blob },
        );
    }
    Ok(update.create_updated(repository, &repository.find_tree(repository.treebuilder(None)?.write()?)?)?)
}
