//! The built-in agent's loop: ask the model, make the tool calls in its reply, and repeat until it has finished.

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::conversation::Conversation;
use super::tool_call::{call_with_hooks, record_of_call};
use super::tools::{AgentToolResult, ToolContext};
use crate::config::Model;
use crate::error::{Error, Outage, Result, format_error};
use crate::executor::tool_runner::{EarlyExit, ToolRunner};
use crate::executor::{Ending, RunRequest, RunResult, Services, last_json_in};
use crate::harness::PromptDocument;
use crate::harness::hooks::HookEvent;
use crate::model::{ChatRequest, Completion, ModelReply, Picture, ToolCall};
use crate::trajectory::Trajectory;

/// After this many cut replies in a row, or this many garbled ones, another request would only waste more money.
const MAX_BAD_REPLIES_IN_A_ROW: u32 = 4;

/// The state of one run. A subagent uses the same steps and the same time as the agent that started it.
pub(super) struct Agent<'a> {
    pub model: &'a Model,
    pub temperature: Option<f64>,
    pub services: Services<'a>,
    pub request: &'a RunRequest<'a>,
    pub runner: ToolRunner<'a>,
    pub steps_left: u32,
}

impl Agent<'_> {
    pub(super) async fn run(mut self) -> Result<RunResult> {
        self.runner.start_mcp_servers().await?;
        let time_allowed = self.runner.time_left;
        let mut conversation = self.start_conversation(None, &self.request.prompt)?;
        conversation.window.mark_shared_prefix(self.request.shared_prefix_bytes);
        conversation.window.add_pictures(self.request.pictures.to_vec());
        let (ending, message) = match self.run_hooks_and_loop(&mut conversation).await {
            Ok(message) => (Ending::Finished, message),
            Err(EarlyExit::Ended(ending)) => (ending, conversation.partial_message()),
            Err(EarlyExit::Failed(error)) => return Err(error),
        };
        let trajectory = Trajectory { hooks_fired: Some(self.runner.hooks_fired), ..conversation.trajectory };
        Ok(RunResult {
            ending,
            message,
            trajectory: Some(trajectory),
            elapsed: time_allowed - self.runner.time_left,
            failed_to_start: None,
        })
    }

    fn start_conversation(&self, subagent: Option<&PromptDocument>, prompt: &str) -> Result<Conversation> {
        Conversation::start(self.model, self.services.sandbox, &self.runner, subagent, prompt)
    }

    async fn run_hooks_and_loop(&mut self, conversation: &mut Conversation) -> Result<String, EarlyExit> {
        for note in self.runner.run_opening_hooks().await? {
            conversation.add_user_text(&note);
        }
        self.run_loop(conversation).await
    }

    /// Returns the final message of the agent or subagent.
    async fn run_loop(&mut self, conversation: &mut Conversation) -> Result<String, EarlyExit> {
        let schema = self.request.schema;
        let mut replied_without_json = false;
        let mut stop_was_blocked = false;
        let mut garbled_in_a_row = 0;
        let mut cut_in_a_row = 0;
        loop {
            if self.steps_left == 0 {
                return Err(EarlyExit::Ended(Ending::OutOfSteps));
            }
            self.steps_left -= 1;

            // A session must give its JSON reply on its last step, or right after it has tried to finish without one.
            let must_reply = schema.is_some() && (replied_without_json || self.steps_left == 0);
            if must_reply && self.runner.has_sandbox() {
                self.nudge(conversation, "reply")?;
            }
            let enforced_schema = if must_reply { schema } else { None };
            let Some(mut reply) = self.ask_model(conversation, enforced_schema).await? else {
                garbled_in_a_row += 1;
                if garbled_in_a_row == MAX_BAD_REPLIES_IN_A_ROW {
                    return Err(self.give_up_on_garbled_replies());
                }
                self.nudge(conversation, "garbled")?;
                continue;
            };
            garbled_in_a_row = 0;
            cut_in_a_row = if reply.cut_short { cut_in_a_row + 1 } else { 0 };
            let has_reasoning = reply.turn.reasoning.is_some();
            conversation.add_reply(&mut reply);
            let text = reply.turn.text;

            if must_reply {
                if reply.cut_short && last_json_in(&text).is_none() {
                    return Err(EarlyExit::Ended(Ending::OutOfOutput));
                }
                return Ok(text);
            }
            if cut_in_a_row == MAX_BAD_REPLIES_IN_A_ROW {
                // A harness can teach an agent to be brief. Only the settings can give a model more room to reason,
                // or give a session more room.
                if self.request.is_session() || has_reasoning {
                    return Err(self.output_limit_error().into());
                }
                return Err(EarlyExit::Ended(Ending::OutOfOutput));
            }

            if !reply.turn.calls.is_empty() {
                self.make_calls(conversation, &reply.turn.calls).await?;
            } else if let Some(schema) = schema {
                // A first reply that breaks the schema is refused with the reasons. A retry has no such second chance, so
                // the server is asked to hold it to the schema.
                let is_retry = self.request.error.is_some();
                if last_json_in(&text).is_some_and(|reply| !is_retry || jsonschema::is_valid(schema, &reply)) {
                    return Ok(text);
                }
                replied_without_json = true;
            } else if reply.cut_short {
                self.nudge(conversation, "cut")?;
            } else if conversation.is_subagent {
                return Ok(text);
            } else {
                let hook_input = json!({"last_assistant_message": text, "stop_hook_active": stop_was_blocked});
                let hooks = self.runner.run_hooks(HookEvent::Stop, None, hook_input).await?;
                let Some(reason) = hooks.block_reason else { return Ok(text) };
                stop_was_blocked = true;
                conversation.add_user_text(&reason);
            }
        }
    }

    /// Returns `None` if the reply is garbled, which means that the model's server could not parse a tool call in it.
    async fn ask_model(
        &mut self,
        conversation: &mut Conversation,
        schema: Option<&Value>,
    ) -> Result<Option<ModelReply>, EarlyExit> {
        self.runner.check_time_left()?;
        let client = self.services.client(self.model)?;
        conversation.window.shrink_to_fit();
        loop {
            let chat = ChatRequest {
                model: self.model,
                messages: conversation.window.messages(),
                tools: &conversation.tool_declarations,
                schema,
                temperature: self.temperature,
                seed: self.request.seed,
                is_training_sample: false,
            };
            match client.chat(&chat, self.services.meter).await? {
                Completion::Reply(reply) => {
                    self.runner.spend_time(reply.elapsed);
                    return Ok(Some(reply));
                }
                Completion::Garbled => return Ok(None),
                Completion::Overflow(overflow) => {
                    if !conversation.window.shrink() {
                        overflow.check_may_exceed_context(self.model).map_err(Error::from)?;
                        return Err(EarlyExit::Ended(Ending::OutOfContext));
                    }
                }
            }
        }
    }

    async fn make_calls(&mut self, conversation: &mut Conversation, calls: &[ToolCall]) -> Result<(), EarlyExit> {
        for call in calls {
            let mut result = self.make_and_record_call(conversation, call).await?;
            if let Some(secrets) = self.request.secrets {
                secrets.mask_in_place(&mut result);
            }
            conversation.window.add_tool_result(&call.id, &result);
        }
        let pictures = std::mem::take(&mut conversation.pending_pictures);
        conversation.window.add_pictures(pictures);
        Ok(())
    }

    /// Returns what the model is told. The call is recorded in the last step even if it ends the run.
    async fn make_and_record_call(
        &mut self,
        conversation: &mut Conversation,
        call: &ToolCall,
    ) -> Result<String, EarlyExit> {
        let arguments = serde_json::from_str::<Map<String, Value>>(&call.arguments).map(Value::Object);
        let next_subagent = conversation.trajectory.subagents.len();
        let outcome = match &arguments {
            Ok(arguments) => self.call_if_offered(conversation, &call.name, arguments).await,
            Err(error) => Ok(Err(format!("The arguments are not one JSON object: {error}"))),
        };

        let mut record = record_of_call(call, arguments.ok(), &outcome, self.request.limits);
        if conversation.trajectory.subagents.len() > next_subagent {
            record.subagent = Some(next_subagent);
        }
        let result = record.result.clone();
        if let Some(step) = conversation.trajectory.steps.last_mut() {
            step.calls.push(record);
        }

        // A failure around the agent is no evidence, so it must not pass for a run that ran out of time.
        if !matches!(outcome, Err(EarlyExit::Failed(_))) {
            self.runner.check_time_left()?;
        }
        outcome.map(|_| result)
    }

    async fn call_if_offered(
        &mut self,
        conversation: &mut Conversation,
        name: &str,
        arguments: &Value,
    ) -> Result<AgentToolResult, EarlyExit> {
        let offered = conversation.offered_tools();
        if !offered.contains(&name) {
            return Ok(Err(format!("There is no tool `{name}`. The tools are: {}.", offered.join(", "))));
        }
        let mut context = CallingAgent { agent: self, conversation };
        call_with_hooks(&mut context, name, arguments).await
    }

    /// Sends the model the text that `nudge.md` has for this reason.
    fn nudge(&self, conversation: &mut Conversation, reason: &str) -> Result<()> {
        let text = self.request.templates.render("nudge.md", &json!({"reason": reason}))?;
        conversation.add_user_text(&text);
        Ok(())
    }

    /// A harness can teach an agent to write its calls, so a rollout's failure is evidence. A session's is not.
    fn give_up_on_garbled_replies(&self) -> EarlyExit {
        if !self.request.is_session() {
            return EarlyExit::Ended(Ending::Unparsable);
        }
        let alias = &self.model.alias;
        let count = MAX_BAD_REPLIES_IN_A_ROW;
        format_error!("the model `{alias}` wrote {count} tool calls in a row that its server could not parse").into()
    }

    fn output_limit_error(&self) -> Error {
        Outage::OutputLimit { model: self.model.alias.clone(), max_output: self.model.max_output }.into()
    }
}

