//! `hone init` makes a project, and says what to type next.

use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::cli::print;
use crate::cli::transfer::describe_not_carried;
use crate::config::{AgentCli, Api};
use crate::error::Result;
use crate::model::providers::Provider;
use crate::project::Project;
use crate::project::stock::EXAMPLE_TASKS;
use crate::setup::{
    CitedPrice, FirstModel, ModelOptions, ProjectForRepository, RepositoryOptions, check_room_for_project,
    create_project, create_project_for_repository,
};
use crate::text::{self, count};

const MAX_LIST_CHARS: usize = 400;

#[derive(Args)]
pub(super) struct InitArgs {
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Take the agent, its files and MCP servers, and the setup and test commands from this git repository
    #[arg(long, value_name = "REPO", conflicts_with = "harness1")]
    from: Option<PathBuf>,
    /// The shell command that installs what the tests need [default: what the repository's files suggest]
    #[arg(long, value_name = "COMMAND", requires = "from", value_parser = NonEmptyStringValueParser::new())]
    setup: Option<String>,
    /// The shell command that runs the tests [default: what the repository's files suggest]
    #[arg(long, value_name = "COMMAND", requires = "from", value_parser = NonEmptyStringValueParser::new())]
    test: Option<String>,
    /// Whose model it is, which gives its API, address, key variable, limits and prices
    #[arg(long, value_name = "NAME", ignore_case = true, requires = "model")]
    provider: Option<Provider>,
    /// The model's name on its server; at Azure, the deployment's
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The server's address [default: the provider's, or http://127.0.0.1:8000/v1]
    #[arg(long)]
    url: Option<String>,
    /// The API to speak [default: the provider's best, or openai]
    #[arg(long)]
    api: Option<Api>,
    /// The name of the variable that holds the server's key [default: the provider's usual one]
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// Take prices and limits from this model in the table, as for an Azure deployment with a name of its own
    #[arg(long, value_name = "NAME", requires = "model")]
    priced_as: Option<String>,
    /// Take them from this copy of LiteLLM's model_prices_and_context_window.json, in place of hone's own
    #[arg(long, value_name = "FILE", requires = "model")]
    prices: Option<PathBuf>,
    /// Run tasks with this tool, in place of the built-in agent
    #[arg(long, value_name = "TOOL")]
    agent: Option<AgentCli>,
    /// Also serve the Harness-1 search model through vLLM, on so many GPUs
    #[arg(long, value_name = "GPUS", num_args = 0..=1, default_missing_value = "1", value_parser = clap::value_parser!(u8).range(1..=2))]
    harness1: Option<u8>,
}

impl InitArgs {
    pub(super) async fn run(self) -> Result<()> {
        check_room_for_project(&self.dir)?;
        if let Some(path) = self.from.clone() {
            let options = RepositoryOptions { path, setup: self.setup.clone(), test: self.test.clone() };
            print_for_repository(&create_project_for_repository(&self.dir, &options, self.model_options()).await?);
            return Ok(());
        }
        let model = FirstModel::resolve(&self.model_options()).await?;
        let project = create_project(&self.dir, &model, self.harness1)?;
        let commands = if self.harness1.is_some() {
            ["hone index PATH --name documents", "hone doctor", "hone search QUERY --corpus documents"]
                .map(String::from)
                .into()
        } else {
            vec!["hone doctor".into(), format!("hone run {EXAMPLE_TASKS}")]
        };
        let mut lines = vec![format!("Made a project in {}.", project.root.display())];
        lines.extend(model_and_next_steps(&project, &model, self.model.is_some(), commands));
        print_notes(&model);
        print::result(lines.join("\n"));
        Ok(())
    }

    fn model_options(&self) -> ModelOptions {
        ModelOptions {
            provider: self.provider,
            name: self.model.clone(),
            url: self.url.clone(),
            api: self.api,
            key_env: self.key_env.clone(),
            agent_cli: self.agent,
            prices: self.prices.clone(),
            priced_as: self.priced_as.clone(),
        }
    }
}

fn print_notes(model: &FirstModel) {
    for note in &model.notes {
        print::progress(format!("note: {note}"));
    }
}

fn print_for_repository(made: &ProjectForRepository) {
    let ProjectForRepository { project, repository, model, tests, import, .. } = made;
    let mut lines = vec![format!("Made a project in {} for {}.", project.root.display(), repository.display())];
    lines.extend_from_slice(&made.choices);
    if import.written.is_empty() {
        lines.push("The repository has no instructions, skills or hooks yet, so harness/ starts empty.".into());
    } else {
        let files = text::one_line(&import.written.join(", "), MAX_LIST_CHARS);
        lines.push(format!("harness/ has {} from it: {files}", count(import.written.len(), "file")));
    }
    if !import.mcp_servers.is_empty() {
        lines.push(format!("Its MCP servers are in hone.yaml: {}", import.mcp_servers.join(", ")));
    }
    lines.extend(describe_not_carried(import).lines().map(String::from));

    let passed = tests.count.map_or("The tests".into(), |passed| count(passed, "test"));
    let sources = tests.recipe.sources.join(", ");
    let found_in = if sources.is_empty() { String::new() } else { format!(", which go by {sources}") };
    lines.push(format!("{passed} passed in the sandbox with these commands{found_in}:"));
    lines.push(format!("  setup: {}", tests.recipe.setup));
    lines.push(format!("  test:  {}", tests.recipe.test));

    let harvest = format!("hone harvest {} --out tasks", text::shell_word(&repository.to_string_lossy()));
    lines.extend(model_and_next_steps(project, model, made.has_model, vec![harvest]));
    print_notes(model);
    print::warnings(&import.warnings);
    print::result(lines.join("\n"));
}

/// The steps end with `commands`.
fn model_and_next_steps(project: &Project, model: &FirstModel, has_model: bool, commands: Vec<String>) -> Vec<String> {
    let mut lines = if has_model {
        vec![describe_model(model), "Next:".into()]
    } else {
        vec!["Name your model and its server in hone.yaml. Then:".into()]
    };
    let folder = print::shell_path(&project.root);
    if folder != "." {
        lines.push(format!("  cd {folder}"));
    }
    if let Some(variable) = &model.key_env
        && std::env::var_os(variable).is_none()
    {
        lines.push(format!("  export {variable}=YOUR_KEY"));
    }
    lines.extend(commands.iter().map(|command| format!("  {command}")));
    lines
}

fn describe_model(model: &FirstModel) -> String {
    let FirstModel { name, url, context, max_output, .. } = model;
    let mut text =
        format!("The model is {name} at {url}, with a context of {context} tokens and replies of up to {max_output}.");
    if let Some(CitedPrice { price, source }) = &model.price {
        let input = f64::from(price.input);
        let output = f64::from(price.output);
        text += &format!("\nA million tokens cost ${input} in and ${output} out ({source}).");
    }
    text
}
