//! Lists the long work of this process that the ledger does not record, so that the dashboard can show it.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

static RUNNING: Mutex<Vec<Weak<Activity>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ActivityKind {
    /// An environment's setup runs, or its image is built.
    Setup,
    /// Tasks are made from a repository or a corpus.
    Harvest,
    /// A request to a model has failed, and waits to be sent again.
    Retry,
}

/// An activity is listed for as long as it lives.
pub(crate) struct Activity {
    kind: ActivityKind,
    text: String,
    began_at: Instant,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ActivityView {
    pub kind: ActivityKind,
    pub text: String,
    /// The activity has lasted this long.
    pub seconds: u64,
}

impl Activity {
    #[must_use = "the activity ends when this is dropped"]
    pub(crate) fn begin(kind: ActivityKind, text: String) -> Arc<Self> {
        let activity = Arc::new(Self { kind, text, began_at: Instant::now() });
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&activity));
        activity
    }
}

/// Lists the activities, the oldest first. Of several that have the same text, only the oldest is listed.
pub(crate) fn running_activities() -> Vec<ActivityView> {
    let mut views: Vec<ActivityView> = Vec::new();
    for activity in RUNNING.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade) {
        if views.iter().all(|view| view.text != activity.text) {
            let seconds = activity.began_at.elapsed().as_secs();
            views.push(ActivityView { kind: activity.kind, text: activity.text.clone(), seconds });
        }
    }
    views
}
