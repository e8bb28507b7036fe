//! Tries the models and the wording that only search uses.

use std::path::Path;

use super::report::DoctorReportBuilder;
use crate::config::templates::{self, Templates};
use crate::config::{CorpusSettings, ExecutorKind, Model, SearchWire, Settings};
use crate::error::Result;
use crate::model::{Completion, TokenRequest};
use crate::project::ConfigSnapshot;
use crate::scheduler::Owner;
use crate::search::harmony::{self, HarmonyPrompt};
use crate::search::harness1::{check_reads_harmony, not_harmony, wording};

const SEARCH_TEMPLATES: [&str; 3] = ["search-task.md", "search-says.md", "search-tools.json"];
const CHECKPOINT_NAME: &str = "harness-1";
const PING_TEXT: &str = "hello";
const PING_MAX_OUTPUT: u32 = 32;
const PING_TEMPERATURE: f64 = 1.0;
const PING_SEED: u32 = 0;

/// Names the jobs in search for which a model gets something other than a chat request.
pub(super) enum SearchModelRole {
    Embedder,
    Reranker,
    /// The model is a search agent that is driven by token ids.
    HarmonyAgent,
}

impl SearchModelRole {
    /// Returns `None` for a model that is only used for chat.
    pub(super) fn of(settings: &Settings, alias: &str) -> Option<Self> {
        let embeds = |corpus: &CorpusSettings| corpus.embedder.as_deref() == Some(alias);
        let reranks = |corpus: &CorpusSettings| corpus.reranker.as_deref() == Some(alias);
        if settings.corpora.values().any(embeds) {
            Some(Self::Embedder)
        } else if settings.corpora.values().any(reranks) {
            Some(Self::Reranker)
        } else if is_search_agent(settings, alias, SearchWire::Harmony) {
            Some(Self::HarmonyAgent)
        } else {
            None
        }
    }
}

fn is_search_agent(settings: &Settings, alias: &str, wire: SearchWire) -> bool {
    let domain_executors = settings.domains.values().flat_map(|domain| &domain.executor);
    domain_executors.chain([&settings.executor]).any(|executor| {
        executor.kind == ExecutorKind::Harness1
            && executor.wire.unwrap_or_default() == wire
            && settings.model_of(executor).is_ok_and(|model| model.alias == alias)
    })
}

/// Sends one small request of the kind that the role needs, and returns a description of what worked.
pub(super) async fn try_search_model(
    owner: &Owner,
    snapshot: &ConfigSnapshot,
    alias: &str,
    role: SearchModelRole,
) -> Result<&'static str> {
    let (settings, client) = snapshot.model(alias)?;
    let model = settings.frozen(alias);
    let meter = owner.meter_outside_streams(snapshot);
    let texts = [PING_TEXT.to_owned()];
    match role {
        SearchModelRole::Embedder => {
            client.embed(&model, &texts, &meter).await?;
            Ok("it gives vectors")
        }
        SearchModelRole::Reranker => {
            client.rerank(&model, PING_TEXT, &texts, &meter).await?;
            Ok("it gives scores")
        }
        SearchModelRole::HarmonyAgent => {
            owner.state.live_config.servers.ensure(alias, snapshot).await?;
            let model = Model { max_output: PING_MAX_OUTPUT, ..model };
            let mut prompt = HarmonyPrompt::with_tools(&[]);
            prompt.user(PING_TEXT);
            check_reads_harmony(client, &model).await?;
            let request = TokenRequest {
                model: &model,
                prompt: &prompt.0,
                stop_tokens: &harmony::STOP_TOKENS,
                temperature: PING_TEMPERATURE,
                seed: PING_SEED,
                is_training_sample: false,
            };
            match client.continue_tokens(&request, &meter).await? {
                Completion::Reply(reply) if harmony::has_message(&reply.ids) => {
                    Ok("it reads and writes Harmony's token ids")
                }
                _ => Err(not_harmony(&model, "its reply has no message of that format").into()),
            }
        }
    }
}

/// Checks a model that a search agent reaches on the chat wire. It reports nothing of any other model.
pub(super) async fn check_chat_wire(snapshot: &ConfigSnapshot, model: &Model, report: &mut DoctorReportBuilder) {
    let Ok((settings, client)) = snapshot.model(&model.alias) else { return };
    if !is_search_agent(&snapshot.settings, &model.alias, SearchWire::Chat) {
        return;
    }
    let served = client.served_checkpoint(model).await;
    let mut names = served.iter().chain(&settings.serve).chain([&model.name]);
    if names.any(|name| name.to_lowercase().ends_with(CHECKPOINT_NAME)) {
        let detail = "it seems to be Harness-1, which was trained on the `harmony` wire, but its executor has `chat`";
        report.warn(&format!("model {}", model.alias), detail, "set `wire: harmony`");
    }
}

/// Compares the project's search templates with the wording that Harness-1 was trained on. It reports nothing if the
/// project has no search templates of its own.
pub(super) fn check_search_wording(owner: &Owner, report: &mut DoctorReportBuilder) {
    let folder = owner.reader.project.root.join("templates");
    if !SEARCH_TEMPLATES.iter().any(|name| folder.join(name).exists()) {
        return;
    }
    let Some(comparison) = report.ok_or_fail("wording", compare_wording(&folder)) else { return };
    let mut detail = format!("as Harness-1 was trained: {}", comparison.same.join(", "));
    if comparison.different.is_empty() {
        report.pass("wording", detail);
    } else {
        detail += &format!(". Not so: {}", comparison.different.join(", "));
        report.warn("wording", detail, "see `hone help search`; white space counts");
    }
}

/// Holds the names of the texts that match the original's, and of those that do not.
#[derive(Default)]
struct WordingComparison {
    same: Vec<&'static str>,
    different: Vec<&'static str>,
}

fn compare_wording(templates_folder: &Path) -> Result<WordingComparison> {
    let templates = Templates::compile(&templates::sources(templates_folder)?)?;
    let mut comparison = WordingComparison::default();
    for (name, is_same) in wording::compare(&templates)? {
        if is_same {
            comparison.same.push(name);
        } else {
            comparison.different.push(name);
        }
    }
    Ok(comparison)
}
