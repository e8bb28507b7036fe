//! Tasks as rows: of JSONL, JSON or YAML here, and of a table by way of `grid.rs`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

use super::columns::{Columns, Reading};
use super::fields::{Fields, take_list, take_name};
use super::inputs::{Source, Wanted};
use super::intake::Reader;
use super::{Draft, delimited, grid};
use crate::config::{Limits, yaml};
use crate::json::words;
use crate::store::TreePath;
use crate::text;

pub(crate) fn lines<R: Read>(stream: R, limits: &Limits) -> impl Iterator<Item = Result<String>> + use<R> {
    // JSON spends at most six bytes on one, and the other fields need room too.
    text::lines(stream, limits.prompt_bytes.saturating_mul(8), "8 times limits.prompt_bytes")
}

/// Makes drafts of one file's rows. The files that they name lie beside `path`.
pub(super) struct Rows<'a, 'r> {
    pub reader: &'a mut Reader<'r>,
    pub columns: Columns<'r>,
    path: &'a Path,
    /// That of the latest row, which the next one most likely shares.
    reading: Option<Reading>,
    unknown: BTreeSet<String>,
    /// The fields that `--column` has found a column for.
    found: BTreeSet<&'static str>,
}

/// By its extension. Anything else is taken for JSONL.
pub(super) fn read_file(path: &Path, reader: &mut Reader<'_>) -> Result<()> {
    let most = reader.settings.limits.table_bytes;
    let whole = || text::read(path, most, Some("limits.table_bytes"));
    let mut rows = Rows::new(path, reader)?;
    match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
        "csv" => delimited::read(&whole()?, b',', &mut rows)?,
        "tsv" | "tab" => delimited::read(&whole()?, b'\t', &mut rows)?,
        "xlsx" | "xlsm" => grid::read_workbook(path, &mut rows)?,
        "xls" | "ods" | "numbers" | "parquet" => bail!("hone does not read that format; save it as xlsx or CSV"),
        "yaml" | "yml" => rows.add_list(yaml::parse(&whole()?)?)?,
        "json" => {
            let values = serde_json::Deserializer::from_str(&whole()?)
                .into_iter()
                .collect::<Result<Vec<Value>, _>>()
                .context("it is not JSON")?;
            // JSONL is often saved under this name.
            rows.add_list(<[Value; 1]>::try_from(values).map_or_else(Value::Array, |[one]| one))?;
        }
        _ => rows.add_lines(File::open(path)?, 1)?,
    }
    rows.finish()
}

pub(super) fn read_lines(stream: impl Read, path: &Path, first_line: i64, reader: &mut Reader<'_>) -> Result<()> {
    let mut rows = Rows::new(path, reader)?;
    rows.add_lines(stream, first_line).and_then(|()| rows.finish())
}

impl<'a, 'r> Rows<'a, 'r> {
    fn new(path: &'a Path, reader: &'a mut Reader<'r>) -> Result<Self> {
        Ok(Self {
            columns: Columns::new(reader.options)?,
            reader,
            path,
            reading: None,
            unknown: BTreeSet::new(),
            found: BTreeSet::new(),
        })
    }

    fn add_lines(&mut self, stream: impl Read, first_line: i64) -> Result<()> {
        for (line, number) in lines(stream, &self.reader.settings.limits).zip(first_line..) {
            let origin = format!("line {number}");
            let line = line.context(origin.clone())?;
            if !line.is_empty() {
                let object = serde_json::from_str(&line).map_err(|error| {
                    let message = error.to_string().replace(" at line 1 column ", " at column ");
                    anyhow!("{origin}: it is not one JSON object on one line: {}", text::headline(&message, 200))
                })?;
                self.add_object(object, number, origin)?;
            }
        }
        Ok(())
    }

    /// A list of tasks, an object that holds one such list, or a single task. A task can be just its prompt.
    fn add_list(&mut self, document: Value) -> Result<()> {
        let items = match document {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            Value::Object(fields)
                if self.columns.likeness(&Vec::from_iter(fields.keys().cloned())) > 0
                    && !fields.values().any(is_table) =>
            {
                vec![fields.into()]
            }
            Value::Object(fields) => {
                let (lists, rest): (Vec<_>, Vec<_>) = fields.into_iter().partition(|(_, value)| value.is_array());
                let names = |fields: &[(String, Value)]| {
                    text::headline(&Vec::from_iter(fields.iter().map(|(name, _)| &**name)).join(", "), 200)
                };
                ensure!(
                    lists.len() == 1,
                    "it must be a list of tasks, or hold one such list; its keys are: {}",
                    names(&[lists, rest].concat())
                );
                self.reader.intake.notices.extend(
                    (!rest.is_empty())
                        .then(|| format!("beside its list of tasks, these keys are passed over: {}", names(&rest))),
                );
                lists
                    .into_iter()
                    .flat_map(|(_, list)| if let Value::Array(items) = list { items } else { Vec::new() })
                    .collect()
            }
            _ => bail!("it must be a list of tasks"),
        };
        for (item, number) in items.into_iter().zip(1..) {
            let object = match item {
                Value::Object(object) => object,
                Value::String(_) => Map::from_iter([("prompt".into(), item)]),
                _ => bail!("item {number} is neither an object nor a text"),
            };
            self.add_object(object, number, format!("item {number}"))?;
        }
        Ok(())
    }

