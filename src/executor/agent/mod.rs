//! The built-in agent: a small tool loop in which every component of a harness acts.

mod context;
mod hooks;
mod tools;

use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::context::Context;
use super::{Assignment, Ending, Host, Run, json_in};
use crate::config::Model;
use crate::harness::Document;
use crate::harness::hooks::Event;
use crate::model::{Chat, Completion, Reply};
use crate::sandbox::{Broken, Cell, Launch, Output};
use crate::trajectory::{Source, Step, Trajectory};
use crate::unit::{HARNESS_FOLDER, Role};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spec {
    pub model: Model,
    pub max_steps: u32,
    pub temperature: Option<f64>,
}

/// A subagent draws on the same steps and the same clock as the agent that called it.
struct Agent<'a> {
    spec: &'a Spec,
    host: Host<'a>,
    assignment: &'a Assignment<'a>,
    cell: Option<&'a mut Cell>,
    steps_left: u32,
    time_left: Duration,
    hooks_fired: u64,
}

/// One context: what the model is sent, and the whole record of it.
struct Conversation {
    context: Context,
    tools: Vec<Value>,
    trajectory: Trajectory,
    is_subagent: bool,
}

/// Why a conversation stopped before its final message.
enum Halt {
    Ended(Ending),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Broken> for Halt {
    fn from(broken: Broken) -> Self {
        Self::Ended(Ending::Crashed(broken.to_string()))
    }
}

/// With no `cell` there are no tools, and the session is a single reply.
pub(super) async fn run(
    spec: &Spec,
    host: Host<'_>,
    assignment: &Assignment<'_>,
    time: Duration,
    cell: Option<&mut Cell>,
) -> Result<Run> {
    let mut agent = Agent { spec, host, assignment, cell, steps_left: spec.max_steps, time_left: time, hooks_fired: 0 };
    let mut conversation = agent.begin(None, &assignment.prompt)?;
    let result = async {
        agent.opening_hooks(&mut conversation).await?;
        agent.converse(&mut conversation).await
    };
    let (ending, message) = match result.await {
        Ok(message) => (Ending::Finished, message),
        Err(Halt::Ended(ending)) => {
            let unanswered = conversation.trajectory.turns().last().filter(|step| step.calls.is_empty());
            (ending, unanswered.map(|step| step.message.clone()).unwrap_or_default())
        }
        Err(Halt::Failed(error)) => return Err(error),
    };
    let trajectory = Trajectory { hooks_fired: Some(agent.hooks_fired), ..conversation.trajectory };
    Ok(Run { ending, message, trajectory: Some(trajectory), elapsed: time - agent.time_left })
}

impl Conversation {
    fn tell(&mut self, text: &str) {
        self.context.tell(text);
        self.trajectory.steps.push(Step::said(Source::User, text));
    }
}

impl Agent<'_> {
    fn begin(&self, subagent: Option<&Document>, prompt: &str) -> Result<Conversation> {
        let Assignment { role, harness, templates, .. } = self.assignment;
        let view = json!({"harness": harness, "subagent": subagent, "has_tools": self.cell.is_some()});
        let system = templates.render(if *role == Role::Rollout { "agent.md" } else { "session.md" }, &view)?;
        let tools = if self.cell.is_some() { templates.render_json("tools.json", &view)? } else { json!([]) };
        let tools: Vec<Value> = serde_json::from_value(tools).context("template tools.json does not give a list")?;
        Ok(Conversation {
            context: Context::new(&self.spec.model, &system, prompt, &tools, *role != Role::Rollout),
            tools,
            trajectory: Trajectory {
                agent: subagent.map_or("hone", |subagent| &subagent.name).into(),
                version: env!("CARGO_PKG_VERSION").into(),
                model: Some(self.spec.model.name.clone()),
                steps: vec![Step::said(Source::System, &system), Step::said(Source::User, prompt)],
                ..Trajectory::default()
            },
            is_subagent: subagent.is_some(),
        })
    }

