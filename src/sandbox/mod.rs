//! Confines a unit's processes. Every process that hone starts is started here.
//!
//! One sandbox lasts for a whole unit. hone runs itself inside it in two roles. The supervisor ends the process tree
//! when hone drops the sandbox or dies. The guest runs commands, and reads and writes files, on request.
//!
//! Start at `launcher.rs`, which chooses one of the `backends` and starts a `SandboxInstance` around a `WorkFolder`.
//! That folder is a private view (`view.rs`) of a `UnitBase`, which many units share.
//!
//! Invariant: a unit has no way out but the network that its settings allow and the ports that hone forwards. It sees
//! none of the host's environment variables, and no files but the system's and its own.
#![expect(clippy::disallowed_methods, reason = "this is where processes start")]

mod backends;
mod base;
mod capture;
mod container;
mod copy;
mod disk;
mod executable;
mod folder;
mod guest;
mod helper;
mod host_program;
mod instance;
mod launcher;
mod level;
mod process_tree;
mod protocol;
mod proxy;
mod readable;
mod reads;
mod relocation;
mod removal;
mod server;
mod stamps;
mod subprocess;
mod supervisor;
mod user_command;
mod variables;
mod view;

pub(crate) use self::base::{BaseFolders, HostPrograms, UnitBase};
pub(crate) use self::container::{ContainerEngine, ContainerImage, SavedChanges};
pub(crate) use self::folder::{UnitNetwork, WorkFolder};
pub(crate) use self::helper::run_as_helper;
pub(crate) use self::host_program::{find_program, output_of};
pub(crate) use self::instance::{SandboxBroken, SandboxInstance};
pub(crate) use self::launcher::Sandbox;
pub(crate) use self::level::SandboxLevel;
pub(crate) use self::protocol::{CommandOutput, GuestCommand, ProcessStatus};
pub(crate) use self::proxy::HostLog;
pub(crate) use self::readable::{VIRTUAL_ENVIRONMENT_PARTS, is_virtual_environment, lies_in_system};
pub(crate) use self::reads::UsedEntries;
pub(crate) use self::removal::remove_tree;
pub(crate) use self::server::ServerProcess;
pub(crate) use self::subprocess::{limit_own_resources, run_subprocess};
pub(crate) use self::user_command::UserCommand;
pub(crate) use self::view::{EntryChange, WorkView};
