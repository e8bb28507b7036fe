//! Runs any agent behind the gateway, unchanged: `kind: command` with a `model`.
//!
//! `executor` freezes the settings, and `run` starts the agent and decides how it ended. `installation` finds what the
//! agent needs from this machine, `arguments` puts the prompt on its command line, and `recorder` builds its
//! trajectory from the requests that pass the gateway.

mod arguments;
mod executor;
mod installation;
mod recorder;
#[cfg(test)]
mod recorder_tests;
mod run;

pub(crate) use self::executor::MeteredCommandExecutor;
