//! Which task wrote which library entry. Git is the truth about what the entries hold.

use anyhow::Result;
use sqlx::{FromRow, query, query_as, query_scalar};

use super::{Ledger, TaskId, TaskRow};

#[derive(FromRow)]
pub(crate) struct EntryRow {
    pub name: String,
    /// Set once git has it.
    pub commit_id: Option<String>,
}

impl Ledger {
    pub(crate) async fn entry_of(&self, task: TaskId) -> Result<Option<EntryRow>> {
        Ok(query_as("SELECT * FROM entries WHERE task = ?").bind(task).fetch_optional(&self.readers).await?)
    }

    pub(crate) async fn author_of(&self, branch: &str, domain: &str, name: &str) -> Result<Option<TaskId>> {
        let select = query_scalar("SELECT task FROM entries WHERE branch = ? AND domain = ? AND name = ?");
        Ok(select.bind(branch).bind(domain).bind(name).fetch_optional(&self.readers).await?)
    }

    pub(crate) async fn name_entry(&self, task: &TaskRow, branch: &str, name: &str) -> Result<()> {
        let insert = query("INSERT INTO entries (task, branch, domain, name) VALUES (?, ?, ?, ?)");
        self.write([insert.bind(task.id).bind(branch.to_owned()).bind(task.domain.clone()).bind(name.to_owned())])
            .await
            .map(drop)
    }

    /// The entries that a task must not be served: all written since its stream began, but for those of its own
    /// stream's tasks that it had to wait for. So what it reads does not depend on who finished first.
    pub(crate) async fn entries_too_new_for(&self, task: &TaskRow, window: u32) -> Result<Vec<String>> {
        let select = query_scalar(
            "SELECT entries.name FROM streams JOIN entries ON entries.branch = streams.branch JOIN tasks ON tasks.id = entries.task
             WHERE streams.id = ?1 AND entries.domain = ?2 AND entries.id > entry_mark AND NOT (tasks.stream = ?1 AND turn <= ?3)",
        );
        Ok(select
            .bind(task.stream)
            .bind(&task.domain)
            .bind(task.turn.saturating_sub(window))
            .fetch_all(&self.readers)
            .await?)
    }

    /// A domain's entries on a branch and on `main`, from which it may have forked. The latest comes first.
    pub(crate) async fn recent_entries(&self, branch: &str, domain: &str, most: u32) -> Result<Vec<String>> {
        let select = query_scalar(
            "SELECT name FROM entries WHERE branch IN (?, 'main') AND domain = ? ORDER BY id DESC LIMIT ?",
        );
        Ok(select.bind(branch).bind(domain).bind(most).fetch_all(&self.readers).await?)
    }
}
