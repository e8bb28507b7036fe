//! Tasks as folders: `DOMAIN/TASK/` with `task.md`, and perhaps `task.yaml`, `files/` and `key/`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use walkdir::WalkDir;

use super::fields::Fields;
use super::{Draft, Files, Intake, is_litter, list};
use crate::config::{Settings, Timeout, yaml};
use crate::text;

const PARTS: [&str; 4] = ["task.md", "task.yaml", "files", "key"];

/// Read only so that a mistake in `task.yaml` is reported with its line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the values are taken from the untyped form")]
struct Keys {
    outputs: Option<IgnoredAny>,
    check: Option<String>,
    timeout: Option<Timeout>,
    answer: Option<IgnoredAny>,
    grader: Option<IgnoredAny>,
    rubric: Option<IgnoredAny>,
    relevant: Option<IgnoredAny>,
    gold: Option<IgnoredAny>,
}

pub(super) fn read(root: &Path, settings: &Settings, intake: &mut Intake) -> Result<()> {
    let natural = |a: &Path, b: &Path| natord::compare(&a.to_string_lossy(), &b.to_string_lossy());
    let mut walk = WalkDir::new(root).follow_links(true).sort_by(move |a, b| natural(a.path(), b.path())).into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry?;
        let path = entry.path();
        let passed_over = entry.depth() > 0 && (is_litter(path) || name_of(path).starts_with('.'));
        if !entry.file_type().is_dir() {
            if !passed_over && !name_of(path).to_lowercase().starts_with("readme") {
                intake.notices.push(format!("{}: passed over, since its folder has no task.md", path.display()));
            }
        } else if passed_over {
            walk.skip_current_dir();
        } else if path.join("task.md").symlink_metadata().is_ok() {
            walk.skip_current_dir();
            read_task(path, settings, intake).with_context(|| path.display().to_string())?;
        }
    }
    Ok(())
}

fn read_task(folder: &Path, settings: &Settings, intake: &mut Intake) -> Result<()> {
    for child in folder.read_dir()? {
        let child = child?.path();
        let name = name_of(&child);
        ensure!(name != "task.yml", "rename task.yml to task.yaml");
        if !PARTS.contains(&&*name) && !name.starts_with('.') && !is_litter(&child) {
            intake.notices.push(format!("{}: not given to the agent, whose inputs belong in files/", child.display()));
        }
    }
    let read_text = |name: &str| {
        ensure!(!folder.join(name).is_symlink(), "{name} is a link, and links are not followed");
        let limit = settings.limits.prompt_bytes;
        let size = folder.join(name).metadata()?.len();
        ensure!(size <= limit, "{name} has more than {limit} bytes (limits.prompt_bytes)");
        text::read(&folder.join(name), limit).context(name.to_owned())
    };
    let present = |name: &str| folder.join(name).symlink_metadata().is_ok();
    let files = |name: &'static str| {
        if present(name) { list(&folder.join(name), settings).context(name) } else { Ok(Files::new()) }
    };
    let source = if present("task.yaml") { read_text("task.yaml")? } else { String::new() };
    // A path such as `.` has no name of its own.
    let named = if folder.ends_with("..") { folder.canonicalize()? } else { std::path::absolute(folder)? };
    let draft = Draft {
        domain: name_of(
            named.parent().filter(|parent| !parent.ends_with("..")).unwrap_or(&folder.join("..").canonicalize()?),
        ),
        id: name_of(&named),
        unnamed: false,
        place: intake.drafts.len() as i64 + 1,
        origin: folder.display().to_string(),
        prompt: read_text("task.md")?.trim().into(),
        fields: fields(&source).context("task.yaml")?,
        files: files("files")?,
        hidden_files: files("key")?.into_iter().map(|(name, path)| (name.under("key"), path)).collect(),
    };
    intake.add(draft, settings)
}

fn fields(source: &str) -> Result<Fields> {
    yaml::parse::<Option<Keys>>(source)?;
    Fields::split(yaml::parse::<Option<Map<String, Value>>>(source)?.unwrap_or_default())
}

fn name_of(path: &Path) -> String {
    path.file_name().map_or_else(|| "default".into(), |name| name.to_string_lossy().into_owned())
}