/// The agent, and the conversation in which it has called a tool.
struct CallingAgent<'call, 'run> {
    agent: &'call mut Agent<'run>,
    conversation: &'call mut Conversation,
}

#[async_trait]
impl<'run> ToolContext<'run> for CallingAgent<'_, 'run> {
    fn request(&self) -> &'run RunRequest<'run> {
        self.agent.request
    }

    fn model(&self) -> &'run Model {
        self.agent.model
    }

    fn runner(&mut self) -> &mut ToolRunner<'run> {
        &mut self.agent.runner
    }

    fn is_subagent(&self) -> bool {
        self.conversation.is_subagent
    }

    fn show_picture(&mut self, picture: Picture) {
        self.conversation.pending_pictures.push(picture);
    }

    async fn run_subagent(&mut self, subagent: &PromptDocument, prompt: &str) -> Result<String, EarlyExit> {
        let mut subagent_conversation = self.agent.start_conversation(Some(subagent), prompt)?;
        // One step is reserved, so that the caller can still answer.
        let reserved_steps = self.agent.steps_left.min(1);
        self.agent.steps_left -= reserved_steps;
        let result = self.agent.run_loop(&mut subagent_conversation).await;
        self.agent.steps_left += reserved_steps;
        self.conversation.trajectory.subagents.push(subagent_conversation.trajectory);
        result
    }
}
