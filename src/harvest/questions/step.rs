//! Takes one step in writing questions: it tries a few documents side by side, and records each result.

use std::collections::HashSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::linked::linked_passages;
use super::question::{WrittenQuestion, write_question};
use super::task_file::{DocumentIdentity, QuestionAttempt, QuestionFile};
use crate::api::questions::{DEFAULT_DOCUMENTS_PER_QUESTION, QuestionsReport, QuestionsRequest, TriedDocument};
use crate::config::{ExecutorSettings, Settings};
use crate::error::{Problem, Result, bail, ensure};
use crate::harvest::harvest_model::HarvestModel;
use crate::scheduler::Owner;
use crate::search::corpus::{CorpusVersion, LocalCorpus, Passage};
use crate::store::Hash;
use crate::system::activity::{Activity, ActivityKind};
use crate::task::MODEL_LABELLED;
use crate::text;

const MAX_DOCUMENTS_PER_QUESTION: usize = 8;
const MAX_DOCUMENTS_PER_STEP: usize = 8;
/// A model that fails so many times in a row would otherwise be paid to fail on the whole corpus.
const MAX_REFUSED_IN_A_ROW: usize = 25;
const ID_CHARS: usize = 10;

pub(crate) async fn write_questions(owner: &Owner, request: &QuestionsRequest) -> Result<QuestionsReport> {
    let project = &owner.reader.project;
    let snapshot = owner.state.live_config.reload()?;
    let documents = request.documents.unwrap_or(DEFAULT_DOCUMENTS_PER_QUESTION);
    let hint = format!("give from 1 to {MAX_DOCUMENTS_PER_QUESTION}");
    let what = format!("a question cannot be written from {documents} documents");
    ensure!((1..=MAX_DOCUMENTS_PER_QUESTION).contains(&documents), Problem::bad_input(what, hint));
    let is_chroma = snapshot.settings.corpora.get(&request.corpus).is_some_and(|corpus| corpus.chroma.is_some());
    let hint = "index its documents with `hone index`, under another name";
    ensure!(!is_chroma, Problem::bad_input("hone cannot list the documents of a Chroma collection", hint));
    let version = CorpusVersion::current(&project.corpora(), &request.corpus)?;
    let domain = domain_that_searches(&snapshot.settings, &request.corpus)?;
    let model = HarvestModel::open(owner, &snapshot, request.max_usd)?;
    model.check_connection().await?;
    let corpus = block_in_place(|| LocalCorpus::open(&project.corpora(), &version))?;
    let file = QuestionFile::open(&project.root.join(&request.out))?;

    let progress = format!("Writing questions from {}: {} of {}", request.corpus, file.task_count, request.count);
    let _activity = Activity::begin(ActivityKind::Harvest, progress);
    let wanted = request.count.saturating_sub(file.task_count).min(MAX_DOCUMENTS_PER_STEP);
    let mut batch = Vec::new();
    for (document, own) in block_in_place(|| untried_documents(&corpus, &version, &file, wanted))? {
        batch.push((document, block_in_place(|| linked_passages(&corpus, own, documents))?));
    }
    let mut step = QuestionStep { domain: &domain, model: &model, file, tried: Vec::new() };
    step.ask_about(&batch, documents.min(2)).await?;

    let QuestionStep { file, tried, .. } = step;
    let finished = tried.is_empty() || file.task_count >= request.count;
    let bill = model.bill();
    Ok(QuestionsReport { finished, domain, model: model.model.name, tasks: file.task_count, tried, bill })
}

/// The tasks must be of a domain whose executor searches the corpus, or `hone run` would give them to another agent.
fn domain_that_searches(settings: &Settings, corpus: &str) -> Result<String> {
    let searches = |executor: &ExecutorSettings| executor.corpus.as_deref() == Some(corpus);
    if let Some((name, _)) = settings.domains.iter().find(|(_, domain)| domain.executor.as_ref().is_some_and(searches))
    {
        return Ok(name.clone());
    }
    if searches(&settings.executor) {
        return Ok(corpus.into());
    }
    let name = json!(corpus);
    let hint = format!("add this to hone.yaml: domains: {{{name}: {{executor: {{kind: harness1, corpus: {name}}}}}}}");
    bail!(Problem::bad_input(format!("no domain searches the corpus `{corpus}`"), hint))
}

