//! Renders a session's prompt over its evidence, and runs it with the session's executor.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::kind::SessionKind;
use super::reply::{Checked, parse_reply};
use super::template_vars::{add_schema, default_vars, extend_vars};
use crate::error::Result;
use crate::executor::{Collect, Ending, McpSetup, Outputs, RunRequest, Services, WorkspaceSpec};
use crate::harness::Harness;
use crate::method::context::JobContext;
use crate::method::evidence::{EVIDENCE_FOLDER, Evidence, choose_pictures, fit_to_prompt};
use crate::model::Picture;
use crate::store::{Store, Tree};

/// A session that is ready to run. It can run more than once, with the same evidence.
pub(crate) struct Session<'a> {
    context: &'a JobContext<'a>,
    store: &'a Store,
    kind: SessionKind<'a>,
    evidence_files: Tree,
    pictures: Vec<Picture>,
    template_vars: Value,
    schema: Value,
}

struct SessionPrompt {
    text: String,
    /// So many bytes at the start are the same for sibling sessions, so a provider can cache them.
    shared_prefix_bytes: usize,
}

impl<'a> Session<'a> {
    /// `own_vars` are the template variables that belong to this kind of session.
    pub(crate) fn new(
        context: &'a JobContext<'a>,
        store: &'a Store,
        kind: SessionKind<'a>,
        mut evidence: Evidence<'_>,
        own_vars: Value,
    ) -> Result<Self> {
        let fitted = fit_to_prompt(&mut evidence, kind.executor, context.config.limits.evidence_chars)?;
        let job_vars = json!({
            "task": context.job.task,
            "searches": context.domain.executor.corpus().is_some(),
            "own_agent": context.domain.executor.injects_harness().is_some(),
            "injects": context.domain.executor.injects_harness() == Some(true),
            "imported": context.job.task.imported_from.is_some(),
            "guidance": context.domain.guidance,
            "always_on_cap": context.always_on_cap()?,
            "has_tools": kind.executor.has_tools(),
            "exhibits": fitted.sections,
            "omitted": fitted.omitted,
        });
        let mut template_vars = default_vars(context.config, kind.role);
        extend_vars(&mut template_vars, own_vars);
        extend_vars(&mut template_vars, job_vars);
        let schema = add_schema(&mut template_vars, context.templates, kind)?;
        let pictures = choose_pictures(&fitted.sections, kind.executor, evidence.store)?;
        Ok(Self { context, store, kind, evidence_files: evidence.files, pictures, template_vars, schema })
    }

    /// Runs a session that changes no file. If the schema or `accept` refuses the reply, the session runs once more
    /// and is told why.
    pub(crate) async fn ask<R: DeserializeOwned, T>(
        &self,
        read_only: Vec<(&'static str, Tree)>,
        accept: impl Fn(R) -> Checked<T>,
    ) -> Result<Checked<T>> {
        let spec =
            || WorkspaceSpec { read_only: read_only.clone(), collect: Collect::Nothing, ..WorkspaceSpec::default() };
        let (first_reply, _) = self.run(spec(), None).await?;
        let refusal = match first_reply.and_then(&accept) {
            Ok(accepted) => return Ok(Ok(accepted)),
            Err(refusal) => refusal,
        };
        let (second_reply, _) = self.run(spec(), Some(&refusal)).await?;
        Ok(second_reply.and_then(accept))
    }

    /// Runs the session once. On a retry, `last_refusal` says why its last reply was refused.
    pub(crate) async fn run<T: DeserializeOwned>(
        &self,
        mut spec: WorkspaceSpec,
        last_refusal: Option<&str>,
    ) -> Result<(Checked<T>, Outputs)> {
        let context = self.context;
        let prompt = self.render_prompt(last_refusal)?;
        let request = RunRequest {
            is_training_sample: false,
            role: self.kind.role,
            label: self.kind.label.map_or_else(|| context.job.unit.label(), String::from),
            prompt: prompt.text,
            shared_prefix_bytes: prompt.shared_prefix_bytes,
            pictures: &self.pictures,
            schema: Some(&self.schema),
            error: last_refusal,
            secrets: Some(&context.secrets),
            seed: context.seed(),
            timeout: None,
            harness: &Harness::default(),
            mcp: context.mcp_setup().filter(|_| self.kind.gets_mcp_servers()).map(McpSetup::optional),
            templates: context.templates,
            limits: &context.config.limits,
        };
        spec.read_only.push((EVIDENCE_FOLDER, self.evidence_files.clone()));
        let mut inputs: Vec<Tree> = spec.read_only.iter().map(|(_, tree)| tree.clone()).collect();
        inputs.push(spec.files.clone());

        let services = Services { store: self.store, ..context.services };
        let unchanged = Outputs { files: spec.files.clone(), ..Outputs::default() };
        let (run, outputs) = match self.kind.executor.run(services, &request, spec).await {
            Err(error) if context.can_pass_over(&error) => {
                return Ok((Err(self.masked(format!("the session failed: {error:#}"))), unchanged));
            }
            result => result?,
        };
        services.report_run(&run, &Vec::from_iter(&inputs))?;

        let reply = match run.ending {
            Ending::Finished => parse_reply(&run.message, &self.schema, self.kind.role, &context.secrets)?,
            ending => Err(format!("the session gave no reply: {ending}")),
        };
        Ok((reply.map_err(|refusal| self.masked(refusal)), outputs))
    }

    fn masked(&self, mut refusal: String) -> String {
        self.context.strict_verdict_filter.mask(&mut refusal);
        self.context.secrets.mask_in_place(&mut refusal);
        refusal
    }

    fn render_prompt(&self, last_refusal: Option<&str>) -> Result<SessionPrompt> {
        // A template marks where its shared part ends. The mark is random, so that no evidence can hold it.
        let cache_break = format!("{:032x}", fastrand::u128(..));
        let mut vars = self.template_vars.clone();
        vars["error"] = json!(last_refusal);
        vars["cache_break"] = json!(cache_break);
        let rendered = self.context.templates.render(&self.kind.prompt_template(), &vars)?;
        let (shared_part, own_part) = rendered.rsplit_once(&cache_break).unwrap_or(("", &rendered));

        // The evidence is masked already, but the task's prompt, the notes and the guidance among the variables are
        // not.
        let secrets = &self.context.secrets;
        let mut text = secrets.mask(&shared_part.replace(&cache_break, "")).into_owned();
        let shared_prefix_bytes = text.len();
        text.push_str(&secrets.mask(own_part));
        Ok(SessionPrompt { text, shared_prefix_bytes })
    }
}
