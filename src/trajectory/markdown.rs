//! Writes a trajectory as Markdown, for a person or a model to read.

use super::record::{RecordedCall, StepSource, Trajectory, TrajectoryStep};
use crate::text;

const MAX_REASONING_CHARS: usize = 2000;

/// One piece of a trajectory's page. A reader that lacks room can shorten each piece by its kind.
pub(crate) struct PagePart {
    pub kind: PagePartKind,
    /// This counts the agent's turns from 1.
    pub step: usize,
    pub text: String,
}

/// `call` counts the agent's own calls from 0.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PagePartKind {
    Heading,
    /// The agent thought or said this.
    Words,
    Input {
        call: usize,
    },
    Result {
        call: usize,
        failed: bool,
    },
    /// The agent saw this outside any one call's result, or a subagent did this.
    Observed,
}

#[derive(Default)]
struct PageWriter {
    parts: Vec<PagePart>,
    step: usize,
    call: usize,
}

impl Trajectory {
    pub(crate) fn markdown(&self) -> String {
        join_page_parts(&self.page_parts())
    }

    /// Leaves out the opening prompts, since the reader has the task and the harness already.
    pub(crate) fn page_parts(&self) -> Vec<PagePart> {
        let mut writer = PageWriter::default();
        for step in self.steps.iter().skip_while(|step| step.source != StepSource::Agent) {
            writer.add_step(step, &self.subagents);
        }
        writer.parts
    }
}

impl RecordedCall {
    /// Writes the call as a page shows it.
    pub(crate) fn page_input(&self) -> String {
        format!("> {}: {}", self.name, self.input())
    }
}

/// Each part takes a line of its own, and an empty line follows each step.
pub(crate) fn join_page_parts(parts: &[PagePart]) -> String {
    let mut page = String::new();
    for step in parts.chunk_by(|_, next| next.kind != PagePartKind::Heading) {
        for part in step {
            page += &part.text;
            page.push('\n');
        }
        page.push('\n');
    }
    page
}

impl PageWriter {
    fn add_step(&mut self, step: &TrajectoryStep, subagents: &[Trajectory]) {
        let is_agents = step.source == StepSource::Agent;
        self.step += usize::from(is_agents);
        let heading = if is_agents { format!("Step {}", self.step) } else { "The agent was told:".into() };
        self.add(PagePartKind::Heading, heading);
        if let Some(reasoning) = &step.reasoning {
            self.add(PagePartKind::Words, format!("(thinking) {}", text::clip(reasoning.trim(), MAX_REASONING_CHARS)));
        }
        self.add(if is_agents { PagePartKind::Words } else { PagePartKind::Observed }, step.message.trim().into());
        for call in &step.calls {
            self.add(PagePartKind::Input { call: self.call }, call.page_input());
            if let Some(subagent) = call.subagent.and_then(|index| subagents.get(index)) {
                self.add(PagePartKind::Observed, indented(&subagent.markdown()));
            }
            self.add(PagePartKind::Result { call: self.call, failed: call.failed }, call.result.trim_end().into());
            self.call += 1;
        }
        for observation in &step.observed {
            self.add(PagePartKind::Observed, observation.trim_end().into());
        }
    }

    fn add(&mut self, kind: PagePartKind, text: String) {
        if !text.is_empty() {
            self.parts.push(PagePart { kind, step: self.step, text });
        }
    }
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}
