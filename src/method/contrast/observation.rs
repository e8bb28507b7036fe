//! One observation of a contrast, and the limits that keep a contrast short.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::clip;

/// A contrast lists this many observations of one kind, and only counts the rest.
pub(super) const MAX_OF_A_KIND: usize = 12;
/// An observation's text quotes this much of a call, an error or an ending.
pub(super) const MAX_QUOTE_CHARS: usize = 110;
pub(super) const MAX_DETAIL_CHARS: usize = 1200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Observation {
    pub id: String,
    /// Library entries quote this text, so it is one line and holds no timing.
    pub text: String,
    pub detail: String,
    /// This is set if the references differ among themselves in the same way.
    pub noise: bool,
    /// The observation is about a call at this step of the rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// The observation is about a call that only the reference made, at this step of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_step: Option<usize>,
}

impl Observation {
    /// The id is left empty until all of a contrast's observations are in order.
    pub(super) fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(super) fn with_detail(self, detail: &str) -> Self {
        Self { detail: clip(detail.trim_end(), MAX_DETAIL_CHARS).into(), ..self }
    }

    pub(super) fn noise_if(self, noise: bool) -> Self {
        Self { noise, ..self }
    }
}

/// Keeps the first observations of a kind, and counts the rest in one more.
pub(super) fn capped(mut observations: Vec<Observation>, kind: &str) -> Vec<Observation> {
    let overflow = overflow_count(observations.len(), kind);
    observations.truncate(MAX_OF_A_KIND);
    observations.extend(overflow);
    observations
}

/// Returns the observation that counts those which are not listed, if `total` is more than can be listed.
pub(super) fn overflow_count(total: usize, kind: &str) -> Option<Observation> {
    if total <= MAX_OF_A_KIND {
        return None;
    }
    Some(Observation::new(format!("and {} more of this kind ({kind})", total - MAX_OF_A_KIND)))
}
