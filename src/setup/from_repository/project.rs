//! Checks the repository, has its tests tried, and then writes the project and imports the agent's files.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf, absolute};

use serde_json::json;
use tokio::task::block_in_place;

use super::agent::choose_agent;
use super::trial::{PassedTests, find_passing_recipe, recipes_to_try};
use crate::api::import_export::TransferReport;
use crate::config::{self, AgentCli, Settings};
use crate::error::{Context, Problem, Result, bail};
use crate::git::UserRepository;
use crate::harness::layout::{AgentCliLayout, ImportedHarness};
use crate::import_export::{IfEmpty, WriteOptions, import_harness};
use crate::project::Project;
use crate::records::reader::ProjectReader;
use crate::sandbox::remove_tree;
use crate::screen::verdicts::VerdictFilter;
use crate::setup::first_model::FirstModel;
use crate::setup::init::create_project;
use crate::setup::model_options::ModelOptions;
use crate::store::Store;
use crate::text;

const MAX_PATH_LIST_CHARS: usize = 300;

pub(crate) struct RepositoryOptions {
    pub path: PathBuf,
    /// Each of these commands replaces the one that the repository suggests.
    pub setup: Option<String>,
    pub test: Option<String>,
}

pub(crate) struct ProjectForRepository {
    pub project: Project,
    pub repository: PathBuf,
    pub model: FirstModel,
    /// This is true if the user or hone has named a model.
    pub has_model: bool,
    /// These sentences say which agent and model were chosen, and why.
    pub choices: Vec<String>,
    pub tests: PassedTests,
    pub import: TransferReport,
}

/// The folder must have passed `check_room_for_project`.
pub(crate) async fn create_project_for_repository(
    folder: &Path,
    options: &RepositoryOptions,
    mut model_options: ModelOptions,
) -> Result<ProjectForRepository> {
    let repository = UserRepository::open(&options.path)?;
    let existing_folder = nearest_existing_folder(folder)?;
    check_repository(&repository, &existing_folder)?;
    let recipes = recipes_to_try(&repository, options.setup.as_deref(), options.test.as_deref())?;
    let choices = choose_agent(&repository.root, &mut model_options);
    let model = FirstModel::resolve(&model_options).await?;

    // The cache lies on the project's own disk, so that it can be moved into the project and no setup runs twice.
    let cache = tempfile::Builder::new().prefix(".hone-init-").tempdir_in(&existing_folder);
    let cache = cache.with_context(|| format!("cannot write in {}", existing_folder.display()))?;
    let trial = find_passing_recipe(&repository, recipes, cache.path()).await;
    // A setup may leave read-only folders, which a temporary folder cannot remove by itself.
    let tests = trial.inspect_err(|_| remove_tree(cache.path()))?;

    let project = create_project(folder, &model, None)?;
    project.create_state_folder()?;
    // Without the cache, the first task only has to wait for its setup.
    let _ = fs::rename(cache.path(), project.environments());
    add_settings(&project, &repository.root, &tests)?;
    let reader = ProjectReader::open(&project).await?;
    let write_options = WriteOptions { force: false, dry_run: false };
    let harness = Path::new("harness");
    let mut import =
        block_in_place(|| import_harness(&reader, &repository.root, harness, write_options, IfEmpty::Record))?;
    if repository.is_shallow() {
        import
            .warnings
            .push("the repository is a shallow clone; run `git fetch --unshallow` before you harvest".into());
    }
    for name in AgentCli::ALL.map(|cli| AgentCliLayout::of(cli).instructions).into_iter().collect::<BTreeSet<_>>() {
        if repository.root.join(name).exists() && !repository.is_tracked(Path::new(name)) {
            import.warnings.push(format!("git does not track {name}, so commit it before you export to a branch"));
        }
    }
    let has_model = model_options.name.is_some();
    Ok(ProjectForRepository { project, repository: repository.root, model, has_model, choices, tests, import })
}

fn nearest_existing_folder(folder: &Path) -> Result<PathBuf> {
    let folder = absolute(folder)?;
    folder.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).context("no folder above it exists")
}

/// `project_parent` is the project's folder or, if that is still to be made, the nearest one above it.
fn check_repository(repository: &UserRepository, project_parent: &Path) -> Result<()> {
    let root = &repository.root;
    if repository.holds(project_parent) {
        let beside = root.with_file_name(format!("{}-tuning", repository.name()));
        let hint = format!("name a folder outside it, such as {}", text::shell_word(&beside.to_string_lossy()));
        bail!(Problem::bad_input(
            format!("the project would lie in the repository of {}, which hone never writes to", root.display()),
            hint
        ));
    }
    let uncommitted = repository.uncommitted_files()?;
    if !uncommitted.is_empty() {
        let what = format!("{} has uncommitted changes, so no project was made", root.display());
        let problem = Problem::bad_input(what, "commit or stash them, since the tests are tried as they are at HEAD");
        bail!(problem.because(text::one_line(&uncommitted.join(", "), MAX_PATH_LIST_CHARS)));
    }
    // An import that fails should do so before anything is written.
    let settings = Settings::default();
    let scratch = tempfile::tempdir()?;
    let store = Store::at(scratch.path().into());
    let verdict_filter = VerdictFilter::new(&settings.verdicts)?;
    ImportedHarness::from_folder(root, None, &store, &settings.limits, &verdict_filter)
        .with_context(|| format!("{} cannot be imported", root.display()))?;
    Ok(())
}

fn add_settings(project: &Project, repository: &Path, tests: &PassedTests) -> Result<()> {
    let settings = json!({
        "repository": {"path": serde_json::to_value(repository)?, "test": tests.recipe.test},
        "environment": {"setup": tests.recipe.setup},
    });
    let mut file = OpenOptions::new().append(true).open(project.root.join(config::FILE))?;
    write!(file, "\n{}", serde_yaml::to_string(&settings)?)?;
    Ok(())
}
