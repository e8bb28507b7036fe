//! The one line that shows a command's progress. It is drawn only on a terminal, and cleared when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::print;
use crate::error::Result;
use crate::text;

const SPINNER_TICK: Duration = Duration::from_millis(120);

pub(super) struct ProgressLine(ProgressBar);

impl ProgressLine {
    pub(super) fn start() -> Result<Self> {
        let style = ProgressStyle::with_template("{spinner} {elapsed}, {wide_msg}")?;
        let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(SPINNER_TICK);
        Ok(Self(bar))
    }

    pub(super) fn is_drawn(&self) -> bool {
        !self.0.is_hidden()
    }

    pub(super) fn show(&self, progress: &str) {
        self.0.set_message(text::printable(progress).to_string());
    }

    /// Prints a line that stays, above this one.
    pub(super) fn print(&self, line: &str) {
        self.above(|| print::progress(line));
    }

    /// Takes the line off the screen while `write` writes there.
    pub(super) fn above(&self, write: impl FnOnce()) {
        self.0.suspend(write);
    }
}
