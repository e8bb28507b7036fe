//! Observes whether the probe used each part of the harness that was edited.

use std::collections::BTreeMap;

use super::comparison::ComparedRollout;
use super::observation::Observation;
use super::pairing::Pairing;
use crate::harness::hooks::{Hook, HookEvent};
use crate::harness::{Component, HarnessPart};
use crate::text::count;
use crate::trajectory::{RecordedCall, Trajectory};

/// The executors load a skill, or start a subagent, with tools of these names.
const SKILL_TOOLS: [&str; 2] = ["skill", "load_skill"];
const SUBAGENT_TOOLS: [&str; 3] = ["task", "agent", "spawn_agent"];
/// Those tools take the name of the skill or the subagent in one of these arguments.
const NAME_ARGUMENTS: [&str; 3] = ["name", "skill", "subagent_type"];
/// A command that starts with one of these programs may name a script without running it.
const PROGRAMS_THAT_RUN_NOTHING: [&str; 14] =
    ["cat", "head", "tail", "less", "ls", "sed", "grep", "wc", "nl", "file", "stat", "find", "echo", "cp"];

/// Returns one observation for each edited part.
pub(super) fn observations(pairing: &Pairing<'_>) -> Vec<Observation> {
    let mut observations = Vec::new();
    for (part, is_present) in pairing.edited {
        let usage = if *is_present { describe_use(pairing, part) } else { "was removed".into() };
        observations.push(Observation::new(format!("edited {} {usage}", part.path)));
    }
    observations
}

/// Returns the paths of the edited parts that the probe is known not to have used. Scripts are left out, since a hook
/// or another script may run one unseen.
pub(super) fn unused(pairing: &Pairing<'_>) -> Vec<String> {
    on_demand_parts(pairing)
        .filter(|part| part.component != Component::Script && times_used(pairing.probe, part) == Some(0))
        .map(|part| part.path.clone())
        .collect()
}

/// Returns whether each edited part was used, for the parts of which the trajectory can tell.
pub(super) fn use_by_path(pairing: &Pairing<'_>) -> BTreeMap<String, bool> {
    let mut used = BTreeMap::new();
    for part in on_demand_parts(pairing) {
        if let Some(times) = times_used(pairing.probe, part) {
            match use_by_hook(pairing, part).filter(|_| times == 0) {
                None => used.insert(part.path.clone(), times > 0),
                Some(HookUse::Certain(_)) => used.insert(part.path.clone(), true),
                Some(HookUse::Possible(_)) => None,
            };
        }
    }
    used
}

/// Yields the edited parts that still exist and are not always in the agent's context.
fn on_demand_parts<'a>(pairing: &Pairing<'a>) -> impl Iterator<Item = &'a HarnessPart> + use<'a> {
    let present = pairing.edited.iter().filter(|(_, is_present)| *is_present).map(|(part, _)| part);
    present.filter(|part| !part.component.is_always_on())
}

fn describe_use(pairing: &Pairing<'_>, part: &HarnessPart) -> String {
    if part.component.is_always_on() {
        return "is always in context".into();
    }
    let Some(times) = times_used(pairing.probe, part) else {
        return "may or may not have been used: the executor does not say".into();
    };
    match (part.component, times) {
        (Component::Script, 0) => match use_by_hook(pairing, part) {
            Some(HookUse::Certain(event)) => format!("was used: run by the {event:?} hook"),
            Some(HookUse::Possible(event)) => {
                format!("may have been used: a {event:?} hook runs it, and some hook fired")
            }
            None => "was not used by any of the agent's calls (another script may run it)".into(),
        },
        (_, 0) => "was not used".into(),
        (Component::Search, _) => "was used".into(),
        (Component::Skill, _) => format!("was used: loaded {}", count(times, "time")),
        (Component::Hooks, _) => format!("was used: fired {}", count(times, "time")),
        _ => format!("was used: run {}", count(times, "time")),
    }
}

/// A hook of this event runs the script. A run records only how often hooks fired, and not which.
enum HookUse {
    Certain(HookEvent),
    Possible(HookEvent),
}

fn use_by_hook(pairing: &Pairing<'_>, part: &HarnessPart) -> Option<HookUse> {
    let times_fired = pairing.probe.trajectory.as_ref()?.hooks_fired;
    if part.component != Component::Script || times_fired == Some(0) {
        return None;
    }
    let runs_it = |hook: &Hook| command_line_runs(&hook.command, part.name());
    let event = pairing.hooks.iter().find(|hook| runs_it(hook))?.event;
    let is_certain =
        times_fired.is_some() && (event == HookEvent::UserPromptSubmit || pairing.hooks.iter().all(runs_it));
    Some(if is_certain { HookUse::Certain(event) } else { HookUse::Possible(event) })
}

/// Returns `None` if the executor does not record what it would take to tell.
fn times_used(probe: &ComparedRollout, part: &HarnessPart) -> Option<u64> {
    let trajectory = probe.trajectory.as_ref()?;
    let times = match (part.component, &trajectory.search) {
        (Component::Hooks, _) => return trajectory.hooks_fired,
        (Component::Folder, _) => return None,
        (Component::Skill, Some(search)) => search.skills.iter().filter(|skill| *skill == part.name()).count(),
        (Component::Search, Some(_)) => 1,
        (Component::Search, None) => 0,
        _ => trajectory.all_calls().into_iter().filter(|call| uses(call, part)).count(),
    };
    Some(times as u64)
}

/// Returns whether a run loaded the skill, started the subagent or ran the script.
pub(crate) fn has_used(trajectory: &Trajectory, part: &HarnessPart) -> bool {
    let is_loaded_by_search =
        trajectory.search.iter().flat_map(|search| &search.skills).any(|skill| skill == part.name());
    is_loaded_by_search || trajectory.all_calls().into_iter().any(|call| uses(call, part))
}

/// Reading a skill's files counts as loading the skill, but reading a script does not count as running it.
fn uses(call: &RecordedCall, part: &HarnessPart) -> bool {
    match part.component {
        Component::Skill => requests(call, &SKILL_TOOLS, part) || call.input().contains(&format!("{}/", part.path)),
        Component::Subagent => {
            let has_its_trajectory = call.subagent.is_some() && call.arguments["name"] == part.name();
            has_its_trajectory || requests(call, &SUBAGENT_TOOLS, part)
        }
        _ => call.command().is_some_and(|command_line| command_line_runs(command_line, part.name())),
    }
}

fn command_line_runs(command_line: &str, script_name: &str) -> bool {
    command_line.split(['\n', ';', '&', '|', '(', ')']).any(|command| runs_script(command, script_name))
}

/// Returns whether the call succeeded in asking one of `tools` for the part by its name.
fn requests(call: &RecordedCall, tools: &[&str], part: &HarnessPart) -> bool {
    let names_the_part = NAME_ARGUMENTS.iter().any(|argument| call.arguments[argument] == part.name());
    !call.failed && names_the_part && tools.contains(&call.name.to_lowercase().as_str())
}

fn runs_script(command: &str, script_name: &str) -> bool {
    let program = command.split_whitespace().next();
    if program.is_some_and(|program| PROGRAMS_THAT_RUN_NOTHING.contains(&program)) {
        return false;
    }
    command.split([' ', '/', '"', '\'']).any(|word| word == script_name)
}
