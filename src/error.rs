//! The two errors that a user can act on. Everything else travels as a plain `anyhow` chain.

/// An error that says what failed, why, and what to type next.
#[derive(Debug, thiserror::Error)]
#[error("{what}")]
pub struct Problem {
    pub what: String,
    pub cause: Option<String>,
    pub hint: String,
    pub exit: Exit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Error = 1,
    BadInput = 2,
    Unfinished = 4,
}

impl Problem {
    pub fn new(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { what: what.into(), cause: None, hint: hint.into(), exit: Exit::Error }
    }

    pub fn bad_input(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(what, hint).exiting(Exit::BadInput)
    }

    pub fn because(self, cause: impl std::fmt::Display) -> Self {
        Self { cause: Some(format!("{cause:#}")), ..self }
    }

    pub fn exiting(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }
}

/// A failure of the world around the agent. It is never evidence, a fallback or a lesson.
#[derive(Debug, thiserror::Error)]
pub enum Outage {
    #[error("the server of model `{model}` cannot be reached at {url}: {detail}")]
    Unreachable { model: String, url: String, detail: String },
    #[error("the server of model `{model}` refused the key: {detail}")]
    KeyRefused { model: String, key_env: Option<String>, detail: String },
    #[error("the server of model `{model}` rejected the request: {detail}")]
    Rejected { model: String, detail: String },
    #[error("the server of model `{model}` keeps failing: {detail}")]
    Unavailable { model: String, detail: String },
    #[error("the sandbox did not start: {0}")]
    NoSandbox(String),
    #[error("`{program}` cannot be started inside the sandbox: {detail}")]
    NoProgram { program: String, detail: String },
    #[error("`{program}` reported an outage (exit 75): {detail}")]
    Declared { program: String, detail: String },
}

impl Outage {
    /// Whether to try the whole unit again. Model requests have had their own retries by now.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::NoSandbox(_) | Self::Declared { .. })
    }

    pub fn hint(&self) -> String {
        match self {
            Self::Unreachable { model, .. } => format!("start the server, or correct models.{model}.url in hone.yaml"),
            Self::KeyRefused { key_env: Some(name), .. } => format!("export a valid key as {name}"),
            Self::KeyRefused { model, .. } => {
                format!("set models.{model}.key_env in hone.yaml to the name of the variable that holds the key")
            }
            Self::Rejected { model, .. } => {
                format!("check models.{model} in hone.yaml: its `name`, and its `url`, which usually ends in /v1")
            }
            Self::Unavailable { .. } => "check the server's log or its status page".into(),
            Self::NoSandbox(_) => "check the `sandbox` settings in hone.yaml".into(),
            Self::NoProgram { .. } => {
                "install it under /usr, or add its folder to sandbox.read and sandbox.env.PATH in hone.yaml".into()
            }
            Self::Declared { .. } => "mend what the program depends on".into(),
        }
    }
}

impl From<Outage> for Problem {
    fn from(outage: Outage) -> Self {
        Self::bad_input(outage.to_string(), outage.hint())
    }
}