    async fn converse(&mut self, conversation: &mut Conversation) -> Result<String, Halt> {
        let schema = self.assignment.schema;
        let (mut owes_json, mut was_held_back) = (false, false);
        loop {
            self.steps_left = self.steps_left.checked_sub(1).ok_or(Halt::Ended(Ending::OutOfSteps))?;
            // A session's last step is kept for its reply.
            let closing = schema.filter(|_| owes_json || self.steps_left == 0);
            if closing.is_some() && self.cell.is_some() {
                self.nudge(conversation, "reply")?;
            }
            let Some(reply) = self.ask(conversation, closing).await? else {
                self.nudge(conversation, "garbled")?;
                continue;
            };
            let ids = conversation.context.hear(&reply);
            let Reply { text, reasoning, calls, usage, cut_short, .. } = reply;
            conversation.trajectory.steps.push(Step { message: text.clone(), reasoning, usage, ..Step::default() });
            if closing.is_some() {
                return Ok(text);
            }
            if !calls.is_empty() {
                for (call, id) in calls.iter().zip(ids) {
                    let result = self.call(conversation, call).await?;
                    conversation.context.answer(&id, &result);
                }
            } else if schema.is_some() {
                if json_in(&text).is_some() {
                    return Ok(text);
                }
                owes_json = true;
            } else if cut_short {
                self.nudge(conversation, "cut")?;
            } else if conversation.is_subagent {
                return Ok(text);
            } else {
                let facts = json!({"last_assistant_message": text, "stop_hook_active": was_held_back});
                let Some(reason) = self.fire(Event::Stop, &[], facts).await?.block else { return Ok(text) };
                was_held_back = true;
                conversation.tell(&reason);
            }
        }
    }

    /// `None` if the model wrote a call that its server could not parse.
    async fn ask(&mut self, conversation: &mut Conversation, schema: Option<&Value>) -> Result<Option<Reply>, Halt> {
        self.check_time()?;
        let Spec { model, temperature, .. } = self.spec;
        let client =
            self.host.clients.get(&model.alias).with_context(|| format!("there is no model `{}`", model.alias))?;
        let tools = if schema.is_some() { &[] } else { conversation.tools.as_slice() };
        conversation.context.make_room();
        loop {
            let messages = conversation.context.messages();
            let chat = Chat { model, messages, tools, schema, temperature: *temperature, seed: self.assignment.seed };
            match client.chat(&chat, self.host.meter).await? {
                Completion::Reply(reply) => {
                    self.time_left = self.time_left.saturating_sub(reply.elapsed);
                    return Ok(Some(reply));
                }
                Completion::Garbled => return Ok(None),
                Completion::Overflow if conversation.context.shrink() => {}
                Completion::Overflow => return Err(Halt::Ended(Ending::OutOfContext)),
            }
        }
    }

    fn nudge(&self, conversation: &mut Conversation, reason: &str) -> Result<()> {
        conversation.tell(&self.assignment.templates.render("nudge.md", &json!({"reason": reason}))?);
        Ok(())
    }

    fn check_time(&self) -> Result<(), Halt> {
        if self.time_left.is_zero() { Err(Halt::Ended(Ending::OutOfTime)) } else { Ok(()) }
    }

    fn cell(&mut self) -> Result<&mut Cell> {
        self.cell.as_deref_mut().context("this session has no tools")
    }

    /// Runs a shell command on the unit's clock.
    async fn shell(&mut self, command: &str, stdin: String, limit: Duration) -> Result<Result<Output, String>, Halt> {
        self.check_time()?;
        let mut launch = Launch::shell(command, limit.min(self.time_left), self.assignment.limits.tool_output_chars);
        let cell = self.cell()?;
        let folders =
            [("HONE_HARNESS", format!("{}/{HARNESS_FOLDER}", cell.work)), ("CLAUDE_PROJECT_DIR", cell.work.clone())];
        (launch.stdin, launch.env) = (stdin, folders.map(|(name, path)| (name.into(), path)).into());
        let started = std::time::Instant::now();
        let output = cell.run(launch).await?;
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        Ok(output)
    }
}
