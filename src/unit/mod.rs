//! The names of the rollouts and sessions that a task's budget pays for.
//!
//! | unit | written as | what it is |
//! |---|---|---|
//! | `Reference` | `base1` | a rollout of the base harness |
//! | `Propose` | `propose-inv1`, `propose-dom1` | a session that makes one change to the harness |
//! | `Probe` | `inv1`, `dom1` | a rollout of a proposed harness |
//! | `Compose` | `compose1` | a session that combines the proposals |
//! | `Final` | `final1` | a rollout of a composed harness |
//! | `Challenger` | `challenger` | in a duel, a rollout of the harness that is tried against the champion |
//! | `Select` | `select` | the choice of the deliverable |
//! | `Reflect` | `reflect` | a session that draws the task's lesson |
//! | `Grade` | `grade` | the grading of another stream's task |
//! | `Distil` | `distil` | a session that makes one harness out of library entries |

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, format_error};

/// Every unit finds its harness here, inside its work folder.
pub(crate) const HARNESS_FOLDER: &str = ".harness";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// 2 × k candidates from the base, then k independent compositions.
    #[default]
    Parallel,
    /// k steps, each editing the result of the one before.
    Sequential,
}

/// What a proposer may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// The proposer changes how the agent works, whatever the subject.
    Invariant,
    /// The proposer changes what the agent knows about this kind of work.
    Domain,
}

impl Scope {
    pub(crate) const BOTH: [Self; 2] = [Self::Invariant, Self::Domain];
}

/// One rollout or session. Numbers run from 1 to k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Unit {
    Reference(u32),
    Propose(Scope, u32),
    Probe(Scope, u32),
    Compose(u32),
    Final(u32),
    Challenger,
    Select,
    Reflect,
    Grade,
    Distil,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Role {
    Rollout,
    Invariant,
    Domain,
    Compose,
    Select,
    Reflect,
    Judge,
}

impl Unit {
    pub(crate) fn role(self) -> Role {
        match self {
            Self::Reference(_) | Self::Probe(..) | Self::Final(_) | Self::Challenger => Role::Rollout,
            Self::Propose(Scope::Invariant, _) => Role::Invariant,
            Self::Propose(Scope::Domain, _) => Role::Domain,
            Self::Compose(_) | Self::Distil => Role::Compose,
            Self::Select => Role::Select,
            Self::Reflect => Role::Reflect,
            Self::Grade => Role::Judge,
        }
    }

    /// Returns the unit's name without its number.
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Reference(_) => "base",
            Self::Propose(Scope::Invariant, _) => "propose-inv",
            Self::Propose(Scope::Domain, _) => "propose-dom",
            Self::Probe(Scope::Invariant, _) => "inv",
            Self::Probe(Scope::Domain, _) => "dom",
            Self::Compose(_) => "compose",
            Self::Final(_) => "final",
            Self::Challenger => "challenger",
            Self::Select => "select",
            Self::Reflect => "reflect",
            Self::Grade => "grade",
            Self::Distil => "distil",
        }
    }

    pub(crate) fn number(self) -> Option<u32> {
        match self {
            Self::Reference(i) | Self::Propose(_, i) | Self::Probe(_, i) | Self::Compose(i) | Self::Final(i) => Some(i),
            Self::Challenger | Self::Select | Self::Reflect | Self::Grade | Self::Distil => None,
        }
    }

    /// Returns the session that wrote the harness which a probe or a final runs, and `None` for any other unit.
    pub(crate) fn author(self) -> Option<Self> {
        match self {
            Self::Probe(scope, i) => Some(Self::Propose(scope, i)),
            Self::Final(i) => Some(Self::Compose(i)),
            _ => None,
        }
    }

    /// Returns the unit's name in the evidence. A session that writes a harness has the label of the rollout that runs
    /// it.
    pub(crate) fn label(self) -> String {
        let namesake = match self {
            Self::Propose(scope, i) => Self::Probe(scope, i),
            Self::Compose(i) => Self::Final(i),
            other => other,
        };
        namesake.to_string()
    }

    /// The seed never depends on the attempt, so a retried unit asks the same questions. It has 31 bits, which every
    /// model server accepts.
    pub(crate) fn seed(self, stream_seed: u32, domain: &str, task: &str) -> u32 {
        // The two sides of a duel share a seed, so that they differ by their harnesses and less by chance.
        let unit = if self == Self::Challenger { Self::Reference(1) } else { self };
        let hash = blake3::hash(format!("{stream_seed}\0{domain}\0{task}\0{unit}").as_bytes());
        let [a, b, c, d, ..] = *hash.as_bytes();
        u32::from_le_bytes([a, b, c, d]) >> 1
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.number() {
            Some(number) => f.pad(&format!("{}{number}", self.kind())),
            None => f.pad(self.kind()),
        }
    }
}

impl FromStr for Unit {
    type Err = Error;

    /// Tries every kind of unit with the name's number, so that exactly the names that `Display` writes are accepted.
    fn from_str(name: &str) -> Result<Self> {
        let number = name.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
        let units = [
            Self::Reference(number),
            Self::Propose(Scope::Invariant, number),
            Self::Propose(Scope::Domain, number),
            Self::Probe(Scope::Invariant, number),
            Self::Probe(Scope::Domain, number),
            Self::Compose(number),
            Self::Final(number),
            Self::Challenger,
            Self::Select,
            Self::Reflect,
            Self::Grade,
            Self::Distil,
        ];
        let found = units.into_iter().find(|unit| unit.to_string() == name);
        found.ok_or_else(|| format_error!("`{name}` is not a unit"))
    }
}

impl From<Unit> for String {
    fn from(unit: Unit) -> Self {
        unit.to_string()
    }
}

impl TryFrom<String> for Unit {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Parallel => "parallel",
            Self::Sequential => "sequential",
        })
    }
}
