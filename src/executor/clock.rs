//! A unit's time, and the commands that run on it. It stands still while the unit waits for hone.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Assignment, Ending};
use crate::sandbox::{Broken, Cell, Launch, Output};
use crate::unit::HARNESS_FOLDER;

/// Why a run stopped before its own end.
pub(super) enum Halt {
    Ended(Ending),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Broken> for Halt {
    fn from(broken: Broken) -> Self {
        Self::Ended(Ending::Crashed(broken.to_string()))
    }
}

pub(super) struct Clock<'a> {
    pub assignment: &'a Assignment<'a>,
    pub cell: Option<&'a mut Cell>,
    pub time_left: Duration,
    pub hooks_fired: u64,
}

impl<'a> Clock<'a> {
    pub(super) fn new(assignment: &'a Assignment<'a>, time: Duration, cell: Option<&'a mut Cell>) -> Self {
        Self { assignment, cell, time_left: time, hooks_fired: 0 }
    }

    pub(super) fn spend(&mut self, time: Duration) {
        self.time_left = self.time_left.saturating_sub(time);
    }

    pub(super) fn check(&self) -> Result<(), Halt> {
        if self.time_left.is_zero() { Err(Halt::Ended(Ending::OutOfTime)) } else { Ok(()) }
    }

    pub(super) async fn cell(&mut self) -> Result<&mut Cell> {
        Ok(self.cell.as_deref_mut().context("this session has no tools")?.ready().await?)
    }

    pub(super) async fn shell(
        &mut self,
        command: &str,
        stdin: String,
        limit: Duration,
    ) -> Result<Result<Output, String>, Halt> {
        self.check()?;
        let mut launch = Launch::shell(command, limit.min(self.time_left), self.assignment.limits.tool_output_chars);
        let cell = self.cell().await?;
        let folders =
            [("HONE_HARNESS", format!("{}/{HARNESS_FOLDER}", cell.work)), ("CLAUDE_PROJECT_DIR", cell.work.clone())];
        (launch.stdin, launch.env) = (stdin, folders.map(|(name, path)| (name.into(), path)).into());
        let started = Instant::now();
        let output = cell.run(launch).await?;
        self.spend(started.elapsed());
        Ok(output)
    }
}