/// Returns up to `count` documents with their passages. Their order is random, and the same in every step.
fn untried_documents(
    corpus: &LocalCorpus,
    version: &CorpusVersion,
    file: &QuestionFile,
    count: usize,
) -> Result<Vec<(DocumentIdentity, Vec<Passage>)>> {
    let tried = || file.attempts.iter().map(|attempt| &attempt.document);
    let tried_ids: HashSet<u64> = tried().filter(|tried| tried.version == version.id).map(|tried| tried.id).collect();
    let mut tried_contents: HashSet<Hash> = tried().map(|tried| tried.content).collect();
    let mut ids = corpus.document_ids()?;
    fastrand::Rng::with_seed(0).shuffle(&mut ids);
    let mut untried = Vec::new();
    for id in ids.into_iter().filter(|id| !tried_ids.contains(id)) {
        if untried.len() == count {
            break;
        }
        let passages = corpus.read(&id.to_string())?;
        let content = Hash::of_value(&Vec::from_iter(passages.iter().map(|passage| (&passage.name, &passage.text))))?;
        if tried_contents.insert(content) {
            untried.push((DocumentIdentity { content, version: version.id.clone(), id }, passages));
        }
    }
    Ok(untried)
}

struct QuestionStep<'a> {
    domain: &'a str,
    model: &'a HarvestModel<'a>,
    file: QuestionFile,
    tried: Vec<TriedDocument>,
}

impl QuestionStep<'_> {
    /// Every reply is recorded as it comes, and before any error is returned, since it has been paid for.
    async fn ask_about(&mut self, batch: &[(DocumentIdentity, Vec<Passage>)], min_documents: usize) -> Result<()> {
        let model = self.model;
        let refused_before = self.refused_in_a_row().count();
        let mut replies = FuturesUnordered::new();
        for (document, passages) in batch {
            if passages.len() < min_documents {
                self.record(document, passages, Err("no other document shares a rare word with it".into()), false)?;
            } else {
                replies.push(async move { (document, passages, write_question(model, passages, min_documents).await) });
            }
        }
        let mut first_error = None;
        let mut any_reply = false;
        while let Some((document, passages, reply)) = replies.next().await {
            match reply {
                Ok(written) => {
                    any_reply = true;
                    self.record(document, passages, written, true)?;
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        // A cap has no room for the worst cases of a whole batch, long before it has none for one request.
        if let Some(error) = first_error.filter(|_| !any_reply) {
            return Err(error);
        }
        let refused = self.refused_in_a_row().count();
        if refused / MAX_REFUSED_IN_A_ROW > refused_before / MAX_REFUSED_IN_A_ROW {
            let what = format!("the model `{}` gave no usable question {refused} times in a row", model.model.alias);
            let hint = "give `editor` a stronger model, or ask for easier questions with --documents 1";
            bail!(Problem::new(what, hint).because(self.refused_in_a_row().next().unwrap_or_default()));
        }
        Ok(())
    }

    /// Lists the reasons, with the latest first.
    fn refused_in_a_row(&self) -> impl Iterator<Item = &str> {
        let since_last_task = self.file.attempts.iter().rev().take_while(|attempt| !attempt.gave_task);
        since_last_task.filter_map(|attempt| attempt.refused.as_deref())
    }

    fn record(
        &mut self,
        document: &DocumentIdentity,
        passages: &[Passage],
        mut written: Result<WrittenQuestion, String>,
        was_asked: bool,
    ) -> Result<()> {
        let is_repeat = |written: &WrittenQuestion| self.file.prompts.contains(&text::folded(&written.question));
        if written.as_ref().is_ok_and(is_repeat) {
            written = Err("the file has that question already".into());
        }
        if let Ok(written) = &written {
            self.file.add_task(&self.task(written))?;
        }
        let left_out = written.as_ref().err().cloned();
        let refused = left_out.clone().filter(|_| was_asked);

        self.file.add_attempt(QuestionAttempt { document: document.clone(), refused, gave_task: written.is_ok() })?;
        let document = passages.first().map(|passage| passage.name.clone()).unwrap_or_default();
        self.tried.push(TriedDocument { document, question: written.ok().map(|written| written.question), left_out });
        Ok(())
    }

    fn task(&self, written: &WrittenQuestion) -> Value {
        let relevant: Vec<&String> = written.evidence.iter().map(|quoted| &quoted.document).collect();
        json!({
            "id": format!("q-{:.ID_CHARS$}", Hash::of(written.question.as_bytes())),
            "domain": self.domain,
            "prompt": written.question,
            "relevant": relevant,
            "gold": [written.gold],
            MODEL_LABELLED: {"model": self.model.model.name, "evidence": written.evidence},
        })
    }
}
