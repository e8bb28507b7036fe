//! Brings a tool's files in as a harness, and hands a harness back as that tool's files.
//!
//! Invariant: unless it is forced, nothing is written if any file of the user's would be lost.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Map, Value};

use super::promote::write_file;
use super::proposal::without_lines;
use super::{Records, init};
use crate::config::Tool;
use crate::error::Problem;
use crate::harness::layout::{self, Import, Place};
use crate::harness::validate::Validator;
use crate::harness::{self, Component};
use crate::store::{Store, Tree};
use crate::template::{self, Templates};
use crate::text;
use crate::tripwire::Tripwire;

const CODEX_READS: u64 = 32_768;

#[derive(Clone, Copy)]
pub(crate) struct Manner {
    pub force: bool,
    pub dry_run: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Exchange {
    pub folder: PathBuf,
    pub written: Vec<String>,
    pub unchanged: Vec<String>,
    pub not_carried: Vec<NotCarried>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct NotCarried {
    pub path: String,
    pub cause: String,
}

pub(crate) enum Exported {
    Base { domain: Option<String> },
    Entry { id: String, experiment: Option<String>, with_memorised: bool },
}

impl Records {
    /// `into` starts at the project.
    pub(crate) fn import(&self, source: &Path, into: &Path, manner: Manner) -> Result<Exchange> {
        let (settings, scratch) = (self.project.settings()?, tempfile::tempdir()?);
        let (store, tripwire) = (&self.store.draft(scratch.path().into()), &Tripwire::new(&settings.verdicts)?);
        let hint = "name the folder that holds CLAUDE.md, AGENTS.md, .claude, .codex, .agents, .opencode or skills";
        let unusable = |what: &str| Problem::bad_input(format!("{} {what}", source.display()), hint);
        let Import { tree, left, .. } = Import::from(source, store, &settings.limits, tripwire)
            .map_err(|error| unusable("cannot be imported").because(error))?;
        let cause = left.first().map(|(path, cause)| format!("{path}: {cause}"));
        ensure!(!tree.is_empty(), Problem { cause, ..unusable("holds nothing that a harness can take") });
        let validator = Validator {
            store,
            limits: &settings.limits,
            pinned: &settings.pinned,
            tripwire,
            task_files: &Tree::default(),
            ignored: Component::Search,
        };
        let mut warnings = Vec::from_iter(validator.faults(&tree)?.iter().map(ToString::to_string));
        for (path, &blob) in tree.iter() {
            let text = harness::read_text(store, blob)?.unwrap_or_default();
            let named = [".claude/skills/", ".agents/skills/", ".opencode/skills/"]
                .into_iter()
                .find(|folder| text.contains(folder));
            warnings.extend(
                named.map(|folder| format!("{path}: it names {folder}, but under hone skills lie in .harness/skills/")),
            );
        }
        let not_carried = left.into_iter().map(|(path, cause)| NotCarried { path, cause }).collect();
        Ok(Exchange {
            not_carried,
            warnings,
            ..lay_out(&tree, &self.project.root.join(into), manner, store, init::is_stock)?
        })
    }

    pub(crate) async fn export(&self, what: &Exported, tool: Tool, folder: &Path, manner: Manner) -> Result<Exchange> {
        let scratch = tempfile::tempdir()?;
        let (store, mut not_carried) = (&self.store.draft(scratch.path().into()), Vec::new());
        let tree = match what {
            Exported::Base { domain } => {
                let settings = self.project.settings()?;
                let unknown = |name| {
                    Problem::bad_input(format!("hone.yaml has no settings for a domain {name}"), "leave out --domain")
                };
                let domain =
                    domain.as_ref().map(|name| settings.domains.get(name).ok_or_else(|| unknown(name))).transpose()?;
                let own = domain.and_then(|domain| domain.harness.as_deref()).unwrap_or(Path::new("harness"));
                self.users_harness(&own.to_string_lossy(), store)?
            }
            Exported::Entry { id, experiment, with_memorised } => {
                let (entry, tree) = (
                    self.entry(id, experiment.as_deref()).await?,
                    self.adopted_tree(id, experiment.as_deref(), store)?,
                );
                ensure!(
                    !entry.listed.revoked,
                    Problem::bad_input(
                        format!("the entry {id} is revoked"),
                        "to restore it, revert that commit in library/"
                    )
                );
                let base = self.library.adoption(
                    &crate::library::Branch(entry.branch),
                    &entry.listed.id,
                    store,
                    &self.limits(),
                )?;
                let marked = if *with_memorised { &[] } else { &entry.listed.experience.memorised[..] };
                let cause = |line| format!("a memorised line, which --with-memorised keeps: {line}");
                not_carried.extend(
                    marked.iter().map(|marked| NotCarried { path: marked.path.clone(), cause: cause(&marked.line) }),
                );
                without_lines(&tree, &base.map(|adoption| adoption.base).unwrap_or_default(), marked, store)?
            }
        };
        let tree = harness::without_placeholders(store, &tree)?;
        let is_read = |path: &str| harness::Part::of(path).is_some_and(|part| part.component != Component::Search);
        let unread = tree.keys().filter(|path| !is_read(path));
        not_carried.extend(
            unread.map(|path| NotCarried { path: path.to_string(), cause: format!("{tool} has no place for it") }),
        );
        if let Some(hooks) = tree.get("hooks.json").map(|&blob| harness::read_text(store, blob)).transpose()? {
            let faults = harness::hooks::Hooks::parse(&hooks.unwrap_or_default()).1;
            not_carried.extend(faults.into_iter().map(|cause| NotCarried { path: "hooks.json".into(), cause }));
        }
        let templates = Templates::compile(&template::sources(&self.project.root.join("templates"))?)?;
        let mut files = layout::render(tool, Place::Project, &tree, &templates, store)?;
        for (path, blob) in files
            .iter_mut()
            .filter(|(path, _)| ["settings.json", "hooks.json"].iter().any(|name| path.split('/').nth(1) == Some(name)))
        {
            if let Ok(theirs) = text::read(&folder.join(&**path), 1 << 24) {
                let merged = with_hooks(&theirs, &store.bytes(blob.hash)?).map_err(|error| {
                    Problem::bad_input(
                        format!("{} cannot take the hooks", folder.join(&**path).display()),
                        "mend it, or move it aside",
                    )
                    .because(error)
                })?;
                *blob = store.put_bytes(merged.as_bytes())?;
            }
        }
        let is_cut = tool == Tool::Codex && files.get("AGENTS.md").is_some_and(|blob| blob.size > CODEX_READS);
        let warnings = [
            (is_cut, "Codex reads only 32 KiB of AGENTS.md, unless you raise its project_doc_max_bytes"),
            (
                tool == Tool::Codex && files.keys().any(|path| path.starts_with(".codex/")),
                "Codex skips subagents and hooks until you trust the project, and its hooks",
            ),
        ];
        let warnings =
            warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.into()).collect();
        Ok(Exchange { not_carried, warnings, ..lay_out(&files, folder, manner, store, |_, _| false)? })
    }
}

/// The user's settings with each of our hooks that they lack. Whatever else they hold stays.
fn with_hooks(theirs: &str, ours: &[u8]) -> Result<String> {
    let (mut settings, ours): (Map<String, Value>, Value) =
        (serde_json::from_str(theirs)?, serde_json::from_slice(ours)?);
    let before = settings.clone();
    let events =
        settings.entry("hooks").or_insert(Map::new().into()).as_object_mut().context("its `hooks` is not an object")?;
    for (event, groups) in ours["hooks"].as_object().into_iter().flatten() {
        let known =
            events.entry(event).or_insert(Value::Array(Vec::new())).as_array_mut().context("an event has no list")?;
        let new = Vec::from_iter(
            groups
                .as_array()
                .into_iter()
                .flatten()
                .filter(|group| !known.iter().any(|other| layout::runs_the_same(other, group)))
                .cloned(),
        );
        known.extend(new);
    }
    Ok(if settings == before { theirs.into() } else { format!("{:#}\n", Value::Object(settings)) })
}

fn lay_out(
    files: &Tree,
    folder: &Path,
    manner: Manner,
    store: &Store,
    is_ours: fn(&str, &[u8]) -> bool,
) -> Result<Exchange> {
    let (mut exchange, mut lost, mut due) =
        (Exchange { folder: folder.into(), ..Exchange::default() }, Vec::new(), Vec::new());
    let plain = |bytes: &[u8]| text::decode(bytes).map(|text| text::unix_lines(text.trim()));
    for (path, blob) in files.iter() {
        let (file, new) = (folder.join(&**path), store.bytes(blob.hash)?);
        let blocked =
            file.is_dir() || file.ancestors().skip(1).any(|above| above.symlink_metadata().is_ok() && !above.is_dir());
        ensure!(
            !blocked,
            Problem::bad_input(format!("something else is in the way of {}", file.display()), "move it aside")
        );
        match file.symlink_metadata().ok().map(|_| fs::read(&file).ok()) {
            Some(Some(old)) if old == new || plain(&old).is_some_and(|old| Some(old) == plain(&new)) => {
                exchange.unchanged.push(path.to_string());
                continue;
            }
            Some(Some(old)) if old.trim_ascii().is_empty() || is_ours(path, &old) => {}
            Some(_) => lost.push(path.to_string()),
            None => {}
        }
        exchange.written.push(path.to_string());
        due.push((file, *blob));
    }
    let refusal = Problem::bad_input(
        format!(
            "{} has other content in {}, so nothing was written",
            folder.display(),
            text::count(lost.len(), "file")
        ),
        "--force replaces it; or write to another folder, and compare",
    );
    ensure!(manner.force || lost.is_empty(), refusal.because(text::headline(&lost.join(", "), 600)));
    for (file, blob) in due.into_iter().filter(|_| !manner.dry_run) {
        write_file(&file, blob, store)?;
    }
    Ok(exchange)
}
