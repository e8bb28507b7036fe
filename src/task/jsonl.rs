//! Tasks as a stream of JSON objects, one to a line.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

use super::fields::{self, Fields, take, take_list, take_name};
use super::{Draft, Files, Intake, list, quota};
use crate::config::{Limits, Settings};
use crate::store::TreePath;
use crate::text;

const OWN_KEYS: [&str; 4] = ["prompt", "id", "domain", "files"];

pub(crate) fn lines<R: Read>(stream: R, limits: &Limits) -> impl Iterator<Item = Result<String>> + use<R> {
    // JSON spends at most six bytes on one, and the other fields need room too.
    text::lines(stream, limits.prompt_bytes.saturating_mul(8), "8 times limits.prompt_bytes")
}

/// The files that rows name lie beside `path`.
pub(super) fn read(
    stream: impl Read,
    path: &Path,
    first_line: i64,
    settings: &Settings,
    intake: &mut Intake,
) -> Result<()> {
    let mut unknown = BTreeSet::new();
    for (line, number) in lines(stream, &settings.limits).zip(first_line..) {
        let origin = format!("line {number}");
        let line = line.context(origin.clone())?;
        if !line.is_empty() {
            let draft = draft(&line, intake.drafts.len() + 1, number, path, settings).context(origin.clone())?;
            unknown.extend(draft.fields.hidden.keys().filter(|key| !fields::HIDDEN.contains(&key.as_str())).cloned());
            intake.add(draft, settings).context(origin)?;
        }
    }
    for key in unknown {
        let known = OWN_KEYS.into_iter().chain(fields::VISIBLE).chain(fields::HIDDEN);
        let nearest = text::nearest(&key, known).unwrap_or_default();
        let key = text::headline(&key, 80);
        intake.notices.push(format!(
            "the field `{key}` is unknown, and is kept from the agent; the nearest known one is `{nearest}`"
        ));
    }
    Ok(())
}

fn draft(line: &str, position: usize, number: i64, stream: &Path, settings: &Settings) -> Result<Draft> {
    let mut row: Map<String, Value> = serde_json::from_str(line).map_err(|error| {
        let message = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow!("it is not one JSON object on one line: {}", text::headline(&message, 200))
    })?;
    let Some(prompt) = take::<String>(&mut row, "prompt")? else {
        let keys: Vec<&str> = row.keys().map(String::as_str).collect();
        bail!("it has no `prompt`; its keys are: {}", text::headline(&keys.join(", "), 200));
    };
    let id = take_name(&mut row, "id")?;
    Ok(Draft {
        domain: take_name(&mut row, "domain")?.unwrap_or_else(|| "default".into()),
        unnamed: id.is_none(),
        id: id.unwrap_or_else(|| format!("task-{position}")),
        place: number,
        origin: format!("line {number}"),
        prompt: text::unix_lines(prompt.trim()),
        files: inputs(&take_list(&mut row, "files")?, stream, settings).context("`files`")?,
        fields: Fields::split(row)?,
        hidden_files: Files::new(),
    })
}

/// A file keeps the path that it is written with, and a folder gives its contents. Both lie beside the stream.
fn inputs(names: &[String], stream: &Path, settings: &Settings) -> Result<Files> {
    let mut files = Files::new();
    for name in names {
        let name: TreePath = name.parse()?;
        let path = stream.with_file_name(&*name);
        let real = path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
        ensure!(real == path, "{name} is or passes through a link, and links are not followed");
        ensure!(real != stream, "{name} is the stream itself, which may hold answers");
        let found = if path.is_dir() {
            ensure!(
                !settings.answer_keys.covers_anywhere(&format!("{name}/file")),
                "{name} is an answer key (answer_keys)"
            );
            list(&path, settings).context(name)?
        } else {
            ensure!(path.is_file(), "{name} is not a plain file");
            Files::from([(name, path)])
        };
        for (name, path) in found {
            ensure!(
                files.insert(name.clone(), path.clone()).is_none_or(|other| other == path),
                "two inputs would both be named {name}"
            );
        }
    }
    for name in files.keys() {
        let folder = name.match_indices('/').map(|(end, _)| &name[..end]).find(|folder| files.contains_key(*folder));
        ensure!(folder.is_none(), "{} would be both a file and a folder", folder.unwrap_or_default());
    }
    let bytes = files.values().map(|path| Ok(path.metadata()?.len())).sum::<Result<u64>>()?;
    quota(settings).admit(files.len(), bytes)?;
    Ok(files)
}
