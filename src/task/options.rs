//! How the user wants a source of tasks read, and which of its tasks they want.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use globset::{GlobBuilder, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use super::Draft;
use crate::text;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// From a field to the column that holds it.
    pub columns: BTreeMap<String, String>,
    /// With `{{COLUMN}}` for each cell that goes into it.
    pub prompt: Option<String>,
    pub sheet: Option<String>,
    /// Inputs that every task gets.
    pub files: Vec<PathBuf>,
    pub revision: Option<String>,
    pub without_image: bool,
    pub only: Vec<String>,
    pub domains: Vec<String>,
    pub split: Option<Part>,
    pub test_share: Option<f64>,
    pub split_seed: u32,
    pub shuffle: Option<u32>,
    pub limit: Option<usize>,
    /// Whether the rows are to be handed back.
    #[serde(skip)]
    pub keep_rows: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Part {
    Train,
    Test,
}

impl Options {
    /// With its paths starting at `root`.
    pub(crate) fn under(&self, root: &Path) -> Self {
        Self { files: self.files.iter().map(|path| root.join(path)).collect(), ..self.clone() }
    }

    pub(crate) fn chooses(&self) -> bool {
        !self.only.is_empty()
            || !self.domains.is_empty()
            || self.split.is_some()
            || self.shuffle.is_some()
            || self.limit.is_some()
    }

    pub(super) fn names_the_prompt(&self) -> bool {
        self.prompt.is_some() || self.columns.contains_key("prompt")
    }

    pub(super) fn reads_columns(&self) -> bool {
        !self.columns.is_empty() || self.prompt.is_some() || self.sheet.is_some()
    }

    /// The split comes first, so that no other choice can move a task across it.
    pub(super) fn choose(&self, drafts: &mut Vec<Draft>) -> Result<()> {
        for wanted in &self.domains {
            let known = BTreeSet::from_iter(drafts.iter().map(|draft| draft.domain.as_str()));
            let listed = text::headline(&Vec::from_iter(known.iter().copied()).join(", "), 300);
            ensure!(
                known.iter().any(|domain| is_called(domain, wanted)),
                "--domain {wanted} is none of its domains, which are: {listed}"
            );
        }
        let mut patterns = GlobSetBuilder::new();
        for pattern in &self.only {
            let glob = GlobBuilder::new(pattern).case_insensitive(true).build()?;
            let one = glob.compile_matcher();
            ensure!(
                drafts.iter().any(|draft| draft.names().iter().any(|name| one.is_match(name))),
                "--only {pattern} matches no task's id"
            );
            patterns.add(glob);
        }
        if let Some(part) = self.split {
            let share = self.test_share.unwrap_or(0.3);
            ensure!((0.0..=1.0).contains(&share), "--test-share must be from 0 to 1");
            let mut lots = BTreeMap::<String, Vec<u64>>::new();
            drafts.iter().for_each(|draft| {
                lots.entry(draft.domain.clone()).or_default().push(draft.lot("split", self.split_seed))
            });
            for lots in lots.values_mut() {
                lots.sort_unstable();
                lots.truncate((lots.len() as f64 * share).round() as usize);
            }
            drafts.retain(|draft| {
                lots[&draft.domain].binary_search(&draft.lot("split", self.split_seed)).is_ok() == (part == Part::Test)
            });
        }
        let patterns = patterns.build()?;
        drafts.retain(|draft| {
            self.domains.is_empty() || self.domains.iter().any(|wanted| is_called(&draft.domain, wanted))
        });
        drafts.retain(|draft| patterns.is_empty() || draft.names().iter().any(|name| patterns.is_match(name)));
        if let Some(seed) = self.shuffle {
            drafts.sort_by_cached_key(|draft| draft.lot("order", seed));
        }
        drafts.truncate(self.limit.unwrap_or(usize::MAX));
        ensure!(!drafts.is_empty(), "the options leave none of its tasks");
        Ok(())
    }
}

fn is_called(name: &str, wanted: &str) -> bool {
    name.to_lowercase() == wanted.to_lowercase() || text::slug(name) == wanted
}

impl Draft {
    fn names(&self) -> [String; 3] {
        [
            self.id.clone(),
            format!("{}/{}", self.domain, self.id),
            format!("{}/{}", text::slug(&self.domain), text::slug(&self.id)),
        ]
    }

    /// By its name alone, so that it does not depend on the order of the source.
    fn lot(&self, purpose: &str, seed: u32) -> u64 {
        let hash = blake3::hash(format!("{purpose}\0{seed}\0{}\0{}", self.domain, self.id).as_bytes());
        hash.as_bytes().iter().take(8).fold(0, |lot, &byte| lot << 8 | u64::from(byte))
    }
}
