//! Finds, at no cost, what would stop a stream from running on this machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::mcp_check::unused_server_warnings;
use crate::config::{AgentCli, Settings};
use crate::error::{Problem, Result, bail};
use crate::grading::GradingKey;
use crate::harness::validate::Validator;
use crate::ledger::Caps;
use crate::method::{self, DomainConfig, Goal, StreamConfig};
use crate::project::{stock, unpriced_model};
use crate::sandbox::Sandbox;
use crate::scheduler::Owner;
use crate::screen::verdicts::VerdictFilter;
use crate::store::{Store, Tree};
use crate::task::{Intake, TaskDraft};
use crate::{harness, text};

const MAX_UNREADABLE_KEY_WARNINGS: usize = 5;
/// Two domain names that are more similar than this are taken for two spellings of one name.
const MISSPELLING_SIMILARITY: f64 = 0.7;

/// Tells `check_models` whether to try each model's server.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ConnectionCheck {
    Connect,
    Skip,
}

/// Checks that each model has a key, a server that answers and, if dollars are capped, a price.
/// If the stream runs on workers, only the prices are checked here, since workers check their own keys and servers.
pub(crate) async fn check_models(
    owner: &Owner,
    config: &StreamConfig,
    domains: &BTreeSet<String>,
    caps: Caps,
    connection_check: ConnectionCheck,
) -> Result<()> {
    let live = owner.state.live_config.reload()?;
    let runs_locally = !config.plan.definition().runs_on_workers || owner.state.coordinator(&live).await?.is_none();
    let has_dollar_cap = caps.max_usd.is_some() || live.settings.max_usd_per_day.is_some();
    let mut checked_aliases = BTreeSet::new();
    for executor in config.executors(domains) {
        for model in executor.models() {
            if !checked_aliases.insert(&model.alias) {
                continue;
            }
            let local_model = if runs_locally { Some(live.model(&model.alias)?) } else { None };
            if has_dollar_cap && config.price(model, &live.settings).is_none() {
                bail!(unpriced_model(&model.alias));
            }
            // A server that hone starts itself may not be running yet.
            if connection_check == ConnectionCheck::Connect
                && let Some((model_settings, client)) = local_model
                && model_settings.serve.is_empty()
            {
                client.check_connection().await?;
            }
        }
    }
    Ok(())
}

pub(super) fn unenforceable_cap() -> Problem {
    let hint =
        "run it with no cap and no max_usd_per_day, and limit its key with the provider; or take away its network";
    Problem::bad_input("a cap cannot be kept", hint)
        .because("the agent is a program with network, so its requests to a model would not pass hone's meter")
}

/// An editable install points at the original files, so tests would run those, and not the agent's copy.
pub(super) fn check_inputs_are_out_of_reach(
    config: &StreamConfig,
    intake: &Intake,
    private_paths: &[PathBuf],
) -> Result<(), Problem> {
    for readable in &config.sandbox.read {
        let Some(exposed) = intake.input_folder_exposed_by(readable) else { continue };
        if private_paths.iter().any(|private| exposed.starts_with(private)) {
            continue;
        }
        let what = format!(
            "sandbox.read names {}, which shows the tasks' own files in {}",
            readable.display(),
            exposed.display()
        );
        let hint =
            "name only the folders of the toolchain, and install the project's dependencies without the project itself";
        let cause = "an agent could copy from there, and tests could import from there";
        return Err(Problem::bad_input(what, hint).because(cause));
    }
    Ok(())
}

/// A build may copy anything beside its Dockerfile, and the agent would then find it in the image.
pub(super) fn check_builds_cannot_copy_tasks(
    config: &StreamConfig,
    settings: &Settings,
    project: &Path,
    intake: &Intake,
    source: Option<&Path>,
) -> Result<(), Problem> {
    for domain in &intake.domains {
        let own_dockerfile = settings.domains.get(domain).and_then(|domain| domain.environment.dockerfile.as_ref());
        let Some(dockerfile) = own_dockerfile.or(settings.environment.dockerfile.as_ref()) else { continue };
        let Ok(path) = project.join(dockerfile).canonicalize() else { continue };
        let folder = path.parent().unwrap_or(&path);
        let holds_tasks = source.is_some_and(|source| source.starts_with(folder) || folder.starts_with(source));
        if config.domain(domain).environment.builds_from_own_folder()
            && (holds_tasks || intake.input_folder_exposed_by(folder).is_some())
        {
            let what = format!(
                "{} lies among the tasks or their files, so its build could copy answer keys",
                dockerfile.display()
            );
            return Err(Problem::bad_input(what, "give the Dockerfile a folder of its own"));
        }
    }
    Ok(())
}

pub(crate) fn check_templates(config: &StreamConfig, store: &Store) -> Result<(), Problem> {
    let hint = "mend or remove the file in templates/; `hone help prompts` lists the variables";
    method::check_templates(config, store)
        .map_err(|error| Problem::bad_input("a template cannot be used", hint).because(error))
}

