//! Puts an intake's files into the store, and makes a task and an answer key of each draft.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::input_writer::{InputWriter, StoredInputs};
use super::read::Intake;
use crate::environment::Environment;
use crate::error::{Context, Result};
use crate::screen::verdicts::VerdictFilter;
use crate::store::Store;
use crate::task::answer_key::AnswerKey;
use crate::task::drafts::{EnvironmentDraft, TaskDraft, TaskFields};
use crate::task::visible::Task;

/// The files of a stored task are in the store.
pub(crate) struct StoredTask {
    pub task: Task,
    pub answer_key: AnswerKey,
    pub place: i64,
    pub row: Option<Box<Map<String, Value>>>,
    /// The task's files are the contents of these folders, and perhaps some others.
    pub folders: Vec<PathBuf>,
}

impl Intake {
    /// Stores the files of all the tasks, and then makes each task as the iterator reaches it.
    pub(crate) fn store<'a>(
        &'a self,
        store: &'a Store,
        verdict_filter: &'a VerdictFilter,
    ) -> Result<impl Iterator<Item = Result<StoredTask>> + 'a> {
        if let Some(workbook) = &self.workbook {
            store.put_bytes(workbook)?;
        }
        let stored_inputs = self.store_inputs(store, verdict_filter)?;
        let mut last_environment = None;
        Ok(self.drafts.iter().map(move |draft| {
            let draft = draft?;
            let inputs = &stored_inputs[&draft.input_spec_index];
            let environment = self.environment_of(&draft, &mut last_environment, store).with_context(|| {
                format!("the environment of the task {}/{} cannot be taken in", draft.domain, draft.id)
            })?;
            let folders = self.inputs[&draft.input_spec_index].folders();
            Ok(StoredTask { folders, ..stored_task(draft, inputs.clone(), environment, verdict_filter) })
        }))
    }

    /// The key of the result is a draft's `input_spec_index`.
    fn store_inputs(&self, store: &Store, verdict_filter: &VerdictFilter) -> Result<HashMap<usize, StoredInputs>> {
        let mut writer = InputWriter::new(store, verdict_filter);
        let mut stored = HashMap::new();
        for (&index, inputs) in &self.inputs {
            let written = writer
                .write(&inputs.files)
                .with_context(|| format!("the files of the task {} cannot be taken in", inputs.first_task))?;
            stored.insert(index, written);
        }
        writer.commit()?;
        Ok(stored)
    }

    /// The rows of a table tend to repeat one environment, so the `last` one is not read again.
    fn environment_of(
        &self,
        draft: &TaskDraft,
        last: &mut Option<(EnvironmentDraft, Environment)>,
        store: &Store,
    ) -> Result<Environment> {
        let Some(wanted) = draft.fields.environment.as_deref() else { return Ok(Environment::default()) };
        if let Some((written, frozen)) = last
            && written == wanted
        {
            return Ok(frozen.clone());
        }
        let frozen = wanted.freeze(&self.limits, store)?;
        *last = Some((wanted.clone(), frozen.clone()));
        Ok(frozen)
    }
}

fn stored_task(
    draft: TaskDraft,
    inputs: StoredInputs,
    environment: Environment,
    verdict_filter: &VerdictFilter,
) -> StoredTask {
    let TaskDraft { domain, id, place, prompt, fields, row, .. } = draft;
    let TaskFields { outputs, check, timeout, hidden, .. } = fields;

    let mut prompt_and_outputs = prompt.clone();
    for path in &outputs {
        prompt_and_outputs.push_str(&format!("\n./{path}"));
    }
    let mut own_markers = inputs.markers;
    own_markers.extend(verdict_filter.markers_asked_for(&prompt_and_outputs));

    let task = Task {
        domain,
        id,
        prompt,
        files: inputs.visible,
        repository: inputs.is_repository,
        imported_from: None,
        outputs,
        check,
        timeout,
        own_markers,
        environment,
    };
    StoredTask { task, answer_key: AnswerKey { fields: hidden, files: inputs.hidden }, place, row, folders: Vec::new() }
}
