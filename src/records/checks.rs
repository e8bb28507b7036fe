//! Refuses a stream that cannot serve a request.

use crate::error::Problem;
use crate::ledger::{Stream, StreamId};
use crate::method::{PlanOrigin, StreamConfig};

/// Refuses a stream that only serves a workflow, and so has no deliverables to grade, export or add to.
pub(crate) fn check_delivers(stream: StreamId, config: &StreamConfig) -> Result<(), Problem> {
    match config.plan.definition().origin {
        PlanOrigin::User { .. } | PlanOrigin::Evolve => Ok(()),
        PlanOrigin::Workflow { purpose, .. } => {
            Err(Problem::bad_input(format!("stream {stream} only {purpose}"), "`hone status` lists the streams"))
        }
    }
}

pub(crate) fn check_not_collected(stream: &Stream) -> Result<(), Problem> {
    if stream.collected {
        return Err(Problem::bad_input(
            format!("`hone gc` has freed the work of stream {}", stream.id),
            "run the tasks as a new stream",
        ));
    }
    Ok(())
}
