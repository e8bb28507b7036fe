//! Runs a harvest of saved sessions, gets the user's consent for a model, and shows what was found.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{PathBuf, absolute};

use clap::Args;

use super::connection::OwnerConnection;
use super::describe::{table, table_with_heading};
use super::print::{self, OutputFormat};
use crate::api::harvest::HarvestRequest;
use crate::api::harvest_sessions::{
    HarvestSessionsRequest, ModelDisclosure, SessionLogFolders, SessionTask, SessionTaskState, SessionsReport,
};
use crate::config::AgentCli;
use crate::error::{Problem, Result, bail, ensure};
use crate::git::short_id;
use crate::project::Project;
use crate::text::{self, count};

const MAX_PROMPT_CHARS: usize = 40;

#[derive(Args)]
pub(super) struct SessionArgs {
    /// Make the tasks from what you asked Claude Code, Codex and OpenCode in the repository
    #[arg(long, conflicts_with = "commits")]
    pub sessions: bool,
    /// Read only the sessions of these tools
    #[arg(long, value_name = "TOOL", value_delimiter = ',', requires = "sessions")]
    tool: Vec<AgentCli>,
    /// Send your prompts to the editor's model, which finds the corrections and words the rubrics
    #[arg(long, requires = "sessions")]
    ask_model: bool,
    /// Leave out a session log of an unknown format, instead of stopping
    #[arg(long, requires = "sessions")]
    skip_unknown: bool,
    /// Show what the sessions would give, and write and send nothing
    #[arg(long, requires = "sessions")]
    dry_run: bool,
}

impl SessionArgs {
    /// `common` holds the arguments that both kinds of harvest take.
    pub(super) async fn run(self, project: &Project, common: HarvestRequest, format: OutputFormat) -> Result<()> {
        let request = HarvestSessionsRequest {
            repository: common.repository,
            out: common.out,
            logs: self.log_folders(),
            test: common.test,
            skip_unknown: self.skip_unknown,
            dry_run: self.dry_run,
            ask_model: self.ask_model,
            consent: None,
            max_usd: common.max_usd,
        };
        let harvest = async |connection: &mut OwnerConnection| {
            let request = with_consent(connection, request.clone()).await?;
            connection.send(&request).await
        };
        let report = OwnerConnection::with(project, harvest).await?;
        format.print(&report, |report| describe_sessions(report, &request))?;
        if let Some(problem) = report.stopped {
            bail!(problem);
        }
        let hint = "sessions are matched by the path that they ran in, so a moved checkout has none; \
                    CLAUDE_CONFIG_DIR, CODEX_HOME and XDG_DATA_HOME move the folders that were searched";
        ensure!(!report.tasks.is_empty(), Problem::new("no session gave a task", hint));
        Ok(())
    }

    /// Finds each folder as its tool does.
    fn log_folders(&self) -> SessionLogFolders {
        let folder_in = |variable| absolute(PathBuf::from(std::env::var_os(variable)?)).ok();
        let folder = |tool, variable, under_home| {
            let is_wanted = self.tool.is_empty() || self.tool.contains(&tool);
            folder_in(variable).or_else(|| Some(folder_in("HOME")?.join(under_home))).filter(|_| is_wanted)
        };
        let opencode_folder =
            |variable, under_home| Some(folder(AgentCli::Opencode, variable, under_home)?.join("opencode"));
        SessionLogFolders {
            claude: folder(AgentCli::Claude, "CLAUDE_CONFIG_DIR", ".claude"),
            codex: folder(AgentCli::Codex, "CODEX_HOME", ".codex"),
            opencode: opencode_folder("XDG_DATA_HOME", ".local/share"),
            opencode_settings: opencode_folder("XDG_CONFIG_HOME", ".config"),
        }
    }
}

/// Says what would go to the model before anything does. The flag is consent enough, but a terminal is asked too.
async fn with_consent(
    connection: &mut OwnerConnection,
    request: HarvestSessionsRequest,
) -> Result<HarvestSessionsRequest> {
    if !request.ask_model || request.dry_run {
        return Ok(request);
    }
    let preview = connection.send(&HarvestSessionsRequest { dry_run: true, ..request.clone() }).await?;
    let mut consent = None;
    if let Some(disclosure) = preview.disclosure {
        print::progress(format!("The following goes {}", describe_disclosure(&disclosure)));
        if is_confirmed()? {
            consent = Some(disclosure.digest);
        }
    }
    Ok(HarvestSessionsRequest { ask_model: consent.is_some(), consent, ..request })
}

