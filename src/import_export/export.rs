//! Carries out `hone export`: settles where the harness goes, and in which CLI's layout.

use std::path::{Path, PathBuf};

use super::export_branch::export_to_branch;
use super::export_folder::export_to_folder;
use super::export_merge::ExportOrder;
use super::export_source::{ExportSource, harness_folder_of};
use super::write::WriteOptions;
use crate::api::import_export::{ExportRequest, TransferReport};
use crate::config::Settings;
use crate::error::{Problem, Result, bail, ensure};
use crate::harness::ImportRecord;
use crate::harness::layout::cli_to_export_for;
use crate::project::Project;
use crate::records::reader::ProjectReader;

pub(crate) async fn export_harness(reader: &ProjectReader, request: &ExportRequest) -> Result<TransferReport> {
    let bad_request = |what: &str| Problem::bad_input(what, "see `hone help daemon`");
    ensure!(
        request.entry.is_none() || request.domain.is_none(),
        bad_request("an export names an entry or a domain, and not both")
    );
    ensure!(
        request.branch.is_some() || (request.to.is_some() && request.dir.is_some()),
        bad_request("an export needs `to` and `dir`, or a `branch`")
    );
    let project = &reader.project;
    let settings = project.settings()?;
    let source = match request.entry.clone() {
        Some(id) => {
            ExportSource::Entry { id, experiment: request.experiment.clone(), with_memorised: request.with_memorised }
        }
        None => ExportSource::Base { domain: request.domain.clone() },
    };
    let harness_folder = harness_folder_of(reader, &source)?;
    let folder = match &request.dir {
        Some(folder) => project.root.join(folder),
        None => imported_repository(project, &settings, &harness_folder)?,
    };
    let users = settings.domains.values().filter(|domain| domain.harness.as_ref() == Some(&harness_folder));
    let executor = users.filter_map(|domain| domain.executor.as_ref()).next().unwrap_or(&settings.executor);
    // Rollouts choose the layout by the imported files, and what is exported must be what they tested.
    let records = ImportRecord::all(project, &harness_folder)?;
    let record = records.iter().find(|record| folder.canonicalize().is_ok_and(|folder| folder == record.source));
    let has_path = |path: &str| record.map_or_else(|| folder.join(path).exists(), |record| record.has_path(path));
    let cli = cli_to_export_for(request.to.or(executor.kind.agent_cli()), has_path);

    let options = WriteOptions { force: request.force, dry_run: request.dry_run };
    let order = ExportOrder { reader, source, harness_folder, folder, cli, options };
    match &request.branch {
        Some(branch) => export_to_branch(&order, branch).await,
        None => export_to_folder(&order).await,
    }
}

/// Returns the repository that the harness was imported from or, if there are several, the one that `hone.yaml` names.
fn imported_repository(project: &Project, settings: &Settings, harness_folder: &Path) -> Result<PathBuf> {
    let records = ImportRecord::all(project, harness_folder)?;
    let repositories: Vec<&PathBuf> =
        records.iter().filter(|record| record.is_repository()).map(|record| &record.source).collect();
    if let [only] = repositories[..] {
        return Ok(only.clone());
    }
    let Some(configured) = project.configured_repository(settings) else {
        let what = format!("{} was not imported from just one git repository", harness_folder.display());
        bail!(Problem::bad_input(what, "name the repository: hone export DIR --branch NAME"));
    };
    Ok(configured)
}
