//! The search agent's loop: ask the model, run its calls between the harness's hooks, and record each step.

use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::episode::Episode;
use super::messages::TOOLS_TEMPLATE;
use super::prompt::SearchPrompt;
use super::sources::SearchSources;
use super::tool_names::END_SEARCH;
use super::turn::{SearchCall, SearchToolResult, SearchTurn};
use super::wire::{self, PolicyClient, PolicyReply, TurnToRecord};
use crate::error::{Context, Error, Result};
use crate::executor::tool_runner::{EarlyExit, ToolRunner};
use crate::executor::{Ending, RunRequest};
use crate::harness::hooks::HookEvent;
use crate::model::{Completion, Overflow};
use crate::search::turns::TurnWriter;
use crate::text;
use crate::trajectory::{RecordedCall, StepSource, TrajectoryStep};

/// The model is asked again this many times in a row, after replies that neither take a turn nor end the episode.
const MAX_RETRIES: u32 = 3;
/// This mask keeps a seed within the range of a signed 32-bit number.
const SEED_MASK: u32 = i32::MAX as u32;
/// After the server finds a prompt too long, the token budget becomes this share of that prompt.
const PERCENT_KEPT_AFTER_OVERFLOW: usize = 80;
const MAX_BLOCK_REASON_CHARS: usize = 400;
const MAX_PROGRESS_INPUT_CHARS: usize = 120;

pub(super) struct SearchAgent<'a> {
    pub policy: PolicyClient<'a>,
    pub max_turns: usize,
    pub request: &'a RunRequest<'a>,
    pub on_progress: &'a (dyn Fn(String) + Sync),
    pub tool_runner: ToolRunner<'a>,
    pub episode: Episode<'a>,
    pub steps: Vec<TrajectoryStep>,
    pub turn_writer: TurnWriter,
}

/// What has gone wrong since the last turn that was taken.
#[derive(Default)]
struct SearchRetries {
    count: u32,
    /// If a Stop hook refused to let the episode end, this is its reason.
    stop_block: Option<String>,
}

impl SearchRetries {
    /// Returns the ending of an episode that has used up its retries.
    fn ending(&self) -> Ending {
        match &self.stop_block {
            Some(reason) => Ending::Blocked(text::one_line(reason, MAX_BLOCK_REASON_CHARS)),
            None => Ending::Unparsable,
        }
    }
}

