//! The JSONL file of written questions, and the journal beside it, which lists the documents that have been tried.
//!
//! Invariant: both files are only ever appended to, so a user's edits stay, and no document is paid for twice.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Context, Problem, Result, ensure};
use crate::store::Hash;
use crate::text;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DocumentIdentity {
    /// This is the hash of the document's name and text.
    pub content: Hash,
    /// The document had this id in this version of its corpus. While that is current, it need not be read to be known.
    pub version: String,
    pub id: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct QuestionAttempt {
    #[serde(flatten)]
    pub document: DocumentIdentity,
    /// This says why the model's reply gave no task. It is `None` if it gave one, or if the model was not asked.
    pub refused: Option<String>,
    pub gave_task: bool,
}

pub(super) struct QuestionFile {
    tasks: File,
    journal: File,
    /// These are the prompts of the tasks in the file, in lower case.
    pub prompts: HashSet<String>,
    pub task_count: usize,
    pub attempts: Vec<QuestionAttempt>,
}

impl QuestionFile {
    /// Keeps any other command out of the file until it is dropped.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let unusable = |why: &str| Problem::bad_input(format!("{} {why}", path.display()), "name another --out");
        ensure!(path.extension().is_some_and(|extension| extension == "jsonl"), unusable("does not end in .jsonl"));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let journal_path = path.with_file_name(format!(".{name}.tried"));
        let is_new = fs::metadata(path).map_or(true, |metadata| metadata.len() == 0);
        let lacks_journal = format!("has tasks, but no .{name}.tried beside it to say which documents they are from");
        ensure!(is_new || journal_path.exists(), unusable(&lacks_journal));
        if !path.exists() {
            // The user has deleted the tasks, to begin again.
            let _ = fs::remove_file(&journal_path);
        }

        let open = |path: &Path| {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::options().create(true).append(true).open(path)
        };
        let mut journal = open(&journal_path).map_err(|error| unusable("cannot be written").because(error))?;
        ensure!(journal.try_lock().is_ok(), unusable("is being written by another command"));
        let mut tasks = open(path).map_err(|error| unusable("cannot be written").because(error))?;

        let mut prompts = HashSet::new();
        let mut task_count = 0;
        for (line, number) in read_whole_lines(path, &mut tasks)?.lines().zip(1..) {
            if !line.trim().is_empty() {
                let mend =
                    Problem::bad_input(format!("line {number} of {} is not JSON", path.display()), "mend or remove it");
                let task: Value = serde_json::from_str(line).map_err(|error| mend.because(error))?;
                prompts.extend(task["prompt"].as_str().map(text::folded));
                task_count += 1;
            }
        }
        // A line that a crash cut short is passed over, and its document is tried again.
        let journal_text = read_whole_lines(&journal_path, &mut journal)?;
        let attempts = journal_text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Ok(Self { tasks, journal, prompts, task_count, attempts })
    }

    pub(super) fn add_task(&mut self, task: &Value) -> Result<()> {
        self.prompts.extend(task["prompt"].as_str().map(text::folded));
        self.task_count += 1;
        append_line(&mut self.tasks, task)
    }

    pub(super) fn add_attempt(&mut self, attempt: QuestionAttempt) -> Result<()> {
        append_line(&mut self.journal, &attempt)?;
        self.attempts.push(attempt);
        Ok(())
    }
}

/// Ends the file's last line if an editor has left it open, so that the next one does not join it.
fn read_whole_lines(path: &Path, file: &mut File) -> Result<String> {
    let bytes = fs::read(path)?;
    let hint = "save it as UTF-8";
    let text =
        String::from_utf8(bytes).map_err(|_| Problem::bad_input(format!("{} is not UTF-8", path.display()), hint))?;
    if !text.is_empty() && !text.ends_with('\n') {
        file.write_all(b"\n")?;
    }
    Ok(text.trim_start_matches('\u{FEFF}').into())
}

fn append_line(file: &mut File, value: &impl Serialize) -> Result<()> {
    file.write_all(format!("{}\n", serde_json::to_string(value)?).as_bytes())?;
    file.sync_data().context("the questions cannot be written")
}
