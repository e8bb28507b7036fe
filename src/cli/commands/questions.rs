//! `hone questions` has a model write search tasks from a corpus.

use std::path::{PathBuf, absolute};

use clap::Args;

use crate::api::harvest::HarvestBill;
use crate::api::questions::{DEFAULT_DOCUMENTS_PER_QUESTION, QuestionsReport, QuestionsRequest, TriedDocument};
use crate::cli::connection::OwnerConnection;
use crate::cli::current_project::find_project;
use crate::cli::print::{self, OutputFormat};
use crate::cli::progress_line::ProgressLine;
use crate::error::{Problem, Result, ensure};
use crate::money::MicroUsd;
use crate::text::{self, count};

const MAX_SHOWN_CHARS: usize = 160;

#[derive(Args)]
pub(super) struct QuestionsArgs {
    #[arg(long)]
    corpus: String,
    /// The JSONL file for the tasks; a command that was stopped goes on in it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Stop once the file holds this many tasks
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Show the model this many linked documents; a question needs at least two of them, unless this is 1
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DOCUMENTS_PER_QUESTION)]
    documents: usize,
    /// Stop before this command's bill can pass this many dollars
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    max_usd: Option<MicroUsd>,
    #[command(flatten)]
    format: OutputFormat,
}

impl QuestionsArgs {
    pub(super) async fn run(self) -> Result<()> {
        let project = find_project()?;
        let report = OwnerConnection::with(&project, async |connection| self.take_steps(connection).await).await?;
        self.format.print(&report, |report| self.describe(report))?;
        let hint = "index more documents, or ask for questions on single documents with --documents 1 and a new --out";
        ensure!(report.tasks > 0, Problem::new("no document gave a question", hint));
        Ok(())
    }

    /// Returns the last step's report, with the documents and the bill of all the steps.
    async fn take_steps(&self, connection: &mut OwnerConnection) -> Result<QuestionsReport> {
        let mut bill = HarvestBill::default();
        let mut tried = Vec::new();
        let progress = ProgressLine::start()?;
        loop {
            let request = QuestionsRequest {
                corpus: self.corpus.clone(),
                out: absolute(&self.out)?,
                count: self.count as usize,
                documents: Some(self.documents),
                max_usd: self.max_usd.map(|max_usd| bill.left_of(max_usd)),
            };
            let mut report = connection.send(&request).await?;
            bill.add(report.bill);
            for document in report.tried.iter().filter(|document| document.left_out.is_some() || print::is_verbose()) {
                progress.print(&describe_document(document));
            }
            progress.show(&format!("{} of {} written", report.tasks, count(self.count, "question")));
            tried.append(&mut report.tried);
            if report.finished {
                return Ok(QuestionsReport { bill, tried, ..report });
            }
        }
    }

    fn describe(&self, report: &QuestionsReport) -> String {
        let out = print::shell_path(&self.out);
        let mut text = format!("{out} holds {}, model-labelled by {}.\n", count(report.tasks, "task"), report.model);
        if report.tasks < self.count as usize {
            text += "Every document has been tried.\n";
        }
        let tokens = count(report.bill.tokens, "token");
        match report.bill.usd {
            Some(usd) => text += &format!("Writing the new ones cost {usd} and {tokens}.\n"),
            None => text += &format!("Writing the new ones took {tokens}.\n"),
        }
        if report.tasks > 0 {
            text += &format!("Read some of them. Next:\n  hone run {out} --dry-run\n");
        }
        text
    }
}

fn describe_document(tried: &TriedDocument) -> String {
    let outcome = match (&tried.question, &tried.left_out) {
        (Some(question), _) => question.clone(),
        (None, reason) => format!("left out, since {}", reason.as_deref().unwrap_or_default()),
    };
    format!("{}: {}", text::one_line(&tried.document, MAX_SHOWN_CHARS), text::one_line(&outcome, MAX_SHOWN_CHARS))
}
