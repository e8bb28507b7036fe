//! Turns the tasks of an intake into the form in which the ledger takes them.

use crate::error::Result;
use crate::harness::FrozenImport;
use crate::ledger::NewTask;
use crate::method::StreamConfig;
use crate::screen::verdicts::VerdictFilter;
use crate::store::{Spool, Store};
use crate::task::{Intake, StoredTask};

/// Puts the tasks' files into `store`. `key` is the submission's `--key`, by which a repeated task is recognised.
pub(crate) fn store_tasks(
    intake: &Intake,
    key: Option<&str>,
    config: &StreamConfig,
    store: &Store,
) -> Result<Spool<NewTask>> {
    let verdict_filter = VerdictFilter::new(&config.verdicts)?;
    let stored_tasks = intake.store(store, &verdict_filter)?;
    // Many tasks come from one repository, which is then opened only once.
    let mut last_found = None;
    Spool::of(stored_tasks.map(|stored| {
        let mut stored = stored?;
        let imports = &config.domain(&stored.task.domain).imports;
        if !imports.is_empty() {
            let source = (stored.task.domain.clone(), std::mem::take(&mut stored.folders));
            stored.task.imported_from = match last_found.take() {
                Some((last_source, import)) if last_source == source => import,
                _ => source.1.iter().find_map(|folder| FrozenImport::find(imports, folder)).map(|import| import.id),
            };
            last_found = Some((source, stored.task.imported_from));
        }
        new_task(stored, key)
    }))
}

fn new_task(stored: StoredTask, key: Option<&str>) -> Result<NewTask> {
    let StoredTask { task, answer_key, place, row, .. } = stored;
    Ok(NewTask {
        hash: task.hash()?,
        visible: task,
        hidden: answer_key,
        key: key.map(|key| (key.to_owned(), place)),
        row,
        grades: None,
        assigned: None,
    })
}
