//! Defines the status and the report of a stream, and the requests that read them.

mod evolution;
mod method_stats;
mod requests;
mod status;
mod stream_report;

pub(crate) use self::evolution::{ChampionView, EvolutionReport, LearningCost, PromotionView, TaskPeriod, TrialView};
pub(crate) use self::method_stats::{ComponentStats, MethodStats, RoleStats};
pub(crate) use self::requests::{
    EventsRequest, ReportPageRequest, ReportRequest, StatusRequest, SummaryRequest, TableRequest,
};
pub(crate) use self::status::{ProjectStatus, StreamSummary};
pub(crate) use self::stream_report::{Delivered, Learned, StreamReport, TaskSummary};
