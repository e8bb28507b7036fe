//! A user's project: its paths, its lock, the settings that may change while it runs, and the files it starts with.

mod config_snapshot;
mod disk_reserve;
mod live_config;
mod lock;
mod model_servers;
mod paths;
mod repositories;
pub(crate) mod stock;

pub(crate) use self::config_snapshot::{ConfigSnapshot, unpriced_model};
pub(crate) use self::live_config::LiveConfig;
pub(crate) use self::lock::ProjectLock;
pub(crate) use self::paths::{Project, create_scratch_folder};