/// Warns of answer keys that cannot be read. Such a key stops no work, but is best mended before the work is paid for.
pub(crate) fn unreadable_key_warnings(intake: &Intake) -> Vec<String> {
    let drafts = intake.drafts.iter().flatten();
    drafts.filter_map(|draft| unreadable_key_warning(&draft)).take(MAX_UNREADABLE_KEY_WARNINGS).collect()
}

fn unreadable_key_warning(draft: &TaskDraft) -> Option<String> {
    let answer_key = draft.answer_key_without_files();
    // It is not known here whether the task's executor searches, so the key is checked both ways.
    for searches in [true, false] {
        if let Err(error) = GradingKey::check(&answer_key, searches) {
            return Some(format!("`hone eval` will not be able to grade {}/{}: {error:#}", draft.domain, draft.id));
        }
    }
    None
}

/// Checks the templates, the base harnesses and, if `checks_programs` is set, that this machine has the executors' programs.
/// Returns the faults of the base harnesses as warnings, since those harnesses are the user's own.
pub(crate) async fn check_stream_config(
    config: &StreamConfig,
    domains: &BTreeSet<String>,
    sandbox: &Sandbox,
    store: &Store,
    checks_programs: bool,
) -> Result<Vec<String>> {
    check_templates(config, store)?;
    if config.plan.goal == Goal::SAMPLE
        && let Some(domain) = domains.iter().find(|domain| !config.searches(domain))
    {
        let what = format!("the domain `{domain}` does not search, so its samples would have no turns to train on");
        bail!(Problem::bad_input(what, "give it an executor of `kind: harness1`, or use --best-of"));
    }
    if checks_programs {
        for executor in config.executors(domains) {
            executor.check_program(sandbox, store).await?;
        }
    }
    let verdict_filter = VerdictFilter::new(&config.verdicts)?;
    let mut warnings = unused_server_warnings(config, domains);
    let mut checked_folders = BTreeSet::new();
    for domain in config.all_domains() {
        if checked_folders.insert(&domain.folder) {
            warnings.extend(check_base_harness(config, domain, &verdict_filter, sandbox, store).await?);
        }
    }
    Ok(warnings)
}

/// Fails if the harness holds a grader's verdict, and returns its other faults as warnings.
async fn check_base_harness(
    config: &StreamConfig,
    domain: &DomainConfig,
    verdict_filter: &VerdictFilter,
    sandbox: &Sandbox,
    store: &Store,
) -> Result<Vec<String>> {
    let folder = &domain.folder;
    let tree = store.get(domain.harness)?;
    let validator = Validator {
        store,
        limits: &config.limits,
        pinned: &config.pinned,
        verdict_filter,
        task_files: &Tree::default(),
        ignored: domain.executor.ignored_components(),
    };
    if let Some(verdict) = validator.verdict_faults(&tree)?.first() {
        let hint = "remove it; or, if it is no verdict, narrow `verdicts` in hone.yaml";
        bail!(Problem::bad_input(format!("the harness in {folder} cannot be used"), hint).because(verdict));
    }

    let mut warnings = Vec::new();
    for fault in validator.faults(&tree)? {
        warnings.push(format!("{folder}: {fault}"));
    }
    for fault in method::validate::check_script_syntax(sandbox, store, &tree).await? {
        warnings.push(format!("{folder}: {fault}"));
    }
    let runs_codex = domain.executor.agent_cli() == Some(AgentCli::Codex);
    for subagent in &harness::Harness::of(store, &tree)?.subagents {
        if runs_codex && subagent.refused_tools().next().is_some() {
            warnings.push(format!("{folder}: Codex cannot limit the tools of the subagent {}", subagent.name));
        }
    }
    for path in tree.differences(&harness::without_placeholders(store, &tree)?) {
        if !stock::is_stock(path, &store.bytes(tree[path].hash)?) {
            warnings.push(format!("{folder}: {path}: it still says `hone:placeholder`, so no agent sees it"));
        }
    }
    Ok(warnings)
}

/// It is usual to have settings for a domain that no task has, unless a task's domain is spelt almost the same.
pub(super) fn misspelt_domain_warnings(config: &StreamConfig, task_domains: &BTreeSet<String>) -> Vec<String> {
    let mut warnings = Vec::new();
    for configured in config.domains.keys() {
        if task_domains.contains(configured) {
            continue;
        }
        let unconfigured = task_domains.iter().filter(|domain| !config.domains.contains_key(*domain));
        let Some(nearest) = text::nearest(configured, unconfigured.map(String::as_str)) else { continue };
        let similarity = strsim::normalized_damerau_levenshtein(&nearest.to_lowercase(), &configured.to_lowercase());
        if similarity > MISSPELLING_SIMILARITY {
            warnings.push(format!(
                "domains.{configured} in hone.yaml does not apply to the tasks of `{nearest}`, which is spelt differently"
            ));
        }
    }
    warnings
}
