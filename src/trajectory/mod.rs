//! The record of what an agent did, step by step, in one form for every executor.

mod atif;
mod markdown;
mod record;

pub(crate) use self::markdown::{PagePart, PagePartKind, join_page_parts};
pub(crate) use self::record::{RecordedCall, SearchRecord, StepSource, Trajectory, TrajectoryStep};
