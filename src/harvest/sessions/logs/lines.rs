//! Reads a log of JSON lines, plain or compressed with zstd, one line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use crate::error::{Context, Result};
use crate::text;

/// A longer line is passed over without being held in memory, and counts as damaged.
const MAX_LINE_BYTES: u64 = 64 << 20;

pub(super) struct LogLines {
    reader: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    has_ended: bool,
    /// This counts the lines so far that were not JSON objects with a `type`.
    pub damaged: usize,
    /// This is true if the log ends in the middle of a JSON value, as it does while the tool is writing.
    is_half_written: bool,
}

#[derive(Deserialize)]
struct LineHead {
    r#type: String,
}

impl LogLines {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let is_compressed = path.extension().is_some_and(|extension| extension == "zst");
        let bytes: Box<dyn Read> = if is_compressed { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) };
        let decoded: Box<dyn Read> = Box::new(text::decoding_reader(bytes));
        let reader = BufReader::new(decoded);
        Ok(Self { reader, line: Vec::new(), has_ended: false, damaged: 0, is_half_written: false })
    }

    /// Moves to the next sound line, and returns its `type`. Most lines are of no use, so no more of it is parsed.
    pub(super) fn next_type(&mut self) -> Result<Option<String>> {
        while self.read_line()? {
            if self.line.trim_ascii().is_empty() {
                continue;
            }
            match serde_json::from_slice::<LineHead>(&self.line) {
                Ok(head) => return Ok(Some(head.r#type)),
                Err(error) => {
                    self.damaged += 1;
                    self.is_half_written = error.is_eof() && self.has_ended;
                }
            }
        }
        Ok(None)
    }

    /// Parses the whole of the current line.
    pub(super) fn value(&mut self) -> Option<Value> {
        let value = serde_json::from_slice(&self.line).ok();
        self.damaged += usize::from(value.is_none());
        value
    }

    /// Tells whether some line was damaged in a way that a write in progress does not explain.
    pub(super) fn has_foreign_lines(&self) -> bool {
        self.damaged > usize::from(self.is_half_written)
    }

    fn read_line(&mut self) -> Result<bool> {
        self.line.clear();
        if self.has_ended {
            return Ok(false);
        }
        match self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line) {
            Ok(_) if self.line.ends_with(b"\n") => {}
            Ok(length) if length as u64 == MAX_LINE_BYTES => {
                self.reader.skip_until(b'\n')?;
            }
            Ok(_) => self.has_ended = true,
            // A compressed file was cut short. What came before the cut is still good.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.has_ended = true;
                self.damaged += usize::from(self.line.is_empty());
            }
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }
}

/// Lists the logs in a folder, down to `depth`, in the order of their paths. A folder that does not exist has none.
pub(super) fn log_files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if !folder.is_dir() {
        return Ok(files);
    }
    for entry in WalkDir::new(folder).max_depth(depth).sort_by_file_name() {
        let path = entry.with_context(|| format!("{} cannot be listed", folder.display()))?.into_path();
        if log_name(&path).is_some() && path.is_file() {
            files.push(path);
        }
    }
    Ok(files)
}

/// Returns the name of a log without its extensions, or `None` if the file is not named as a log is.
pub(super) fn log_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str().filter(|name| !name.starts_with('.'))?;
    name.strip_suffix(".zst").unwrap_or(name).strip_suffix(".jsonl")
}

pub(super) fn time_of(line: &Value) -> Result<SystemTime> {
    let time = line["timestamp"].as_str().and_then(|time| humantime::parse_rfc3339(time).ok());
    time.context("one of its lines has no `timestamp` in UTC")
}

/// Joins the texts of a message's content, which is a text or a list of blocks.
pub(super) fn text_of_content(content: &Value) -> String {
    let blocks = text::json::one_or_many(content).iter();
    let texts: Vec<&str> = blocks.filter_map(|block| block.as_str().or(block["text"].as_str())).collect();
    texts.join("\n")
}

/// Adds up those of the named counts that an object has.
pub(super) fn sum_of(counts: &Value, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| counts[name].as_u64()).fold(0, u64::saturating_add)
}
