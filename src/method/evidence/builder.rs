//! Gathers the files of a session's evidence, and the sections that its prompt may show.
//!
//! The `add_` methods put files in the evidence folder and give them sections. The `show_` methods only give sections.

use std::path::Path;

use super::section::{PromptSection, SectionKind};
use crate::error::Result;
use crate::method::context::JobContext;
use crate::method::outcome::Deliverable;
use crate::screen::secrets::{self, Secrets};
use crate::store::{Blob, Store, Tree, TreePath};
use crate::text;

/// A session finds its evidence here, inside its work folder.
pub(crate) const EVIDENCE_FOLDER: &str = "evidence";
/// The prompt shows this many files of one folder. A folder with more also gets a listing.
const MAX_FILES_SHOWN: usize = 12;
const MAX_FILES_LISTED: usize = 100;

pub(crate) struct Evidence<'a> {
    pub store: &'a Store,
    pub(super) secrets: &'a Secrets,
    /// The task names these files and folders as its outputs.
    task_outputs: &'a [TreePath],
    /// These are the contents of the evidence folder.
    pub files: Tree,
    /// The sections are in reading order.
    pub(super) sections: Vec<PromptSection>,
}

impl<'a> Evidence<'a> {
    /// Starts the evidence with the task's prompt alone.
    pub(crate) fn of_prompt(context: &'a JobContext<'_>, store: &'a Store) -> Result<Self> {
        let mut evidence = Self {
            store,
            secrets: &context.secrets,
            task_outputs: &context.job.task.outputs,
            files: Tree::default(),
            sections: Vec::new(),
        };
        evidence.add_text(SectionKind::Task, "", "task.md", &context.job.task.prompt)?;
        Ok(evidence)
    }

    /// Starts the evidence with the task's prompt and its input files.
    pub(crate) fn of_task(context: &'a JobContext<'_>, store: &'a Store) -> Result<Self> {
        let mut evidence = Self::of_prompt(context, store)?;
        let mut inputs = context.task_files.clone();
        for (path, blob) in inputs.iter_mut() {
            if secrets::is_env_file(path) {
                *blob = store.put_bytes(b"[withheld: a file of this name holds secrets]")?;
            }
        }
        evidence.add_folder(SectionKind::Input, "", "files", &inputs)?;
        Ok(evidence)
    }

    /// Adds a deliverable's message and files under `folder/label`.
    pub(crate) fn add_deliverable(&mut self, folder: &str, label: &str, deliverable: Deliverable) -> Result<()> {
        let message = deliverable.message(self.store)?;
        self.add_text(SectionKind::Answer, label, &format!("{folder}/{label}/answer.md"), &message)?;
        let files = deliverable.files_and_removals(self.store)?;
        self.add_folder(SectionKind::Output, label, &format!("{folder}/{label}/output"), &files)
    }

    /// Adds a text as a file, with its secrets masked.
    pub(crate) fn add_text(&mut self, kind: SectionKind, label: &str, path: &str, text: &str) -> Result<()> {
        let path: TreePath = path.parse()?;
        let blob = self.store.put_bytes(self.secrets.mask(text).as_bytes())?;
        self.show_file(kind, label, EVIDENCE_FOLDER, &path, blob);
        self.files.insert(path, blob);
        Ok(())
    }

    /// Makes the prompt show `text` in place of the file that was added last.
    pub(super) fn shorten_last_section(&mut self, text: &str) -> Result<()> {
        if let Some(section) = self.sections.last_mut() {
            section.shortened = Some(self.store.put_bytes(self.secrets.mask(text).as_bytes())?);
        }
        Ok(())
    }

    pub(crate) fn add_folder(&mut self, kind: SectionKind, label: &str, folder: &str, tree: &Tree) -> Result<()> {
        // Each link becomes a text that says where it leads, so that the session has no link that it could follow.
        let mut tree = tree.clone();
        for blob in tree.values_mut().filter(|blob| blob.link) {
            *blob = self.store.put_bytes(self.store.text(*blob)?.as_bytes())?;
        }
        self.files.insert_under(folder, &tree);
        self.show_folder(kind, label, &format!("{EVIDENCE_FOLDER}/{folder}"), &tree, MAX_FILES_SHOWN)
    }

    /// Shows the first `max_files` of a folder. An output that the task names is shown even beyond that number.
    pub(super) fn show_folder(
        &mut self,
        kind: SectionKind,
        label: &str,
        folder: &str,
        tree: &Tree,
        max_files: usize,
    ) -> Result<()> {
        let named_outputs = if kind == SectionKind::Output { self.task_outputs } else { &[] };
        let files = in_showing_order(tree, named_outputs);
        if files.len() > MAX_FILES_SHOWN {
            let listing = self.store.put_bytes(list_files(&files).as_bytes())?;
            self.show_file(SectionKind::Listing, label, folder, "", listing);
        }
        let named_count = files.iter().filter(|(path, _)| named_outputs.contains(path)).count();
        for (path, blob) in files.into_iter().take(max_files.max(named_count)) {
            self.show_file(kind, label, folder, path, *blob);
        }
        Ok(())
    }

    pub(super) fn show_file(&mut self, kind: SectionKind, label: &str, folder: &str, name: &str, blob: Blob) {
        self.sections.push(PromptSection {
            kind,
            label: label.into(),
            path: format!("{folder}/{name}"),
            name: name.into(),
            text: String::new(),
            blob,
            shortened: None,
        });
    }
}

/// What the task asks for comes first. A hidden folder such as `.git` comes last, or it would fill the room before any
/// source file.
fn in_showing_order<'t>(tree: &'t Tree, named_outputs: &[TreePath]) -> Vec<(&'t TreePath, &'t Blob)> {
    let mut files = Vec::from_iter(tree.iter());
    files.sort_by_key(|&(path, _)| {
        let is_named = named_outputs.contains(path);
        let is_in_named_folder = named_outputs.iter().any(|output| Path::new(&**path).starts_with(&**output));
        let is_hidden = path.split('/').any(|name| name.starts_with('.'));
        (!is_named, !is_in_named_folder, is_hidden)
    });
    files
}

fn list_files(files: &[(&TreePath, &Blob)]) -> String {
    let mut listing = format!("{}:\n", text::count(files.len(), "file"));
    for (path, blob) in files.iter().take(MAX_FILES_LISTED) {
        listing += &format!("{path} ({} bytes)\n", blob.size);
    }
    listing
}
