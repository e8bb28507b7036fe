//! Makes a corpus's next version, and reads only the files that have changed since the last one.
//!
//! The last version stays current until the new one is whole.

use schemars::JsonSchema;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::draft::{self, Embedder, IndexDraft};
use super::graph_update::GraphWork;
use super::keyword_writer::settle_language;
use super::manifest::{CorpusManifest, IndexedFile, MANIFEST_FORMAT};
use super::source::{self, SourceFile};
use super::version::{self, CorpusVersion, DRAFT_FOLDER};
use crate::config::{CorpusLanguage, CorpusSettings, Limits};
use crate::error::{Context, Problem, Result, ensure};
use crate::store::Hash;

const VERSION_ID_CHARS: usize = 16;

pub(crate) struct IndexBuilder<'a> {
    pub corpora: &'a Path,
    pub corpus: &'a str,
    pub source: &'a Path,
    /// These files and folders are not indexed, even if they lie in `source`.
    pub excluded: &'a [PathBuf],
    pub limits: &'a Limits,
    pub embedder: Option<Embedder<'a>>,
    pub settings: &'a CorpusSettings,
    /// The function is given how much of a stage is done, and how much there is in all.
    pub progress: &'a dyn Fn(IndexStage, u64, u64),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IndexStage {
    /// Progress is in bytes.
    Reading,
    /// Vectors are added to the approximate index, and progress counts them.
    Linking,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct IndexReport {
    pub corpus: String,
    pub documents: u64,
    pub passages: u64,
    pub files_read: usize,
    pub files_unchanged: usize,
    pub files_removed: usize,
    /// Words are reduced to their stems by the rules of this language.
    pub language: CorpusLanguage,
    /// This is null unless the corpus is large enough for an approximate index of its vectors.
    pub approximate_index: Option<ApproximateIndexReport>,
    pub skipped_count: u64,
    /// The list says what was skipped and why, for the first thousand skips of each file.
    pub skipped: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ApproximateIndexReport {
    /// On test queries, the index found this share of the 10 passages that an exact scan found.
    pub recall: f64,
    /// An index whose recall is too low is not used.
    pub is_used: bool,
}

impl IndexReport {
    fn add_totals(&mut self, manifest: &CorpusManifest) {
        for file in manifest.files.values() {
            self.documents += file.documents.end - file.documents.start;
            self.passages += file.passages;
            self.skipped_count += file.skipped_count;
            self.skipped.extend_from_slice(&file.skipped);
        }
    }
}

impl IndexBuilder<'_> {
    pub(crate) fn run(mut self) -> Result<IndexReport> {
        let corpus_folder = version::corpus_folder(self.corpora, self.corpus);
        fs::create_dir_all(&corpus_folder).with_context(|| format!("cannot create {}", corpus_folder.display()))?;
        let _lock = self.lock(&corpus_folder)?;

        let embedder_name = self.embedder.as_ref().map(|embedder| embedder.model.clone());
        let previous_folder = self.reusable_version_folder(embedder_name.as_deref());
        let draft_folder = corpus_folder.join(DRAFT_FOLDER);
        let mut manifest = draft::prepare_folder(&draft_folder, previous_folder.as_deref())?;
        manifest.format = MANIFEST_FORMAT;
        manifest.embedder = embedder_name;

        let language = self.settings.language;
        let mut draft = IndexDraft::open(&draft_folder, language, self.embedder.take(), manifest.next_document())?;
        let mut report = self.update(&mut draft, &mut manifest)?;
        ensure!(report.documents > 0, self.no_documents(&report));
        draft.finish()?;
        manifest.language = settle_language(&draft_folder, language)?;
        let version_folder = self.publish(&draft_folder, &manifest)?;

        // The graph goes into a version of its own, so that stopping its build loses no vector that was paid for.
        if let Some(work) = GraphWork::needed_by(&manifest, self.settings.exact_up_to) {
            draft::prepare_folder(&draft_folder, Some(&version_folder))?;
            let on_progress = |done, total| (self.progress)(IndexStage::Linking, done, total);
            manifest.graph = Some(work.run(&draft_folder, &manifest, on_progress)?);
            self.publish(&draft_folder, &manifest)?;
        }

        report.language = manifest.language;
        report.approximate_index = manifest
            .graph_in_use(self.settings.exact_up_to)
            .map(|graph| ApproximateIndexReport { recall: graph.recall, is_used: graph.width.is_some() });
        Ok(report)
    }

    /// Returns the folder of the new version.
    fn publish(&self, draft_folder: &Path, manifest: &CorpusManifest) -> Result<PathBuf> {
        let id = format!("{:.VERSION_ID_CHARS$}", Hash::of_value(manifest)?);
        let version = CorpusVersion { corpus: self.corpus.into(), id, embedder: manifest.embedder.clone() };
        draft::publish(draft_folder, manifest, &version, self.corpora)?;
        Ok(version.folder(self.corpora))
    }

    /// Keeps other processes from indexing this corpus, until the returned file is dropped.
    fn lock(&self, corpus_folder: &Path) -> Result<File> {
        let lock = File::create(corpus_folder.join("lock"))?;
        lock.try_lock().map_err(|_| {
            Problem::new(format!("the corpus `{}` is being indexed already", self.corpus), "wait until that has ended")
        })?;
        Ok(lock)
    }

    /// Returns the current version's folder, unless that version was made with another embedder.
    fn reusable_version_folder(&self, embedder_name: Option<&str>) -> Option<PathBuf> {
        let current = CorpusVersion::current(self.corpora, self.corpus).ok()?;
        if current.embedder.as_deref() != embedder_name {
            return None;
        }
        Some(current.folder(self.corpora))
    }

    /// Brings the draft and its manifest up to date with the source's files.
    fn update(&self, draft: &mut IndexDraft<'_>, manifest: &mut CorpusManifest) -> Result<IndexReport> {
        let files = source::list_files(self.source, self.excluded);
        let total_bytes = files.iter().map(SourceFile::size).sum();
        let mut bytes_done = 0;
        let mut report = IndexReport { corpus: self.corpus.into(), ..IndexReport::default() };
        // Each file of the previous version counts as outdated until it is found unchanged.
        let mut outdated = std::mem::take(&mut manifest.files);

        for file in files {
            let bytes_after_file = bytes_done + file.size();
            let SourceFile { name, path } = file;
            let hashed = path.and_then(HashedFile::read);
            if let Ok(hashed) = &hashed
                && let Some(previous) = outdated.get(&name)
                && previous.is_up_to_date(&name, &hashed.content_hash, self.limits)
            {
                manifest.files.extend(outdated.remove_entry(&name));
                report.files_unchanged += 1;
            } else {
                // A file's text can be longer than the file, so progress is held at the file's end.
                let on_document = |text_bytes: u64| {
                    (self.progress)(IndexStage::Reading, (bytes_done + text_bytes).min(bytes_after_file), total_bytes)
                };
                let indexed = self.index_file(draft, &name, hashed, manifest.next_document(), on_document)?;
                manifest.last_document = indexed.documents.end - 1;
                manifest.files.insert(name, indexed);
                report.files_read += 1;
            }
            bytes_done = bytes_after_file;
        }

        report.files_removed = outdated.keys().filter(|name| !manifest.files.contains_key(*name)).count();
        for file in outdated.values() {
            draft.remove(&file.documents)?;
        }
        report.add_totals(manifest);
        Ok(report)
    }

    /// Adds a file's documents to the draft. After each one, `on_document` gets the bytes of text read from the file.
    fn index_file(
        &self,
        draft: &mut IndexDraft<'_>,
        name: &str,
        hashed: Result<HashedFile>,
        first_document: u64,
        on_document: impl Fn(u64),
    ) -> Result<IndexedFile> {
        let mut content_hash = String::new();
        let documents = match hashed {
            Ok(hashed) => {
                content_hash = hashed.content_hash;
                source::read_documents(name, &hashed.path, self.limits)
            }
            Err(error) => source::unreadable(error),
        };
        let mut indexed = IndexedFile::new(content_hash, first_document, self.limits);
        let mut text_bytes = 0;
        for document in documents {
            match document {
                Ok(document) => text_bytes += draft.add(&document, name, &mut indexed)?,
                Err(error) => indexed.record_skip(&format!("{name}: {error:#}")),
            }
            on_document(text_bytes);
        }
        Ok(indexed)
    }

    fn no_documents(&self, report: &IndexReport) -> Problem {
        let problem = Problem::bad_input(
            format!("{} holds no document with text", self.source.display()),
            "hone reads text, Markdown, HTML, PDF, office files and JSONL",
        );
        Problem { cause: report.skipped.first().cloned(), ..problem }
    }
}

struct HashedFile {
    path: PathBuf,
    content_hash: String,
}

impl HashedFile {
    fn read(path: PathBuf) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(File::open(&path)?)?;
        Ok(Self { path, content_hash: hasher.finalize().to_string() })
    }
}
