//! One run of a user's agent in a sandbox that can reach the gateway: starts it, and decides how it ended.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::arguments::{has_mark, with_prompt};
use crate::config::{Model, PROMPT_FILE_MARK, PROMPT_MARK};
use crate::error::{Outage, Result, bail};
use crate::executor::command::{command_ending, request_line};
use crate::executor::command_line::{COPIES_FOLDER, CommandLine};
use crate::executor::gateway::{GatewayConnection, NO_TIMEOUT};
use crate::executor::tool_runner::folder_variables;
use crate::executor::{Ending, RunRequest, RunResult, StartFailure};
use crate::model::{Gateway, GatewayFailure};
use crate::sandbox::{CommandOutput, GuestCommand, ProcessStatus, SandboxInstance};
use crate::store::Tree;
use crate::text;

// The makers' SDKs read the first name of each list, and LiteLLM, LangChain and LlamaIndex read the others.
const OPENAI_URL_VARIABLES: [&str; 2] = ["OPENAI_BASE_URL", "OPENAI_API_BASE"];
const ANTHROPIC_URL_VARIABLES: [&str; 3] = ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"];
const KEY_VARIABLES: [&str; 2] = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"];
/// Without these, the OpenAI Agents SDK uploads each run's transcript, and LiteLLM downloads a list of prices.
const OFFLINE_VARIABLES: [(&str, &str); 2] =
    [("OPENAI_AGENTS_DISABLE_TRACING", "1"), ("LITELLM_LOCAL_MODEL_COST_MAP", "True")];
const MAX_OUTAGE_DETAIL_CHARS: usize = 600;
/// An uncaught error is printed within this many lines of the end.
const LAST_LINES: usize = 30;

/// HTTP clients and the makers' SDKs report a timeout in these words.
static TIMEOUT_WORDS: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"(?i)timed out|timeout ?(?:error|exception)|readtimeout"));

pub(super) struct CommandRun<'a> {
    pub command_line: &'a CommandLine,
    /// These are the copies of the agent's files, by their paths in the home folder.
    pub copies: &'a Tree,
    pub model: &'a Model,
    pub reads_harness_itself: bool,
    pub request: &'a RunRequest<'a>,
    pub time: Duration,
}

