//! One file of the evidence as a prompt shows it. Templates know the sections as `exhibits`.

use serde::Serialize;

use crate::document::DocumentFormat;
use crate::store::Blob;

/// The kinds are declared from most to least important, which decides what is kept when not all sections fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SectionKind {
    Task,
    Contrast,
    Diff,
    Answer,
    Harness,
    Trajectory,
    Output,
    Notes,
    Library,
    Listing,
    Input,
}

#[derive(Serialize)]
pub(crate) struct PromptSection {
    pub kind: SectionKind,
    /// The label names the rollout, candidate, entry or letter that the file belongs to.
    pub label: String,
    /// This is the file's path in the session's work folder.
    pub path: String,
    /// This is the file's path within its own tree.
    pub name: String,
    /// The text is empty until the section is fitted to the prompt.
    pub text: String,
    #[serde(skip)]
    pub blob: Blob,
    /// The prompt shows this in place of the whole file.
    #[serde(skip)]
    pub(super) shortened: Option<Blob>,
}

impl PromptSection {
    pub(super) fn shown_blob(&self) -> Blob {
        self.shortened.unwrap_or(self.blob)
    }

    pub(super) fn is_input_or_output(&self) -> bool {
        matches!(self.kind, SectionKind::Input | SectionKind::Output)
    }

    /// Returns whether the file is shown as the text that a document reader makes of it. A harness's file never is,
    /// since it is edited as it stands.
    pub(super) fn is_document(&self) -> bool {
        self.is_input_or_output() && DocumentFormat::of(&self.name).is_some()
    }
}
