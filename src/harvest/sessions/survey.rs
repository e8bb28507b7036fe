//! Decides which sessions give a task, and says of each other one why it does not.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::conversation::SessionPrompts;
use super::logs::SavedSession;
use super::starting_point::{StartingPoint, find_starting_point};
use crate::api::harvest_sessions::{LeftOutSession, SessionMark};
use crate::config::{AgentCli, Settings};
use crate::git::CheckoutHistory;
use crate::screen::secrets::Secrets;

/// `task.md` adds a line end to a prompt, and sometimes a heading.
const PROMPT_MARGIN_BYTES: u64 = 32;

/// A session that gives a task. Its prompts include those of its forks.
pub(super) struct UsableSession {
    pub session: SavedSession,
    pub prompts: SessionPrompts,
    pub start: StartingPoint,
}

#[derive(Default)]
pub(super) struct SessionSurvey {
    pub usable: Vec<UsableSession>,
    pub left_out: Vec<LeftOutSession>,
    /// The prompts were masked for these.
    pub secrets: Secrets,
    /// These map a prompt's key, and the id of a session or of its fork, to a position in `usable`.
    by_key: HashMap<String, usize>,
    by_id: HashMap<(String, String), usize>,
}

impl SessionSurvey {
    pub(super) fn of(mut sessions: Vec<SavedSession>, history: &mut CheckoutHistory, settings: &Settings) -> Self {
        let secrets = secrets_near(&sessions, settings);
        // A fork must come after the session that it was made from.
        sessions.sort_by_key(|session| (session.created, session.forked_from.is_some()));
        let mut survey = Self::default();
        for mut session in sessions {
            match survey.examine(&mut session, &secrets, history, settings.limits.prompt_bytes) {
                Ok((prompts, start)) => {
                    survey.by_key.insert(prompts.key.clone(), survey.usable.len());
                    survey.by_id.insert(id_within(session.tool, &session.id), survey.usable.len());
                    survey.usable.push(UsableSession { session, prompts, start });
                }
                Err(reason) => survey.left_out.push(left_out(&session, reason)),
            }
        }
        Self { secrets, ..survey }
    }

    /// The error says why the session gives no task of its own.
    fn examine(
        &mut self,
        session: &mut SavedSession,
        secrets: &Secrets,
        history: &mut CheckoutHistory,
        max_prompt_bytes: u64,
    ) -> Result<(SessionPrompts, StartingPoint), String> {
        if session.is_subagent {
            return Err("it is a subagent's, so an agent wrote its prompt".into());
        }
        let prompts = SessionPrompts::take_from(session, secrets);
        if let Some(position) = self.original_of(session, prompts.as_ref()) {
            self.by_id.insert(id_within(session.tool, &session.id), position);
            let original = &mut self.usable[position];
            if let Some(prompts) = prompts {
                original.prompts.add_fork(prompts);
            }
            return Err(format!("it is a fork or a copy of {}, whose task gets its corrections", original.session.id));
        }
        let Some(prompts) = prompts else {
            if session.damaged_lines > 0 {
                return Err("its log is damaged, and what can be read of it holds no prompt".into());
            }
            return Err("you typed no prompt in it, slash commands aside".into());
        };
        if let Some(parent) = &session.forked_from {
            return Err(format!("it is a fork of {parent}, which gave no task, and so lacks its own beginning"));
        }
        if prompts.first.text.len() as u64 + PROMPT_MARGIN_BYTES > max_prompt_bytes {
            return Err("its prompt is longer than limits.prompt_bytes allows".into());
        }
        let start = find_starting_point(history, session, &prompts.first)?;
        Ok((prompts, start))
    }

    /// Codex names the session that a fork came from. The other tools copy its first prompt, with that prompt's time.
    fn original_of(&self, session: &SavedSession, prompts: Option<&SessionPrompts>) -> Option<usize> {
        let named = session.forked_from.as_ref().and_then(|parent| self.by_id.get(&id_within(session.tool, parent)));
        named.or_else(|| self.by_key.get(&prompts?.key)).copied()
    }
}

impl UsableSession {
    pub(super) fn marks(&self) -> Vec<SessionMark> {
        let first = &self.prompts.first;
        let conditions = [
            (SessionMark::Uncommitted, self.start.had_uncommitted_work == Some(true)),
            (SessionMark::AfterCommand, self.prompts.follows_a_command),
            (SessionMark::Subfolder, first.folder.subfolder != Path::new("")),
            (SessionMark::AbsolutePath, first.text.contains(&*first.folder.checkout.to_string_lossy())),
            (SessionMark::Attachment, first.has_attachment),
            (SessionMark::Masked, self.prompts.is_first_masked),
            (SessionMark::Damaged, self.session.damaged_lines > 0),
            (SessionMark::OldFormat, self.session.has_unmarked_prompts),
        ];
        conditions.into_iter().filter(|&(_, holds)| holds).map(|(mark, _)| mark).collect()
    }
}

pub(super) fn left_out(session: &SavedSession, reason: String) -> LeftOutSession {
    LeftOutSession { tool: session.tool, session: Some(session.id.clone()), file: session.file.clone(), reason }
}

fn id_within(tool: AgentCli, id: &str) -> (String, String) {
    (tool.to_string(), id.to_owned())
}

/// A user may have pasted a value from a `.env` file of the folder that they worked in, or of one above it.
fn secrets_near(sessions: &[SavedSession], settings: &Settings) -> Secrets {
    let mut folders = BTreeSet::new();
    for prompt in sessions.iter().filter_map(SavedSession::first_prompt) {
        folders.extend(prompt.folder.subfolder.ancestors().map(|folder| prompt.folder.checkout.join(folder)));
    }
    let mut secrets = Secrets::of_settings(settings);
    for folder in folders {
        secrets.add_env_files_at(&folder);
    }
    secrets
}
