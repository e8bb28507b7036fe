//! Lays a task's plan out as a graph, which runs across the page or down it. All lengths are in the units of its SVG.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::api::show::UnitSummary;
use crate::unit::{Role, Unit};

const NODE_WIDTH: usize = 116;
const NODE_HEIGHT: usize = 30;
/// A stage is a group of units that can run side by side.
const STAGE_GAP_ACROSS: usize = 40;
const STAGE_GAP_DOWN: usize = 16;
const NODE_GAP: usize = 12;
const MARGIN: usize = NODE_GAP / 2;
/// This is the width of the graph's box on a wide screen.
const MAX_WIDTH: usize = 1200;

#[derive(Serialize)]
pub(crate) struct PlanGraphs {
    wide: PlanGraph,
    /// This is `None` if the graph for a wide screen is also the best for a narrow one.
    narrow: Option<PlanGraph>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Across,
    Down,
}

#[derive(Serialize)]
struct PlanGraph {
    width: usize,
    height: usize,
    /// These are the width and the height of every node.
    node: (usize, usize),
    nodes: Vec<PlanNode>,
    edges: Vec<PlanEdge>,
}

#[derive(Serialize)]
struct PlanNode {
    unit: Unit,
    state: &'static str,
    summary: Option<String>,
    is_rollout: bool,
    fell_back: bool,
    /// `x` and `y` place the node's top left corner.
    x: usize,
    y: usize,
}

#[derive(Serialize)]
struct PlanEdge {
    /// This is the `d` attribute of the edge's SVG path.
    path: String,
    /// This is true if the unit that the edge comes from has its result.
    ready: bool,
}

impl PlanGraphs {
    pub(crate) fn lay_out(units: &[UnitSummary]) -> Self {
        let across = PlanGraph::lay_out(units, Direction::Across);
        let down = PlanGraph::lay_out(units, Direction::Down);
        if across.width <= down.width {
            Self { wide: across, narrow: None }
        } else if across.width <= MAX_WIDTH {
            Self { wide: across, narrow: Some(down) }
        } else {
            Self { wide: down, narrow: None }
        }
    }
}

impl PlanGraph {
    fn lay_out(units: &[UnitSummary], direction: Direction) -> Self {
        let nodes = place_nodes(&group_into_stages(units), direction);
        Self {
            width: nodes.iter().map(|node| node.x).max().unwrap_or(0) + NODE_WIDTH + MARGIN,
            height: nodes.iter().map(|node| node.y).max().unwrap_or(0) + NODE_HEIGHT + MARGIN,
            node: (NODE_WIDTH, NODE_HEIGHT),
            edges: connect_nodes(units, &nodes, direction),
            nodes,
        }
    }
}

/// Puts each unit one stage after the latest unit that it needs.
fn group_into_stages(units: &[UnitSummary]) -> Vec<Vec<&UnitSummary>> {
    let mut stage_of: BTreeMap<Unit, usize> = units.iter().map(|summary| (summary.unit, 0)).collect();
    // In parallel mode a composition is listed before some of the probes that it needs. One pass is still enough,
    // because those probes share a stage with the ones that are listed before it.
    for summary in units {
        let stage = summary.needs.iter().map(|needed| stage_of[needed] + 1).max().unwrap_or(0);
        stage_of.insert(summary.unit, stage);
    }
    let stage_count = stage_of.values().max().map_or(0, |last| last + 1);
    let mut stages = vec![Vec::new(); stage_count];
    for summary in units {
        stages[stage_of[&summary.unit]].push(summary);
    }
    stages
}

/// Centres each stage beside the largest one.
fn place_nodes(stages: &[Vec<&UnitSummary>], direction: Direction) -> Vec<PlanNode> {
    let largest = stages.iter().map(Vec::len).max().unwrap_or(0);
    let (stage_step, node_step) = match direction {
        Direction::Across => (NODE_WIDTH + STAGE_GAP_ACROSS, NODE_HEIGHT + NODE_GAP),
        Direction::Down => (NODE_HEIGHT + STAGE_GAP_DOWN, NODE_WIDTH + NODE_GAP),
    };
    let mut nodes = Vec::new();
    for (stage, units) in stages.iter().enumerate() {
        for (index, summary) in units.iter().enumerate() {
            let along = MARGIN + stage * stage_step;
            let aside = MARGIN + (largest - units.len()) * node_step / 2 + index * node_step;
            let (x, y) = if direction == Direction::Across { (along, aside) } else { (aside, along) };
            nodes.push(PlanNode {
                unit: summary.unit,
                state: summary.state,
                summary: summary.summary.clone(),
                is_rollout: summary.unit.role() == Role::Rollout,
                fell_back: summary.outcome.as_ref().is_some_and(|outcome| outcome.fallback().is_some()),
                x,
                y,
            });
        }
    }
    nodes
}

fn connect_nodes(units: &[UnitSummary], nodes: &[PlanNode], direction: Direction) -> Vec<PlanEdge> {
    let node_of: BTreeMap<Unit, &PlanNode> = nodes.iter().map(|node| (node.unit, node)).collect();
    let mut edges = Vec::new();
    for summary in units {
        for needed in &summary.needs {
            let (from, to) = (node_of[needed], node_of[&summary.unit]);
            let path = if direction == Direction::Across { path_across(from, to) } else { path_down(from, to) };
            edges.push(PlanEdge { path, ready: from.summary.is_some() });
        }
    }
    edges
}

/// The edge runs straight until the gap before its target's stage, and curves to the target within that gap.
fn path_across(from: &PlanNode, to: &PlanNode) -> String {
    let start_x = from.x + NODE_WIDTH;
    let start_y = from.y + NODE_HEIGHT / 2;
    let end_x = to.x;
    let end_y = to.y + NODE_HEIGHT / 2;
    let curve_x = end_x - STAGE_GAP_ACROSS;
    let control_x = end_x - STAGE_GAP_ACROSS / 2;
    format!("M{start_x} {start_y}H{curve_x}C{control_x} {start_y} {control_x} {end_y} {end_x} {end_y}")
}

fn path_down(from: &PlanNode, to: &PlanNode) -> String {
    let start_x = from.x + NODE_WIDTH / 2;
    let start_y = from.y + NODE_HEIGHT;
    let end_x = to.x + NODE_WIDTH / 2;
    let end_y = to.y;
    let curve_y = end_y - STAGE_GAP_DOWN;
    let control_y = end_y - STAGE_GAP_DOWN / 2;
    format!("M{start_x} {start_y}V{curve_y}C{start_x} {control_y} {end_x} {control_y} {end_x} {end_y}")
}
