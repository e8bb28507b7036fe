//! Writes the files of a new project.
//!
//! Invariant: no existing file is replaced.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use include_dir::{Dir, include_dir};

use super::first_model::FirstModel;
use super::model_options::invalid_options;
use super::model_yaml::model_yaml;
use crate::config::{self, Settings};
use crate::error::{Problem, Result, bail};
use crate::library::Library;
use crate::project::Project;
use crate::project::stock::{SEARCH_HARNESS, STOCK, unpack};

static DEMO_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures/demo");

/// The sandbox needs Linux. Anywhere else, the demo's settings turn it off.
pub(crate) const DEMO_HAS_SANDBOX: bool = cfg!(target_os = "linux");

const LIBRARY_FOLDER: &str = "library";
const AGENT_CLI_STEPS: u32 = 100;
const BUILT_IN_AGENT_STEPS: u32 = 40;

/// Fails if the folder is a project already, or if something else stands where its library would go.
pub(crate) fn check_room_for_project(folder: &Path) -> Result<()> {
    if folder.join(config::FILE).exists() {
        let what = format!("{} is a project already", folder.display());
        bail!(Problem::bad_input(what, "edit its hone.yaml, or name another folder"));
    }
    let library = folder.join(LIBRARY_FOLDER);
    if !is_missing_or_empty(&library) && !Library::at(library.clone()).was_made_by_hone() {
        let what = format!("{} is in the way of the project's library", library.display());
        bail!(Problem::bad_input(what, "name a new folder: hone init DIR"));
    }
    Ok(())
}

/// The folder must have passed `check_room_for_project`.
pub(crate) fn create_project(folder: &Path, model: &FirstModel, harness1_gpus: Option<u8>) -> Result<Project> {
    let settings = settings_yaml(model, harness1_gpus)?;
    Settings::parse(&settings).map_err(invalid_options)?;
    for stock_folder in STOCK.dirs() {
        let path = stock_folder.path();
        if path != Path::new(SEARCH_HARNESS) && is_missing_or_empty(&folder.join(path)) {
            unpack(stock_folder, folder)?;
        }
    }
    Library::at(folder.join(LIBRARY_FOLDER)).create()?;
    let schema_file = folder.join(config::SCHEMA_FILE);
    if !schema_file.exists() {
        fs::write(schema_file, serde_json::to_string_pretty(&config::settings_schema())? + "\n")?;
    }
    fs::write(folder.join(config::FILE), settings)?;
    Project::find(folder)
}

fn settings_yaml(model: &FirstModel, harness1_gpus: Option<u8>) -> Result<String> {
    let search = match harness1_gpus {
        Some(gpus) => format!(include_str!("../../library/harness1.yaml"), gpus = gpus),
        None => String::new(),
    };
    let executor_kind = match model.agent_cli {
        Some(agent_cli) => agent_cli.to_string(),
        None => "agent".into(),
    };
    Ok(format!(
        include_str!("../../library/hone.yaml"),
        alias = model.alias,
        model = model_yaml(model)?,
        kind = executor_kind,
        steps = if model.agent_cli.is_some() { AGENT_CLI_STEPS } else { BUILT_IN_AGENT_STEPS },
        search = search
    ))
}

pub(crate) fn create_demo_project(folder: &Path) -> Result<Project> {
    if !is_missing_or_empty(folder) {
        bail!(Problem::bad_input(format!("{} is not empty", folder.display()), "name a new folder: hone demo DIR"));
    }
    unpack(&DEMO_FILES, folder)?;
    if !DEMO_HAS_SANDBOX {
        let mut settings_file = OpenOptions::new().append(true).open(folder.join(config::FILE))?;
        settings_file.write_all(b"sandbox: {kind: none}\n")?;
    }
    Project::find(folder)
}

fn is_missing_or_empty(folder: &Path) -> bool {
    !folder.exists() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}
