//! `hone index` makes documents into a corpus to search, or brings one up to date.

use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::api::search::EmbedRequest;
use crate::cli::connection::OwnerConnection;
use crate::cli::current_project::find_project;
use crate::cli::print::{self, OutputFormat};
use crate::config::{CorpusLanguage, Model};
use crate::error::Result;
use crate::project::Project;
use crate::search::corpus::{ApproximateIndexReport, Embedder, IndexReport, IndexStage};
use crate::search::index::{embedder_of, index};
use crate::text::count;

const MAX_SKIPS_SHOWN: usize = 50;

#[derive(Args)]
pub(super) struct IndexArgs {
    /// A folder of text, Markdown, HTML, PDF, office and JSONL files; one such file; or a BEIR folder
    path: PathBuf,
    /// The corpus, which from now on holds exactly what PATH does
    #[arg(long, value_name = "CORPUS", value_parser = NonEmptyStringValueParser::new())]
    name: String,
    #[command(flatten)]
    format: OutputFormat,
}

impl IndexArgs {
    pub(super) async fn run(self) -> Result<()> {
        let project = find_project()?;
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style);
        let settings = project.settings()?;
        let result = match embedder_of(&settings, &self.name)? {
            Some(model) => self.index_with_vectors(&project, &model, &bar).await,
            None => self.index(&project, None, &bar),
        };
        bar.finish_and_clear();
        let report = result?;
        if !self.format.json {
            print_skipped(&report.skipped);
        }
        self.format.print(&report, describe_index)
    }

    /// The vectors are requested through the project's owner, which pays for them as for any request to a model.
    async fn index_with_vectors(&self, project: &Project, model: &Model, bar: &ProgressBar) -> Result<IndexReport> {
        OwnerConnection::with(project, async |connection| {
            let embed = |texts| {
                let request = EmbedRequest { model: model.alias.clone(), texts };
                Handle::current().block_on(connection.send(&request))
            };
            let embedder = Embedder { model: model.name.clone(), embed: Box::new(embed) };
            self.index(project, Some(embedder), bar)
        })
        .await
    }

    fn index(&self, project: &Project, embedder: Option<Embedder<'_>>, bar: &ProgressBar) -> Result<IndexReport> {
        let on_progress = |stage, done, total| {
            let message = match stage {
                IndexStage::Reading => "Reading",
                IndexStage::Linking => "Linking the vectors",
            };
            if bar.message() != message {
                bar.reset();
                bar.set_message(message);
            }
            bar.set_length(total);
            bar.set_position(done);
        };
        block_in_place(|| index(project, &self.path, &self.name, embedder, &on_progress))
    }
}

fn print_skipped(skipped: &[String]) {
    for skip in skipped.iter().take(MAX_SKIPS_SHOWN) {
        print::progress(format!("skipped {skip}"));
    }
    if skipped.len() > MAX_SKIPS_SHOWN {
        print::progress("--json lists more of what was skipped");
    }
}

fn describe_index(report: &IndexReport) -> String {
    let IndexReport { corpus, skipped_count, files_unchanged, files_removed, .. } = report;
    let documents = count(report.documents, "document");
    let passages = count(report.passages, "passage");
    let files_read = count(report.files_read, "file");
    let mut text = format!(
        "{corpus}: {documents} in {passages}, and {skipped_count} skipped. \
         {files_read} read, {files_unchanged} unchanged, {files_removed} removed."
    );
    match report.language {
        CorpusLanguage::English => {}
        CorpusLanguage::Other => text += "\nNo word is stemmed. Set the corpus's `language` to change that.",
        language => text += &format!("\nWords are stemmed as `language: {language}`."),
    }
    if let Some(ApproximateIndexReport { recall, is_used }) = report.approximate_index {
        text += &format!("\nThe approximate index finds {:.1}% of the nearest vectors.", 100.0 * recall);
        if !is_used {
            text += " That is too few, so each search scans all vectors.";
        }
    }
    text
}