impl SearchAgent<'_> {
    pub(super) async fn run(&mut self, task: String, sources: &dyn SearchSources) -> Result<Ending> {
        match self.take_turns(task, sources).await {
            Ok(()) => Ok(Ending::Finished),
            Err(EarlyExit::Ended(ending)) => Ok(ending),
            Err(EarlyExit::Failed(error)) => Err(error),
        }
    }

    async fn take_turns(&mut self, task: String, sources: &dyn SearchSources) -> Result<(), EarlyExit> {
        let tools = self.tool_definitions()?;
        self.steps.push(TrajectoryStep::from_message(StepSource::User, &task));
        let hook_notes = self.tool_runner.run_opening_hooks().await?;
        let task = [vec![task], hook_notes].concat().join("\n\n");

        let mut retries = SearchRetries::default();
        let mut seed = self.request.seed;
        while self.episode.turns.len() < self.max_turns {
            self.tool_runner.check_time_left()?;
            let reminder = self.reminder(&retries)?;
            // The prompt of a retry is the same each time, so its seed must not be.
            seed = seed.wrapping_add(1);
            let reply = self.ask(&task, reminder, &tools, seed & SEED_MASK).await?;
            let reasoning = reply.content.reasoning.join("\n");
            let calls = wire::parse_calls(&reply.content);
            self.record_reply(&reply, &reasoning);

            // As in training, a call to end the search drops the other calls of its reply.
            let end_call = calls.iter().flatten().find(|call| call.tool == END_SEARCH);
            if let Some(call) = end_call {
                self.record_call(call, &SearchToolResult::default());
            }
            if end_call.is_some() || reply.content.answer.is_some() {
                retries.stop_block = self.run_stop_hooks(&retries).await?;
                if retries.stop_block.is_none() {
                    return Ok(());
                }
            } else if let Some(calls) = calls {
                let turn = SearchTurn { reasoning, calls, chat_turn: reply.chat_turn, ..SearchTurn::default() };
                self.run_calls(turn, sources).await?;
                retries = SearchRetries::default();
                continue;
            }

            retries.count += 1;
            let retry_message = self.retry_message(&retries)?;
            self.steps.push(TrajectoryStep::from_message(StepSource::User, &retry_message));
            if retries.count > MAX_RETRIES {
                return Err(EarlyExit::Ended(retries.ending()));
            }
        }
        Err(EarlyExit::Ended(Ending::OutOfSteps))
    }

    fn tool_definitions(&self) -> Result<Vec<Value>> {
        let tools = self.request.templates.render_json(TOOLS_TEMPLATE, &json!({}))?;
        serde_json::from_value(tools).context("template search-tools.json does not give a list")
    }

    /// Returns the message, if any, that the next prompt ends with.
    fn reminder(&self, retries: &SearchRetries) -> Result<Option<String>> {
        if retries.count > 0 {
            return Ok(Some(self.retry_message(retries)?));
        }
        if self.episode.should_curate() {
            return Ok(Some(self.episode.messages.render("nudge")?));
        }
        Ok(None)
    }

    fn retry_message(&self, retries: &SearchRetries) -> Result<String> {
        match &retries.stop_block {
            Some(reason) => Ok(reason.clone()),
            None => self.episode.messages.render("retry"),
        }
    }

    /// Asks the model for its next reply, with a shorter prompt each time that the server finds the prompt too long.
    async fn ask(
        &mut self,
        task: &str,
        reminder: Option<String>,
        tools: &[Value],
        seed: u32,
    ) -> Result<PolicyReply, EarlyExit> {
        let mut prompt = SearchPrompt::new(task, &self.episode, reminder);
        let mut last_overflow: Option<Overflow> = None;
        loop {
            let budget = self.episode.token_budget;
            let length = block_in_place(|| prompt.fit(budget, |prompt| wire::harmony_tokens(prompt, tools).len()));
            if length > budget {
                if let Some(overflow) = last_overflow {
                    overflow.check_may_exceed_context(self.policy.model).map_err(Error::from)?;
                }
                return Err(EarlyExit::Ended(Ending::OutOfContext));
            }
            self.episode.last_prompt_tokens = length;
            match self.policy.ask(&prompt, tools, seed).await? {
                Completion::Reply(mut reply) => {
                    self.tool_runner.spend_time(reply.elapsed);
                    block_in_place(|| self.record_for_training(&prompt, tools, &mut reply))?;
                    return Ok(reply);
                }
                // An empty reply holds no call, so it is retried like any other that cannot be parsed.
                Completion::Garbled => return Ok(PolicyReply::default()),
                // The length is counted in Harmony's tokens, and another model's tokenizer can count more.
                Completion::Overflow(overflow) => {
                    self.episode.token_budget = length * PERCENT_KEPT_AFTER_OVERFLOW / 100;
                    last_overflow = Some(overflow);
                }
            }
        }
    }

    fn record_for_training(
        &mut self,
        prompt: &SearchPrompt<'_>,
        tools: &[Value],
        reply: &mut PolicyReply,
    ) -> Result<()> {
        let Some(sent) = reply.sent.take() else { return Ok(()) };
        let api = self.policy.services.client(self.policy.model)?.api();
        let calls = &wire::parse_calls(&reply.content).unwrap_or_default();
        let chat_turn = reply.chat_turn.as_ref();
        let turn =
            TurnToRecord { wire: self.policy.wire, api, prompt, tools, content: &reply.content, chat_turn, calls };
        self.turn_writer.push(&turn.with(sent))
    }

    /// Returns the reason if a hook refuses to let the episode end.
    async fn run_stop_hooks(&mut self, retries: &SearchRetries) -> Result<Option<String>, EarlyExit> {
        let input = json!({
            "stop_hook_active": retries.stop_block.is_some(),
            "curated": self.episode.memory.curated.len(),
        });
        let result = self.tool_runner.run_hooks(HookEvent::Stop, None, input).await?;
        Ok(result.block_reason)
    }

    async fn run_calls(&mut self, turn: SearchTurn, sources: &dyn SearchSources) -> Result<(), EarlyExit> {
        let mut results = Vec::new();
        for call in &turn.calls {
            let result = self.run_call_with_hooks(call, sources).await?;
            self.record_call(call, &result);
            results.push(result);
        }
        self.episode.end_turn(turn, results)?;
        Ok(())
    }

    /// A hook may refuse the call, replace its arguments, or change its result.
    async fn run_call_with_hooks(
        &mut self,
        call: &SearchCall,
        sources: &dyn SearchSources,
    ) -> Result<SearchToolResult, EarlyExit> {
        let mut hook_result = self.tool_runner.run_pre_tool_hooks(&call.tool, &call.arguments).await?;
        if let Some(refusal) = hook_result.refusal() {
            return Ok(SearchToolResult::failure(refusal));
        }
        let arguments = hook_result.updated_input.take().unwrap_or_else(|| call.arguments.clone());
        let call = SearchCall { tool: call.tool.clone(), arguments };
        let mut result = self.episode.run_call(&call, sources).await?;
        self.tool_runner.run_post_tool_hooks(&call.tool, &call.arguments, hook_result, &mut result.text).await?;
        Ok(result)
    }

    fn record_reply(&mut self, reply: &PolicyReply, reasoning: &str) {
        self.steps.push(TrajectoryStep {
            message: reply.content.answer.clone().unwrap_or_default(),
            reasoning: if reasoning.is_empty() { None } else { Some(reasoning.into()) },
            usage: reply.usage,
            ..TrajectoryStep::default()
        });
    }

    /// Adds a call to the step of the reply that made it, and reports it to a user who is watching.
    fn record_call(&mut self, call: &SearchCall, result: &SearchToolResult) {
        let recorded = RecordedCall {
            name: call.tool.clone(),
            arguments: call.arguments.clone(),
            result: result.text.clone(),
            failed: result.failed,
            subagent: None,
        };
        let turn_number = self.episode.turns.len() + 1;
        let input = text::one_line(&recorded.input(), MAX_PROGRESS_INPUT_CHARS);
        let found = self.episode.memory.pool.len();
        let curated = self.episode.memory.curated.len();
        (self.on_progress)(format!("turn {turn_number}: {} {input} ({found} found, {curated} curated)", call.tool));
        if let Some(step) = self.steps.last_mut() {
            step.calls.push(recorded);
        }
    }
}