fn is_confirmed() -> Result<bool> {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(true);
    }
    print::progress("Send them? [y/N]");
    let Some(line) = tokio::task::block_in_place(|| std::io::stdin().lines().next()) else { return Ok(false) };
    Ok(matches!(line?.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn describe_disclosure(disclosure: &ModelDisclosure) -> String {
    format!(
        "to the model {} at {}:\n  \
        the first prompt of {}, {}, and what the agent last wrote before each of those\n  \
        ({} in all, with secrets masked)",
        disclosure.model,
        disclosure.host,
        count(disclosure.sessions, "session"),
        count(disclosure.later_prompts, "later prompt"),
        count(disclosure.characters, "character"),
    )
}

fn describe_sessions(report: &SessionsReport, request: &HarvestSessionsRequest) -> String {
    let searched = report.searched.iter();
    let mut text = table(searched.map(|logs| {
        [logs.tool.to_string(), count(logs.sessions, "session"), format!("in {}", print::shell_path(&logs.folder))]
    }));
    if !report.tasks.is_empty() {
        text += &format!("\n{}", describe_tasks(&report.tasks));
    }
    if !report.left_out.is_empty() {
        text += "\nLeft out:\n";
    }
    for left_out in &report.left_out {
        let name = left_out.session.clone().unwrap_or_else(|| print::shell_path(&left_out.file));
        text += &format!("  {} {name}: {}\n", left_out.tool, left_out.reason);
    }
    if !report.tasks.is_empty() {
        text += &format!("\n{}{}", describe_model_use(report, request), describe_ending(report, request));
    }
    text
}

fn describe_tasks(tasks: &[SessionTask]) -> String {
    let rows = tasks.iter().map(|task| {
        let marks: Vec<String> = task.marks.iter().map(ToString::to_string).collect();
        [
            task.id.clone(),
            task.state.to_string(),
            short_id(&task.commit).to_owned(),
            task.corrections.to_string(),
            text::one_line(&task.prompt, MAX_PROMPT_CHARS),
            marks.join(", "),
        ]
    });
    let mut text = table_with_heading(["task", "state", "commit", "corrections", "prompt", "marks"], rows);
    let marks: BTreeSet<_> = tasks.iter().flat_map(|task| &task.marks).collect();
    for mark in marks {
        text += &format!("  {mark}: {}\n", mark.meaning());
    }
    let unknown = tasks.iter().filter(|task| task.uncommitted_work.is_none()).count();
    if unknown > 0 {
        text +=
            &format!("  For {}, the log does not say whether there was uncommitted work.\n", count(unknown, "task"));
    }
    text
}

fn describe_model_use(report: &SessionsReport, request: &HarvestSessionsRequest) -> String {
    let tokens = count(report.bill.tokens, "token");
    let mut text = match report.bill.usd {
        _ if report.bill.tokens == 0 => "No model was asked.\n".to_owned(),
        Some(usd) => format!("Asking the model cost {usd} and {tokens}.\n"),
        None => format!("Asking the model took {tokens}.\n"),
    };
    let Some(disclosure) = &report.disclosure else { return text };
    text += "Until a model has read a session, its corrections are what you typed after stopping the agent, or while it worked.\n";
    text += &format!("With --ask-model, the following would go {}\n", describe_disclosure(disclosure));
    if !(request.ask_model && request.dry_run) {
        text += "--ask-model --dry-run shows those texts.\n";
    }
    for excerpt in &disclosure.excerpts {
        text += &format!("\nThe first prompt:\n{}\n", text::fence(&excerpt.prompt));
        for later in &excerpt.later_prompts {
            if !later.reply_before.is_empty() {
                text += &format!("The agent:\n{}\n", text::fence(&later.reply_before));
            }
            text += &format!("You:\n{}\n", text::fence(&later.text));
        }
    }
    text
}

fn describe_ending(report: &SessionsReport, request: &HarvestSessionsRequest) -> String {
    let out = print::shell_path(&request.out);
    let tasks = count(report.tasks.len(), "task");
    let new = report.tasks.iter().filter(|task| task.state == SessionTaskState::New).count();
    let mut text = if request.dry_run {
        format!("\nNothing was written. {out} would hold {tasks} from sessions, {new} of them new.\n")
    } else {
        format!("\n{out} holds {tasks} from sessions, {new} of them new. Only you can read them.\n")
    };
    text +=
        "Read them first: running these tasks sends their prompts to your models, and grading sends their rubrics.\n";
    text
}
