//! What `hone evolve` decides for one task before the task begins.

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::stream_config::StreamConfig;
use crate::store::{Stored, Tree};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub plan: Plan,
    /// This harness is the task's base.
    pub champion: Stored<Tree>,
    pub opponent: Option<Opponent>,
    /// With this permit, the task may go on to be refined once its first rollout has been seen.
    pub refine_permit: Option<RefinePermit>,
}

/// The other side of a duel: a challenger, or the former champion.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Opponent {
    /// The duel counts in the trial that has this number in its domain.
    pub trial: u32,
    pub harness: Stored<Tree>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RefinePermit {
    /// A sampled task is refined even if its first rollout shows no trouble.
    pub is_sampled: bool,
    /// A rollout of the champion has lately taken about this many tokens.
    pub usual_tokens: f64,
}

impl Assignment {
    /// Returns the configuration under which the task runs. It is the stream's, with the task's own plan and base.
    pub(crate) fn apply_to(&self, stream_config: &StreamConfig, domain: &str) -> StreamConfig {
        let mut config = StreamConfig { plan: self.plan, ..stream_config.clone() };
        config.domains.get_mut(domain).unwrap_or(&mut config.default).harness = self.champion;
        config
    }
}
