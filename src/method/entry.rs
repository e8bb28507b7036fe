//! Writes a task's library entry: `EXPERIENCE.md`, `adoption.json` and the adopted tree.
//!
//! Invariant: no time and no cost enters an entry, so a resumed run writes the same one.

use std::fmt::Write;

use anyhow::Result;

use super::reflect::{Judgement, Reply};
use super::{Choice, Work};
use crate::experience::{self, Experience, Lesson};
use crate::store::{Stored, Tree};
use crate::text;

const OBSERVATIONS: usize = 5;

impl Work<'_> {
    pub(super) fn entry(
        &self,
        choice: &Choice,
        reply: Reply,
        fallback: Option<&str>,
    ) -> Result<(Experience, Stored<Tree>)> {
        let store = self.host.store;
        let Lesson { cue, lesson, evidence, confidence } = reply.lesson.unwrap_or_default();
        let lesson = Lesson {
            cue: self.line(&cue, 200),
            lesson: self.line(&lesson, 1500),
            evidence: self.line(&evidence, 1000),
            confidence: self.line(&confidence, 20),
        };
        let task = self.line(&self.job.task.prompt, 300);
        let mut experience = Experience { task, adopted: choice.adopted, lesson, memorised: Vec::new() };

        let mut files = Tree::default();
        let mut body = format!("# {}\n\n{}\n", if choice.adopted { "Adopted" } else { "Kept the base" }, choice.why);
        body.extend(
            choice.fallback.iter().map(|why| format!("\nThe selector's reply was refused: {}\n", self.line(why, 300))),
        );
        body.extend(fallback.map(|why| {
            format!("\nThere is no lesson, since the reflector's reply was refused: {}\n", self.line(why, 300))
        }));
        if choice.adopted {
            let adopted = store.get(self.job.history.rollout(choice.winner)?.harness)?;
            let diff = store.diff(&store.get(self.domain.harness)?, &adopted)?;
            writeln!(body, "\n{}", text::fence(&text::printable(&text::clip(&diff, 4000))))?;
            files.graft("harness", &adopted);
            experience.memorised = self.memorised(&adopted, store)?;
        }
        if !experience.memorised.is_empty() {
            writeln!(body, "\nThe lines under `memorised` above are true of this task alone. Do not copy them.")?;
        }
        if !reply.edits.is_empty() {
            writeln!(body, "\n## What each edit did\n")?;
        }
        for Judgement { candidate, component, change, observed, verdict } in reply.edits.iter().take(100) {
            writeln!(
                body,
                "- {}",
                self.line(
                    &format!("{candidate}, {component}: {change} Observed: {observed} Verdict: {verdict}."),
                    1000
                )
            )?;
        }
        write!(body, "\n## What was tried\n\n{}", self.tried()?)?;

        let adoption = serde_json::to_string_pretty(choice)? + "\n";
        for (name, text) in [(experience::FILE, experience.document(body.trim())?), ("adoption.json", adoption)] {
            files.insert(name.parse()?, store.put_bytes(text.as_bytes())?);
        }
        Ok((experience, store.put(&files)?))
    }

    fn tried(&self) -> Result<String> {
        let (store, mut list) = (self.host.store, String::new());
        for (unit, rollout) in self.job.history.rollouts() {
            let Some(author) = unit.author() else { continue };
            let edit = self.job.history.edit(author)?;
            let (start, harness) = (store.get(edit.start)?, store.get(edit.harness)?);
            let paths: Vec<&str> = start.differences(&harness).into_iter().map(|path| &**path).collect();
            let summary = match &edit.fallback {
                Some(why) => format!("fell back to the harness it started from: {why}"),
                None if paths.is_empty() => format!("changed nothing. {}", edit.notes),
                None => format!("changed {}. {}", paths.join(", "), edit.notes),
            };
            writeln!(list, "- {unit} {}", self.line(&summary, 500))?;
            for decision in edit.decisions.iter().take(100) {
                writeln!(list, "  - decided: {}", self.line(&decision.to_string(), 400))?;
            }
            let observations = rollout.contrast.iter().flat_map(|contrast| &contrast.observations);
            for seen in observations.filter(|seen| !seen.noise).take(OBSERVATIONS) {
                writeln!(list, "  - {}: {}", seen.id, self.line(&seen.text, 300))?;
            }
        }
        Ok(list)
    }

    /// A task's own markers are excused while it runs, but the library serves other tasks too.
    fn line(&self, text: &str, max: usize) -> String {
        let mut line = text::headline(text, max);
        self.strict_tripwire.mask(&mut line);
        line
    }
}
