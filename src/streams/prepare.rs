//! Freezes a new stream's configuration, and settles where the stream reads and writes.
//!
//! Invariant: preparing writes only to a draft store and a scratch folder, and calls no model. A dry run relies on
//! that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::destination::check_destination;
use super::environments::uses_environments;
use super::evolve::set_up_evolving;
use super::oracle::check_oracle_is_kept_apart;
use super::preflight::{
    check_builds_cannot_copy_tasks, check_inputs_are_out_of_reach, check_stream_config, misspelt_domain_warnings,
    unenforceable_cap, unreadable_key_warnings,
};
use super::same_base::check_same_reference_settings;
use super::trial_arm::use_harness_of_arm;
use crate::api::submit::SubmitRequest;
use crate::config::{Network, Settings};
use crate::error::{Problem, Result, bail, ensure};
use crate::harness::ImportRecord;
use crate::ledger::{Stream, StreamId};
use crate::library::Branch;
use crate::method::{DomainConfig, Goal, Plan, PlanOrigin, StreamConfig};
use crate::project::{Project, unpriced_model};
use crate::records::checks::check_not_collected;
use crate::records::reader::ProjectReader;
use crate::sandbox::{Sandbox, SandboxLevel};
use crate::search::index::SEARCH_DOMAIN;
use crate::store::Store;
use crate::task::Intake;
use crate::text;
use crate::views::entries::{adopted_tree, with_users_secrets};

pub(super) struct PreparedStream {
    pub id: StreamId,
    pub config: StreamConfig,
    pub sandbox: SandboxLevel,
    /// The tasks came from these paths, which the sandbox hides from agents.
    pub sources: BTreeSet<PathBuf>,
    pub out: String,
    pub table_file: Option<String>,
    /// The stream writes its entries to this branch of the library, if it writes any.
    pub branch: Option<Branch>,
    /// The stream reuses the references of this earlier stream.
    pub same_base: Option<Stream>,
    pub warnings: Vec<String>,
}

pub(super) async fn prepare_stream(
    reader: &ProjectReader,
    request: &SubmitRequest,
    intake: &Intake,
    source: Option<PathBuf>,
    settings: &Settings,
    draft: &Store,
    scratch: &Path,
) -> Result<PreparedStream> {
    let id = reader.ledger.latest_stream().await?.unwrap_or(0) + 1;
    let domains = &intake.domains;
    let same_base = match request.same_base {
        Some(base_id) => Some(reader.ledger.stream(base_id).await?),
        None => None,
    };
    check_oracle_is_kept_apart(request, same_base.as_ref())?;
    let mut config = freeze_config(reader, request, same_base.as_ref(), settings, draft)?;
    if let Some(arm) = request.trial {
        use_harness_of_arm(reader, arm, &mut config).await?;
    }
    let has_dollar_cap = request.max_usd.is_some() || settings.max_usd_per_day.is_some();
    if has_dollar_cap {
        check_models_are_priced(&config, domains)?;
    }
    let branch = choose_branch(reader, request, id, config.plan.goal).await?;

    let table_file = match request.table_file() {
        Some(file) => Some(check_destination(reader, file, &config).await?),
        None => None,
    };
    let out_folder = match &request.out {
        Some(folder) if table_file.is_none() => folder.clone(),
        _ => format!("out/{id}").into(),
    };
    let out = check_destination(reader, &out_folder, &config).await?;

    check_builds_cannot_copy_tasks(&config, settings, &reader.project.root, intake, source.as_deref())?;
    let sources: BTreeSet<PathBuf> = source.into_iter().collect();
    let private_paths: Vec<PathBuf> = sources.iter().chain([&reader.project.root]).cloned().collect();
    let sandbox = Sandbox::choose(&config.sandbox, scratch, &private_paths).await?;
    check_inputs_are_out_of_reach(&config, intake, &private_paths)?;
    let is_unmetered = config.has_unmetered_rollouts(domains, sandbox.level());
    if is_unmetered && (has_dollar_cap || request.max_tokens.is_some()) {
        bail!(unenforceable_cap());
    }

    // With a fleet the programs need only be on the workers, and with environments only in those.
    let checks_programs = settings.nats.is_none() && !uses_environments(&config, intake);
    let mut warnings = check_stream_config(&config, domains, &sandbox, draft, checks_programs).await?;
    warnings.extend(sandbox_warnings(&sandbox, &config));
    if is_unmetered {
        warnings.push("the agent is a program with network, so what it spends on models of its own is unknown".into());
    }
    warnings.extend(misspelt_domain_warnings(&config, domains));
    warnings.extend(unreadable_key_warnings(intake));
    warnings.extend(outdated_import_warnings(&reader.project, &config, domains)?);

    if let Some(base_stream) = &same_base {
        check_not_collected(base_stream)?;
        check_same_reference_settings(reader, base_stream, &config, sandbox.level(), domains, draft).await?;
    }
    Ok(PreparedStream { id, config, sandbox: sandbox.level(), sources, out, table_file, branch, same_base, warnings })
}

