//! Renders HTML, for the dashboard and for `hone report --html`.
//!
//! The templates read the serialised fields of this folder's types by name, so renaming one breaks a page.
//!
//! Invariant: no template marks a value as safe, so whatever a model or a task wrote stays text.

mod champions;
mod chart;
mod diff;
mod evaluation;
mod filters;
mod graph;
mod report_page;
mod row_groups;
mod spending;
mod stream_status;
mod templates;

pub(super) use self::champions::ChampionCharts;
pub(super) use self::evaluation::EvaluationView;
pub(super) use self::filters::url_encode;
pub(super) use self::graph::PlanGraphs;
pub(crate) use self::report_page::report;
pub(super) use self::row_groups::fold_equal_rows;
pub(super) use self::spending::spending_by_role;
pub(super) use self::stream_status::StreamStatusView;
pub(super) use self::templates::render_template;
