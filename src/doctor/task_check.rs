//! Checks that tasks can be read and graded, and that the sandbox has the programs that their `check` commands run.

use std::collections::HashSet;

use tokio::task::block_in_place;

use super::report::{DoctorReportBuilder, ListCheck};
use crate::api::upkeep::CheckStatus;
use crate::environment::programs_in;
use crate::error::Result;
use crate::store::Hash;
use crate::streams::environments::{EnvironmentPreflight, uses_environments};
use crate::streams::new_tasks::store_tasks;
use crate::streams::preflight::unreadable_key_warnings;
use crate::task::Intake;
use crate::text;

const TASKS_CHECK: ListCheck = ListCheck {
    name: "tasks",
    status: CheckStatus::Failed,
    hint: Some(
        "install it with environment.setup, or name an environment.image that has it; see `hone help environments`",
    ),
    all_clear: "they are valid, and their checks find their programs",
};

const MAX_PROGRAM_NAME_CHARS: usize = 80;

pub(super) async fn check_tasks(
    intake: Result<Intake>,
    preflight: &EnvironmentPreflight<'_>,
    report: &mut DoctorReportBuilder,
) {
    let Some(intake) = report.ok_or_fail(TASKS_CHECK.name, intake) else { return };
    for fault in unreadable_key_warnings(&intake) {
        report.warn("keys", fault, "see `hone help evaluation`");
    }
    let missing = missing_programs(&intake, preflight).await;
    report.add_findings(TASKS_CHECK, missing);
}

/// Prepares the tasks' environments, as a new stream would. Returns a message for each program that one of them lacks,
/// which names the first task that needs the program.
async fn missing_programs(intake: &Intake, preflight: &EnvironmentPreflight<'_>) -> Result<Vec<String>> {
    let EnvironmentPreflight { environments, config, sandbox, store } = *preflight;
    let tasks = block_in_place(|| store_tasks(intake, None, config, store))?;
    preflight.prepare_all(&tasks).await?;
    let mut seen = HashSet::new();
    let mut missing = Vec::new();
    for task in tasks.iter() {
        let task = task?.visible;
        let request = config.environment_for(&task);
        let environment_hash = Hash::of_value(&request.environment)?;
        let mut programs = programs_in(task.check.as_deref().unwrap_or_default());
        programs.retain(|program| seen.insert((environment_hash, program.clone())));
        if programs.is_empty() {
            continue;
        }
        let folder =
            environments.prepare(&request, &task.title(), sandbox, store).await?.sandbox(sandbox).create_folder()?;
        let mut instance = sandbox.launch(&folder, &[])?;
        instance.ready().await?;
        for program in programs {
            if !instance.has_program(&program).await? {
                let program = text::one_line(&program, MAX_PROGRAM_NAME_CHARS);
                missing.push(format!("the check of {} runs `{program}`, which the sandbox lacks", task.title()));
            }
        }
        instance.close().await?;
    }
    if missing.is_empty() {
        preflight.try_all(&tasks, uses_environments(config, intake)).await?;
    }
    Ok(missing)
}
