//! Makes a new project, for `hone init` and `hone demo`.
//!
//! `first_model.rs` works out the settings of the project's model, and `init.rs` writes the files.

mod endpoint;
mod first_model;
mod from_repository;
mod init;
mod model_options;
mod model_yaml;

pub(crate) use self::first_model::{CitedPrice, FirstModel};
pub(crate) use self::from_repository::{ProjectForRepository, RepositoryOptions, create_project_for_repository};
pub(crate) use self::init::{DEMO_HAS_SANDBOX, check_room_for_project, create_demo_project, create_project};
pub(crate) use self::model_options::ModelOptions;