impl CommandRun<'_> {
    /// The result has no trajectory yet.
    pub(super) async fn run(
        &self,
        connection: &GatewayConnection<'_>,
        instance: &mut SandboxInstance,
    ) -> Result<RunResult> {
        let gateway = connection.gateway;
        let launch = self.prepare_launch(connection, instance).await?;
        let (ending, message) = match instance.run_until(launch, gateway.until_limit_reached(self.time)).await {
            Ok(Ok(output)) => (self.ending(&output, gateway)?, output.stdout.trim().to_owned()),
            Ok(Err(reason)) => bail!(self.command_line.cannot_start(reason)),
            // The sandbox had started, so the program broke it. That is an ending, and not an outage.
            Err(broken) => (Ending::Crashed(broken.to_string()), String::new()),
        };
        let failed_to_start = (gateway.requests() == 0).then_some(StartFailure::BeforeRequest);
        Ok(RunResult { ending, message, trajectory: None, elapsed: gateway.time_used(), failed_to_start })
    }

    async fn prepare_launch(
        &self,
        connection: &GatewayConnection<'_>,
        instance: &mut SandboxInstance,
    ) -> Result<GuestCommand> {
        let prompt = &self.request.prompt;
        let argv = self.command_line.argv(&instance.home);
        let prompt_path = format!("{}/prompt.md", instance.tmp);
        let has_prompt_file = has_mark(&argv, PROMPT_FILE_MARK);
        if has_prompt_file {
            let written = instance.write(&prompt_path, prompt).await?;
            written.map_err(|reason| self.command_line.cannot_start(reason))?;
        }

        let mut launch =
            GuestCommand::new(with_prompt(&argv, prompt, &prompt_path)?, NO_TIMEOUT, self.request.limits.reply_bytes);
        if !has_prompt_file && !has_mark(&argv, PROMPT_MARK) {
            launch.stdin = request_line(self.request);
        }
        launch.env.extend(gateway_variables(connection));
        launch.env.extend(folder_variables(&instance.work));
        launch.env.insert("HONE_SEED".into(), self.request.seed.to_string());
        launch.env.insert("HONE_MODEL".into(), self.model.name.clone());
        if self.runs_copied_module(&argv) {
            launch.env.insert("PYTHONPATH".into(), format!("{}/{COPIES_FOLDER}", instance.home));
        }
        Ok(launch)
    }

    /// Returns whether the command line has `-m NAME`, where `NAME` is a Python package or module among the copies.
    fn runs_copied_module(&self, argv: &[String]) -> bool {
        argv.windows(2).filter(|pair| pair[0] == "-m").any(|pair| {
            let package = format!("{COPIES_FOLDER}/{}", pair[1].split('.').next().unwrap_or_default());
            self.copies.has_folder(&package) || self.copies.contains_key(format!("{package}.py").as_str())
        })
    }

    fn ending(&self, output: &CommandOutput, gateway: &Gateway<'_>) -> Result<Ending> {
        // These failures outrank the exit status, since an agent may catch an error and end as if all were well.
        let has_overflowed = match (gateway.unresolved_failure(), gateway.own_timeout(reports_timeout(output))) {
            (Some(GatewayFailure::Provider(error)), _) => return Err(error),
            (_, Some(outage)) => bail!(outage),
            (Some(GatewayFailure::Garbled), None) => return Ok(Ending::Unparsable),
            (Some(GatewayFailure::Overflow { .. }), None) => true,
            (None, None) => false,
        };
        if gateway.is_out_of_requests() {
            return Ok(Ending::OutOfSteps);
        }
        let ending = command_ending(self.command_line, output)?;
        if has_overflowed && ending != Ending::OutOfTime {
            return Ok(Ending::OutOfContext);
        }
        // An agent that has called its model and ends well has got past what the gateway does not serve.
        let may_have_needed_it = matches!(ending, Ending::Crashed(_)) || gateway.requests() == 0;
        if may_have_needed_it && let Some(error) = gateway.turned_away_error() {
            return Err(error);
        }
        // An edit can break an agent before its first request only if the agent reads the harness itself.
        let may_be_caused_by_harness = self.reads_harness_itself && output.status != ProcessStatus::SUCCESS;
        if gateway.requests() == 0 && !may_be_caused_by_harness {
            let printed = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
            let printed = text::clip(printed.trim(), MAX_OUTAGE_DETAIL_CHARS);
            let printed = text::one_line(&printed, 2 * MAX_OUTAGE_DETAIL_CHARS);
            let printed = if printed.is_empty() { "it printed nothing" } else { &printed };
            let detail = format!("{}; {printed}", output.status);
            bail!(Outage::NoModelRequest { program: self.command_line.display_name(), detail });
        }
        Ok(ending)
    }
}

fn reports_timeout(output: &CommandOutput) -> bool {
    let last_lines = output.stderr.lines().rev().take(LAST_LINES);
    last_lines.chain(output.stdout.trim_end().lines().next_back()).any(|line| TIMEOUT_WORDS.is_match(line))
}

fn gateway_variables(connection: &GatewayConnection<'_>) -> BTreeMap<String, String> {
    let GatewayConnection { gateway, address, .. } = connection;
    let mut variables = BTreeMap::from(OFFLINE_VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables.extend(OPENAI_URL_VARIABLES.map(|name| (name.to_owned(), format!("{address}/v1"))));
    variables.extend(ANTHROPIC_URL_VARIABLES.map(|name| (name.to_owned(), address.clone())));
    variables.extend(KEY_VARIABLES.map(|name| (name.to_owned(), gateway.key.clone())));
    variables
}
