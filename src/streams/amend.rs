//! Compares a stream's frozen settings with `hone.yaml` when the stream starts again.
//!
//! After a fault, a setting that can stop a stream takes its new value. Every other setting keeps its frozen value.
//! The user is warned of each difference.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::config::{ExecutorSettings, Limits, Model, SandboxSettings, Settings};
use crate::error::Result;
use crate::ledger::Stream;
use crate::method::{DomainConfig, ExecutorConfig, StreamConfig};
use crate::scheduler::Owner;

const MUST_STAY_COMPARABLE: &str = "since its results must stay comparable";
const NOT_STOPPED_BY_FAULT: &str = "since no fault stopped it";
const MODEL_HAS_DONE_WORK: &str = "since the former model has done some of its work";

pub(super) struct Amendment {
    /// The stream is to go on with this configuration.
    pub config: StreamConfig,
    pub changes: SettingChanges,
}

/// The settings that differ between a stream and `hone.yaml`, each named by its key in that file.
pub(super) struct SettingChanges {
    /// These settings take their new values.
    accepted: BTreeSet<String>,
    /// These settings keep their frozen values. Each is paired with the reason.
    rejected: BTreeSet<(String, &'static str)>,
    /// If a fault stopped the stream, a changed setting may be the user's remedy.
    is_after_fault: bool,
}

pub(super) async fn plan_amendment(owner: &Owner, stream: &Stream, is_after_fault: bool) -> Result<Amendment> {
    let live_config = &owner.state.live_config;
    let live = live_config.reload()?;
    let settings = &live.settings;
    let ledger = &owner.reader.ledger;
    let mut config = owner.reader.config(stream)?;
    let domains = ledger.domains(stream.id).await?.into_iter().collect();
    let executors_in_use: Vec<ExecutorConfig> = config.executors(&domains).into_iter().cloned().collect();
    let models_that_answered = ledger.models_that_answered(stream.id).await?;
    // A program or an environment may be replaced only while none of its results could be compared with those of its
    // successor.
    let has_results = ledger.unit_counts(stream.id, None).await?.total() > 0;
    let may_replace_program = is_after_fault && !has_results;
    let scratch = tempfile::tempdir_in(&live_config.scratch)?;
    let draft = owner.reader.store.draft(scratch.path().into());

    let mut changes = SettingChanges { accepted: BTreeSet::new(), rejected: BTreeSet::new(), is_after_fault };
    for (frozen, source) in executors_with_sources(&mut config, settings) {
        if !executors_in_use.contains(frozen) {
            continue;
        }
        for model in frozen.models_mut() {
            if let Ok(current_model) = settings.model(&model.alias) {
                changes.review_model(model, current_model, &models_that_answered);
            }
        }
        let Ok(current) = ExecutorConfig::freeze(source.settings, settings, &owner.reader.project, &draft) else {
            continue;
        };
        // A stream's caps and templates were checked for a command with a model, or for one without.
        let is_same_kind =
            frozen.is_command() && current.is_command() && frozen.is_unmetered() == current.is_unmetered();
        if may_replace_program && is_same_kind {
            let program_files = current.command_files().into_iter().flat_map(|files| files.hashes());
            owner.reader.store.copy_from(&draft, program_files)?;
            changes.accept_after_fault(format!("{}.run", source.key), frozen, current);
        } else {
            changes.review_executor(&source.key, frozen, current);
        }
    }
    let named_domains = config.domains.iter_mut().map(|(name, domain)| (settings.domains.get(name), domain));
    for (written, frozen) in named_domains.chain([(None, &mut config.default)]) {
        let written = written.cloned().unwrap_or_default();
        let Ok(current) = DomainConfig::freeze(&written, settings, &owner.reader.project, &draft) else { continue };
        // Like `sandbox.env`, a server's variables may hold a token that has expired.
        if !has_results || frozen.mcp.has_same_programs(&current.mcp) {
            owner.reader.store.copy_from(&draft, current.mcp.home_files().hashes())?;
            changes.accept_after_fault("environment.mcp".into(), &mut frozen.mcp, current.mcp);
        } else {
            changes.reject_if_changed("environment.mcp", &frozen.mcp, &current.mcp);
        }
        if !may_replace_program {
            changes.reject_if_changed("environment", &frozen.environment, &current.environment);
            continue;
        }
        if let Some(files) = current.environment.build_files() {
            owner.reader.store.copy_from(&draft, draft.get(files)?.hashes().chain([files.hash]))?;
        }
        changes.accept_after_fault("environment".into(), &mut frozen.environment, current.environment);
    }
    changes.review_sandbox(&mut config.sandbox, &settings.sandbox);
    changes.review_limits(&config.limits, &settings.limits);
    Ok(Amendment { config, changes })
}

impl SettingChanges {
    pub(super) fn any_accepted(&self) -> bool {
        !self.accepted.is_empty()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for key in &self.accepted {
            warnings.push(format!("{key} has changed in hone.yaml, and the stream now uses the new value"));
        }
        for (key, reason) in &self.rejected {
            warnings.push(format!(
                "{key} has changed, but the stream keeps what it began with, {reason}; a new stream takes the change"
            ));
        }
        warnings
    }

