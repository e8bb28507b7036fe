//! What a rollout hands to the user.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::store::{Blob, Hash, Store, Stored, Tree, TreePath};

/// A rollout's final message, and the files that it created or changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Deliverable {
    pub message: Blob,
    pub files: Stored<Tree>,
    /// This text lists the paths of the inputs that were removed, one to a line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed: Option<Blob>,
}

impl Deliverable {
    /// Two deliverables have one identity if they removed the same inputs, and have the same files or, with no files,
    /// the same message.
    pub(crate) fn identity(self) -> Result<Hash> {
        let content = if self.has_files()? { self.files.hash } else { self.message.hash };
        match self.removed {
            Some(removed) => Hash::of_value(&(content, removed.hash)),
            None => Ok(content),
        }
    }

    pub(crate) fn has_files(self) -> Result<bool> {
        Ok(self.files.hash != Hash::of_value(&Tree::default())?)
    }

    pub(crate) fn message(self, store: &Store) -> Result<String> {
        Ok(String::from_utf8(store.bytes(self.message.hash)?)?)
    }

    /// Lists the paths of the inputs that were removed.
    pub(crate) fn removed(self, store: &Store) -> Result<Vec<String>> {
        let Some(list) = self.removed else { return Ok(Vec::new()) };
        let list = String::from_utf8(store.bytes(list.hash)?)?;
        Ok(list.lines().map(String::from).collect())
    }

    /// Returns the whole deliverable as files. The message gets a name that no other file has.
    pub(crate) fn as_folder(self, store: &Store) -> Result<Tree> {
        let mut files = self.files_and_removals(store)?;
        if let Some(path) = first_free_name(&files, message_names()) {
            files.insert(path, self.message);
        }
        Ok(files)
    }

    /// Returns the name that the message has in `as_folder`.
    pub(crate) fn message_path(self, store: &Store) -> Result<String> {
        let path = first_free_name(&self.files_and_removals(store)?, message_names());
        Ok(path.map(|path| path.to_string()).unwrap_or_default())
    }

    /// Returns the files, with one more that lists the removed inputs if there are any.
    pub(crate) fn files_and_removals(self, store: &Store) -> Result<Tree> {
        let mut files = store.get(self.files)?;
        if let Some(removed) = self.removed
            && let Some(path) = first_free_name(&files, numbered_names("removed-inputs", "txt"))
        {
            files.insert(path, removed);
        }
        Ok(files)
    }
}

/// Yields `stem.extension`, `stem-2.extension`, `stem-3.extension` and so on without end.
fn numbered_names(stem: &str, extension: &str) -> impl Iterator<Item = String> {
    (1..).map(move |number| match number {
        1 => format!("{stem}.{extension}"),
        _ => format!("{stem}-{number}.{extension}"),
    })
}

fn message_names() -> impl Iterator<Item = String> {
    ["answer.md".to_owned()].into_iter().chain(numbered_names("final-message", "md"))
}

fn first_free_name(files: &Tree, names: impl Iterator<Item = String>) -> Option<TreePath> {
    let mut paths = names.flat_map(|name| name.parse::<TreePath>());
    paths.find(|path| !files.contains_key(path) && files.conflicting_file(path).is_none())
}