    fn add_object(&mut self, object: Map<String, Value>, place: i64, origin: String) -> Result<()> {
        let reading = match self.reading.take().filter(|known| known.headings.iter().eq(object.keys())) {
            Some(known) => known,
            None => self.read_headings(object.keys().cloned().collect()).context(origin.clone())?,
        };
        self.add(&reading, object.into_values().collect(), place, origin)?;
        self.reading = Some(reading);
        Ok(())
    }

    pub(super) fn read_headings(&mut self, headings: Vec<String>) -> Result<Reading> {
        let reading = self.columns.read(headings)?;
        self.unknown.extend(reading.unknown().take(100_usize.saturating_sub(self.unknown.len())).cloned());
        self.found.extend((0..reading.headings.len()).filter_map(|column| reading.field(column)));
        Ok(reading)
    }

    pub(super) fn leave_unlisted(&mut self, is_unnamed: impl Fn(&str) -> bool) {
        self.unknown.retain(|heading| !is_unnamed(heading));
    }

    /// There is a cell for each heading.
    pub(super) fn add(&mut self, reading: &Reading, cells: Vec<Value>, place: i64, origin: String) -> Result<()> {
        let row = self
            .reader
            .options
            .keep_rows
            .then(|| Box::new(reading.headings.iter().cloned().zip(cells.clone()).collect()));
        let add = || {
            let mut fields = self.columns.fields(reading, cells);
            let prompt = fields.shift_remove("prompt").unwrap_or_default();
            ensure!(!prompt.is_array() && !prompt.is_object(), "its prompt must be text");
            let (id, domain) = (take_name(&mut fields, "id")?, take_name(&mut fields, "domain")?);
            let visible = take_list(&mut fields, "files")?
                .iter()
                .map(|name| self.beside(name))
                .collect::<Result<_>>()
                .context("`files`")?;
            let wanted = Wanted { visible, revision: take_name(&mut fields, "revision")?, ..Wanted::default() };
            let draft = Draft {
                domain: domain.unwrap_or_else(|| "default".into()),
                unnamed: id.is_none(),
                id: id.unwrap_or_else(|| format!("task-{}", self.reader.next_place())),
                place,
                origin: origin.clone(),
                prompt: words(&prompt),
                fields: Fields::split(fields)?,
                row,
                ..Draft::default()
            };
            self.reader.add(draft, wanted)
        };
        add().context(origin)
    }

    /// A file keeps the path that it is written with, and a folder gives its contents.
    fn beside(&self, name: &str) -> Result<Source> {
        let name: TreePath = name.parse()?;
        let path = self.path.with_file_name(&*name);
        let real = path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
        ensure!(real == path, "{name} is or passes through a link, and links are not followed");
        ensure!(real != self.path, "{name} is the stream itself, which may hold answers");
        let is_key = path.is_dir() && self.reader.settings.answer_keys.covers_anywhere(&format!("{name}/file"));
        ensure!(!is_key, "{name} is an answer key (answer_keys)");
        Ok(if path.is_dir() { Source::Contents(path) } else { Source::Named(name.to_string(), path) })
    }

    fn finish(self) -> Result<()> {
        let mut given = self.reader.options.columns.iter().filter(|(_, heading)| !heading.is_empty());
        if let Some((_, heading)) =
            given.find(|(field, _)| !self.found.is_empty() && !self.found.contains(field.as_str()))
        {
            bail!(
                "it has no column `{heading}`; those that were not recognised are: {}",
                Vec::from_iter(self.unknown).join(", ")
            );
        }
        let unknown =
            Vec::from_iter(self.unknown.iter().map(|heading| format!("`{}`", text::headline(heading, 60)))).join(", ");
        let notice = format!(
            "these columns are not recognised, and are kept from the agent: {unknown}. --prompt can show one, and --column FIELD=NAME says what one is"
        );
        self.reader.intake.notices.extend((!unknown.is_empty()).then_some(notice));
        Ok(())
    }
}

fn is_table(value: &Value) -> bool {
    value.as_array().is_some_and(|items| {
        items.iter().any(|item| item.get("prompt").or(item.get("input")).or(item.get("question")).is_some())
    })
}
