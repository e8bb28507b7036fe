//! Runs a harness's hooks inside the tool loop.

use serde_json::{Value, json};

use super::Ending;
use super::clock::{Clock, Halt};
use crate::harness::hooks::Event;
use crate::sandbox::{Output, Status};
use crate::text;

const BLOCK: Status = Status::Exited(2);

/// What the hooks of one event had to say.
#[derive(Default)]
pub(super) struct Ruling {
    pub block: Option<String>,
    pub notes: Vec<String>,
}

impl Clock<'_> {
    /// Returns what they tell the agent.
    pub(super) async fn opening_hooks(&mut self) -> Result<Vec<String>, Halt> {
        let start = self.fire(Event::SessionStart, &["startup"], json!({"source": "startup"})).await?;
        let submit = self.fire(Event::UserPromptSubmit, &[], json!({"prompt": self.assignment.prompt})).await?;
        if let Some(reason) = submit.block {
            return Err(Halt::Ended(Ending::Blocked(text::headline(&reason, 400))));
        }
        Ok([start.notes, submit.notes].concat())
    }

    /// The first of `names` is the one that hooks are told.
    pub(super) async fn before_tool(&mut self, names: &[&str], input: &Value) -> Result<Ruling, Halt> {
        self.fire(Event::PreToolUse, names, json!({"tool_name": names[0], "tool_input": input})).await
    }

    /// Adds to `result` what the hooks said, before the call and after it.
    pub(super) async fn after_tool(
        &mut self,
        names: &[&str],
        input: &Value,
        before: Ruling,
        result: &mut String,
    ) -> Result<(), Halt> {
        if !self.time_left.is_zero() {
            let facts = json!({"tool_name": names[0], "tool_input": input, "tool_response": result});
            let after = self.fire(Event::PostToolUse, names, facts).await?;
            result.extend(
                before.notes.iter().chain(&after.notes).chain(&after.block).map(|note| format!("\n[hook] {note}")),
            );
        }
        Ok(())
    }

    pub(super) async fn fire(&mut self, event: Event, names: &[&str], mut facts: Value) -> Result<Ruling, Halt> {
        let mut ruling = Ruling::default();
        for hook in self.assignment.harness.hooks.matching(event, names) {
            facts["hook_event_name"] = json!(event);
            facts["cwd"] = self.cell().await?.work.as_str().into();
            let output = self.shell(&hook.command, facts.to_string() + "\n", hook.timeout).await?;
            self.hooks_fired += 1;
            match output {
                Ok(output) => ruling.hear(event, &output),
                Err(why) => ruling.notes.push(format!("a hook did not start: {why}")),
            }
        }
        Ok(ruling)
    }
}

impl Ruling {
    pub(super) fn refusal(&self) -> Option<String> {
        self.block.as_ref().map(|reason| format!("A hook blocked this call: {reason}"))
    }

    fn hear(&mut self, event: Event, output: &Output) {
        let said: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        let specific = &said["hookSpecificOutput"];
        let reason = match output.status {
            BLOCK => Some(output.stderr.as_str()),
            Status::SUCCESS if said["decision"] == "block" => Some(said["reason"].as_str().unwrap_or_default()),
            Status::SUCCESS if specific["permissionDecision"] == "deny" => {
                Some(specific["permissionDecisionReason"].as_str().unwrap_or_default())
            }
            Status::SUCCESS => None,
            // A broken hook blocks nothing, but whoever reads the trajectory should see that it broke.
            _ => return self.notes.push(format!("a hook failed: {}", text::clip(&output.transcript(), 500))),
        };
        if let Some(reason) = reason.map(str::trim) {
            self.block
                .get_or_insert_with(|| if reason.is_empty() { "no reason was given".into() } else { reason.into() });
        }
        let speaks_plainly = matches!(event, Event::SessionStart | Event::UserPromptSubmit) && !said.is_object();
        let note = if speaks_plainly { Some(output.stdout.as_str()) } else { specific["additionalContext"].as_str() };
        self.notes.extend(note.map(str::trim).filter(|note| !note.is_empty()).map(String::from));
    }
}