    fn review_model(&mut self, frozen: &mut Model, current: Model, models_that_answered: &[String]) {
        let key = format!("models.{}", frozen.alias);
        if frozen.name != current.name && models_that_answered.contains(&frozen.alias) {
            self.rejected.insert((format!("{key}.name"), MODEL_HAS_DONE_WORK));
            return;
        }
        self.accept_after_fault(format!("{key}.name"), &mut frozen.name, current.name);
        self.accept_after_fault(format!("{key}.context"), &mut frozen.context, current.context);
        self.accept_after_fault(format!("{key}.max_output"), &mut frozen.max_output, current.max_output);
        self.accept_after_fault(format!("{key}.sees"), &mut frozen.sees, current.sees);
        self.accept_after_fault(format!("{key}.extra"), &mut frozen.extra, current.extra);
    }

    /// A difference in a model or in the program is reported under its own key. It is therefore removed from `current`
    /// before the executors are compared as a whole.
    fn review_executor(&mut self, key: &str, frozen: &mut ExecutorConfig, mut current: ExecutorConfig) {
        for (current_model, frozen_model) in current.models_mut().into_iter().zip(frozen.models()) {
            if current_model.alias == frozen_model.alias {
                current_model.clone_from(frozen_model);
            }
        }
        if frozen.agent_cli() == current.agent_cli()
            && let Some(frozen_program) = frozen.program_mut()
            && let Some(current_program) = current.program_mut()
        {
            self.accept_after_fault(format!("{key}.program"), frozen_program, current_program.clone());
            current_program.clone_from(frozen_program);
        }
        self.reject_if_changed(key, frozen, &current);
    }

    fn review_sandbox(&mut self, frozen: &mut SandboxSettings, current: &SandboxSettings) {
        self.accept_after_fault("sandbox.read".into(), &mut frozen.read, current.read.clone());
        self.accept_after_fault("sandbox.env".into(), &mut frozen.env, current.env.clone());
        self.accept_after_fault("sandbox.engine".into(), &mut frozen.engine, current.engine.clone());
        let SandboxSettings { read, env, engine, .. } = frozen.clone();
        let other_settings = SandboxSettings { read, env, engine, ..current.clone() };
        self.reject_if_changed("sandbox", frozen, &other_settings);
    }

    /// A change to `reply_bytes` or `min_free_bytes` is not reported.
    fn review_limits(&mut self, frozen: &Limits, current: &Limits) {
        let other_limits =
            Limits { reply_bytes: frozen.reply_bytes, min_free_bytes: frozen.min_free_bytes, ..*current };
        self.reject_if_changed("limits", frozen, &other_limits);
    }

    /// Gives a changed setting its new value if a fault stopped the stream, and rejects the change otherwise.
    fn accept_after_fault<T: PartialEq>(&mut self, key: String, frozen: &mut T, current: T) {
        if *frozen == current {
            return;
        }
        if self.is_after_fault {
            *frozen = current;
            self.accepted.insert(key);
        } else {
            self.rejected.insert((key, NOT_STOPPED_BY_FAULT));
        }
    }

    fn reject_if_changed<T: Serialize>(&mut self, key: &str, frozen: &T, current: &T) {
        if serde_json::to_value(frozen).ok() != serde_json::to_value(current).ok() {
            self.rejected.insert((key.into(), MUST_STAY_COMPARABLE));
        }
    }
}

/// The part of `hone.yaml` that a new stream would make an executor from.
#[derive(Clone)]
struct ExecutorSource<'a> {
    key: String,
    settings: &'a ExecutorSettings,
}

impl<'a> ExecutorSource<'a> {
    fn new(key: &str, settings: &'a ExecutorSettings) -> Self {
        Self { key: key.into(), settings }
    }

    /// Returns the source under `key` if `hone.yaml` sets it, and otherwise this one.
    fn overridden_by(&self, key: &str, settings: Option<&'a ExecutorSettings>) -> Self {
        match settings {
            Some(settings) => Self::new(key, settings),
            None => self.clone(),
        }
    }
}

fn executors_with_sources<'a>(
    config: &'a mut StreamConfig,
    settings: &'a Settings,
) -> Vec<(&'a mut ExecutorConfig, ExecutorSource<'a>)> {
    let executor = ExecutorSource::new("executor", &settings.executor);
    let editor = ExecutorSource::new("editor", &settings.editor);
    let selector = editor.overridden_by("selector", settings.selector.as_ref());
    let reflector = editor.overridden_by("reflector", settings.reflector.as_ref());
    let judge = selector.overridden_by("judge", settings.judge.as_ref());

    let mut pairs = vec![
        (&mut config.default.executor, executor.clone()),
        (&mut config.editor, editor),
        (&mut config.selector, selector),
        (&mut config.reflector, reflector),
    ];
    if let Some(frozen_judge) = &mut config.judge {
        pairs.push((frozen_judge, judge));
    }
    for (name, domain) in &mut config.domains {
        let domain_settings = settings.domains.get(name).and_then(|domain| domain.executor.as_ref());
        let source = executor.overridden_by(&format!("domains.{name}.executor"), domain_settings);
        pairs.push((&mut domain.executor, source));
    }
    pairs
}
