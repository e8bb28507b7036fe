//! `hone init`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::print;
use crate::config::Tool;
use crate::ops::init::{self, EXAMPLE_TASKS, FirstModel};

#[derive(Args)]
pub(super) struct Init {
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The address of an OpenAI-compatible server
    #[arg(long, default_value = "http://127.0.0.1:8000/v1")]
    url: String,
    /// The model's name on that server
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The name of the variable that holds the server's key
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// Run tasks with this tool, in place of the built-in agent
    #[arg(long, value_name = "TOOL")]
    agent: Option<Tool>,
    /// Also serve the Harness-1 search model through vLLM, on so many GPUs
    #[arg(long, value_name = "GPUS", num_args = 0..=1, default_missing_value = "1", value_parser = clap::value_parser!(u8).range(1..=2))]
    harness1: Option<u8>,
}

impl Init {
    pub(super) fn run(self) -> Result<()> {
        let first = if self.model.is_none() { "Name your model and its server in hone.yaml. Then:" } else { "Next:" };
        let project = init::project(
            &self.dir,
            &FirstModel {
                url: self.url,
                name: self.model.unwrap_or("your-model".into()),
                key_env: self.key_env,
                tool: self.agent,
            },
            self.harness1,
        )?;
        let (before, last) = match self.harness1 {
            Some(_) => ("  hone index PATH --name documents\n", "search QUERY --corpus documents".into()),
            None => ("", format!("run {EXAMPLE_TASKS}")),
        };
        let folder = print::path(&project.root);
        let enter = if folder == "." { String::new() } else { format!("  cd {folder}\n") };
        print::say(format!(
            "Made a project in {}.\n{first}\n{enter}{before}  hone doctor\n  hone {last}",
            project.root.display()
        ));
        Ok(())
    }
}