fn freeze_config(
    reader: &ProjectReader,
    request: &SubmitRequest,
    base_stream: Option<&Stream>,
    settings: &Settings,
    draft: &Store,
) -> Result<StreamConfig> {
    let plan = choose_plan(request, settings)?;
    let default_seed = match base_stream {
        Some(base_stream) => reader.config(base_stream)?.seed,
        None => 0,
    };
    let seed = request.seed.unwrap_or(default_seed);
    let mut config = StreamConfig::freeze(settings, &reader.project, plan, seed, draft)?;
    set_up_evolving(&mut config, request, settings, &reader.project, draft)?;
    if let Some(corpus) = &request.corpus {
        let search_domain = DomainConfig::for_corpus(corpus, settings, &reader.project, draft)?;
        config.domains.insert(SEARCH_DOMAIN.into(), search_domain);
        config.narrated = true;
    }
    if let Some(entry) = &request.harness {
        ensure!(
            !plan.goal.definition().learns,
            Problem::bad_input("every task is refined from the base harness", "use `hone solve --harness ENTRY`")
        );
        let adopted = adopted_tree(reader, entry, request.experiment.as_deref(), draft)?;
        for domain in config.all_domains_mut() {
            let users_harness = draft.get(domain.harness)?;
            let harness = with_users_secrets(reader, &adopted, &users_harness, draft)?;
            domain.harness = draft.put(&harness)?;
            domain.folder = entry.clone();
        }
    }
    Ok(config)
}

fn choose_plan(request: &SubmitRequest, settings: &Settings) -> Result<Plan> {
    let goal = request.goal.unwrap_or(Goal::REFINE);
    let (default_k, k_option) = match goal.definition().origin {
        PlanOrigin::User { default_k, k_option } => (default_k, k_option),
        PlanOrigin::Evolve => {
            bail!(Problem::bad_input(format!("no stream has the plan {goal:?}"), "hone evolve TASKS"))
        }
        PlanOrigin::Workflow { command, .. } => {
            bail!(Problem::bad_input(format!("a {} stream is not enqueued", goal.definition().name), command))
        }
    };
    let k = request.k.or(default_k).unwrap_or(settings.k);
    settings.check_k(k).map_err(|error| Problem::bad_input(error.to_string(), format!("try {k_option} 1")))?;
    Ok(Plan { goal, k, mode: request.mode.unwrap_or(settings.mode) })
}

fn check_models_are_priced(config: &StreamConfig, domains: &BTreeSet<String>) -> Result<()> {
    for executor in config.executors(domains) {
        for model in executor.models() {
            let is_priced = matches!(config.prices.get(&model.alias), Some(Some(_)));
            ensure!(is_priced, unpriced_model(&model.alias));
        }
    }
    Ok(())
}

/// Returns `None` if the stream is to write no entries. A stream with `--same-base` always gets a new fork.
async fn choose_branch(
    reader: &ProjectReader,
    request: &SubmitRequest,
    stream: StreamId,
    goal: Goal,
) -> Result<Option<Branch>> {
    if request.no_library || !goal.definition().learns {
        return Ok(None);
    }
    if request.same_base.is_none() {
        return Ok(Some(Branch::of(request.experiment.as_deref())));
    }
    let experiment = request.experiment.clone().unwrap_or_else(|| format!("stream-{stream}"));
    let branch = Branch::of(Some(&experiment));
    if let Some(name) = branch.experiment() {
        let streams = reader.ledger.streams().await?;
        let is_claimed = streams.iter().any(|other| other.branch.as_ref() == Some(&branch.0));
        if is_claimed || reader.library.tip(&branch)?.is_some() {
            let problem =
                Problem::bad_input(format!("the experiment {name} exists already"), "give --experiment a new name");
            bail!(problem.because("--same-base forks the library from where that stream began"));
        }
    }
    Ok(Some(branch))
}

/// A rollout gets the agent's files as they were imported, and not as they are now.
fn outdated_import_warnings(
    project: &Project,
    config: &StreamConfig,
    domains: &BTreeSet<String>,
) -> Result<Vec<String>> {
    const MAX_NAMES_CHARS: usize = 200;
    let folders: BTreeSet<&String> = domains.iter().map(|domain| &config.domain(domain).folder).collect();
    let mut warnings = Vec::new();
    for folder in folders {
        for record in ImportRecord::all(project, Path::new(folder))?.iter().filter(|record| record.source.is_dir()) {
            let changed = text::one_line(&record.changed_files().join(", "), MAX_NAMES_CHARS);
            if !changed.is_empty() {
                let source = text::shell_word(&record.source.to_string_lossy());
                warnings.push(format!(
                    "{folder} lacks what has changed in {changed}; `hone import {source} --force` merges it in"
                ));
            }
        }
    }
    Ok(warnings)
}

fn sandbox_warnings(sandbox: &Sandbox, config: &StreamConfig) -> Vec<String> {
    let mut warnings = Vec::new();
    if sandbox.level() == SandboxLevel::None {
        warnings.push("the sandbox is off: agents run with all your rights".into());
    }
    if config.sandbox.network == Network::Open {
        warnings.push("the network is open: agents can reach whatever this machine can, itself included".into());
    }
    if let Some(problem) = sandbox.why_not_bubblewrap() {
        let cause = problem.message();
        warnings.push(format!("agents run under the weaker sandbox, Landlock, since {cause}; {}", problem.hint));
    }
    warnings
}
