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
use crate::harness::hooks::Event;
use crate::harness::layout::{self, HOOK_HELPERS, Import, Layout, Place};
use crate::harness::validate::Validator;
use crate::harness::{self, Component};
use crate::store::{Store, Tree};
use crate::template::{self, Templates};
use crate::text;
use crate::tripwire::Tripwire;
use crate::unit::HARNESS_FOLDER;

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
        let Import { tree, left, moved, .. } = Import::from(source, None, store, &settings.limits, tripwire)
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
            let named =
                Tool::ALL.map(|tool| Layout::of(tool).project_skills).into_iter().find(|folder| text.contains(folder));
            warnings.extend(
                named.map(|folder| format!("{path}: it names {folder}, but under hone skills lie in .harness/skills/")),
            );
        }
        warnings.extend(moved.iter().map(|path| {
            format!("{} is now in {HOOK_HELPERS}, without the files beside it; check the paths in it", path.display())
        }));
        let not_carried = left.into_iter().map(|(path, cause)| NotCarried { path, cause }).collect();
        let exchange = lay_out(&tree, &self.project.root.join(into), manner, store, init::is_stock)?;
        Ok(Exchange { not_carried, warnings: [warnings, exchange.warnings].concat(), ..exchange })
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
                ensure!(!entry.listed.revoked, super::promote::revoked(id));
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
        let (mut files, mut warnings) = (layout::render(tool, Place::Project, &tree, &templates, store)?, Vec::new());
        let mut unchanged = Vec::new();
        if folder.exists() {
            let (limits, tripwire) = (self.limits(), Tripwire::new(&self.project.settings()?.verdicts)?);
            let there = Import::from(folder, Some(tool), store, &limits, &tripwire).map_err(|error| {
                Problem::bad_input(format!("{} cannot be written into", folder.display()), "name a project's folder")
                    .because(error)
            })?;
            unchanged = drop_unchanged(
                &mut files,
                &layout::render(tool, Place::Project, &there.tree, &templates, store)?,
                tool,
            );
            warnings = fit(&mut files, &there, tool, folder, store)?;
        }
        let Layout { instructions, project, .. } = Layout::of(tool);
        let cautions = [
            (
                files.get(*instructions).is_some_and(|blob| blob.size > CODEX_READS),
                "Codex reads only 32 KiB of AGENTS.md, unless you raise its project_doc_max_bytes",
            ),
            (
                files.keys().any(|path| path.starts_with(project)),
                "Codex skips subagents and hooks until you trust the project, and its hooks",
            ),
        ];
        warnings.extend(
            cautions
                .into_iter()
                .filter(|(applies, _)| *applies && tool == Tool::Codex)
                .map(|(_, warning)| warning.into()),
        );
        let mut exchange = lay_out(&files, folder, manner, store, |_, _| false)?;
        exchange.unchanged.extend(unchanged);
        exchange.warnings.extend(warnings);
        Ok(Exchange { not_carried, ..exchange })
    }
}

/// A part that the folder has already, however it is written there, is left as the user wrote it.
fn drop_unchanged(files: &mut Tree, there: &Tree, tool: Tool) -> Vec<String> {
    // Hooks and their scripts change together, since the user's may name the scripts by other paths.
    let hooks_file = Layout::of(tool).hooks_file();
    let is_hook = |path: &str| path == hooks_file || path.contains(HOOK_HELPERS) && path.starts_with(HARNESS_FOLDER);
    let hooks_differ = files.iter().any(|(path, blob)| is_hook(path) && there.get(path) != Some(blob));
    let same = files.extract_if(.., |path, blob| there.get(path) == Some(blob) && !(hooks_differ && is_hook(path)));
    same.map(|(path, _)| path.to_string()).collect()
}

/// Puts each changed subagent where the user keeps it, and our hooks in the place of those that `import` takes. Returns warnings.
fn fit(files: &mut Tree, there: &Import<'_>, tool: Tool, folder: &Path, store: &Store) -> Result<Vec<String>> {
    let (layout, mut warnings) = (Layout::of(tool), Vec::new());
    for (name, theirs) in &there.agent_files {
        let ours = format!("{}/agents/{name}.{}", layout.project, theirs.extension().unwrap_or_default().display());
        let Some(blob) = files.remove(&*ours) else { continue };
        files.insert(theirs.to_string_lossy().parse()?, blob);
        warnings.extend(
            (tool != Tool::Claude).then(|| {
                format!("{} is replaced whole: put back any model or permission that it set", theirs.display())
            }),
        );
    }
    let path = folder.join(layout.hooks_file());
    if let Some(blob) = files.get_mut(&*layout.hooks_file()).filter(|_| tool != Tool::Opencode && path.exists()) {
        let merged = text::read(&path, 1 << 24, None)
            .and_then(|theirs| with_hooks(&theirs, &there.handlers, &store.bytes(blob.hash)?));
        let unfit =
            Problem::bad_input(format!("{} cannot take the hooks", path.display()), "mend it, or move it aside");
        *blob = store.put_bytes(merged.map_err(|error| unfit.because(error))?.as_bytes())?;
    }
    Ok(warnings)
}

/// Whatever else the settings hold stays, the hooks that a harness cannot hold included.
fn with_hooks(theirs: &str, replaced: &[Value], ours: &[u8]) -> Result<String> {
    let (mut settings, ours): (Map<String, Value>, Value) =
        (serde_json::from_str(theirs)?, serde_json::from_slice(ours)?);
    let events =
        settings.entry("hooks").or_insert(Map::new().into()).as_object_mut().context("its `hooks` is not an object")?;
    for (_, groups) in
        events.iter_mut().filter(|(event, _)| serde_json::from_value::<Event>(event.as_str().into()).is_ok())
    {
        groups.as_array_mut().context("an event has no list")?.retain_mut(|group| {
            let Some(Value::Array(handlers)) = group.get_mut("hooks") else { return true };
            handlers.retain(|handler| !replaced.contains(handler));
            !handlers.is_empty()
        });
    }
    for (event, groups) in ours["hooks"].as_object().into_iter().flatten() {
        let known =
            events.entry(event).or_insert(Value::Array(Vec::new())).as_array_mut().context("an event has no list")?;
        known.extend(groups.as_array().into_iter().flatten().cloned());
    }
    Ok(format!("{:#}\n", Value::Object(settings)))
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
        // CLAUDE.md is often a link to AGENTS.md, and should stay one.
        let real =
            file.canonicalize().ok().filter(|real| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder)));
        due.push((real.unwrap_or(file), *blob));
    }
    let refusal = Problem::bad_input(
        format!(
            "{} has other content in {}, so nothing was written",
            folder.display(),
            text::count(lost.len(), "file")
        ),
        "--force replaces it; or write to another folder, and compare",
    );
    exchange.warnings.extend(
        lost.iter()
            .filter(|_| !manner.force)
            .map(|path| format!("{path} has other content, which only --force replaces")),
    );
    ensure!(manner.force || manner.dry_run || lost.is_empty(), refusal.because(text::headline(&lost.join(", "), 600)));
    for (file, blob) in due.into_iter().filter(|_| !manner.dry_run) {
        write_file(&file, blob, store)?;
    }
    Ok(exchange)
}
