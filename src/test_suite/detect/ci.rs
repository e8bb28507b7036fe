//! Lists the shell commands that a repository's CI runs.

use std::sync::LazyLock;

use regex::Regex;
use serde_yaml::Value;

use crate::text::pattern;

/// GitHub Actions, GitLab, CircleCI and Travis put shell commands under these keys.
const COMMAND_KEYS: [&str; 5] = ["run", "command", "script", "before_script", "install"];

static CI_FILE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:\.github/workflows/[^/]+|\.gitlab-ci|\.circleci/config|\.travis)\.ya?ml$"));
static MAIN_CI_FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)test|\bci\b"));

pub(super) struct CiCommand {
    pub file: String,
    /// This is one simple command. `make TARGET` has been replaced by the target's own commands.
    pub command: String,
}

/// The commands of the files that are named for testing come first.
pub(super) fn ci_commands(paths: &[String], read: impl Fn(&str) -> Option<String>) -> Vec<CiCommand> {
    let mut files: Vec<&String> = paths.iter().filter(|path| CI_FILE.is_match(path)).collect();
    files.sort_by_key(|path| !MAIN_CI_FILE.is_match(path));
    let makefile = read("Makefile").unwrap_or_default();
    let mut commands = Vec::new();
    for file in files {
        let Some(settings) = read(file).and_then(|text| serde_yaml::from_str::<Value>(&text).ok()) else { continue };
        let mut scripts = Vec::new();
        collect_scripts(&settings, false, &mut scripts);
        for command in scripts.into_iter().flat_map(simple_commands) {
            let expanded = match command.strip_prefix("make ") {
                Some(target) => simple_commands(&make_recipe(&makefile, target).unwrap_or_default()),
                None => vec![command],
            };
            commands.extend(expanded.into_iter().map(|command| CiCommand { file: file.clone(), command }));
        }
    }
    commands
}

/// Returns `None` if the Makefile has no such target.
pub(super) fn make_recipe(makefile: &str, target: &str) -> Option<String> {
    let mut lines = makefile.lines();
    lines.find(|line| line.strip_prefix(target).is_some_and(|rest| rest.starts_with(':')))?;
    let recipe = lines.map_while(|line| line.strip_prefix('\t'));
    Some(recipe.map(|line| line.trim_start_matches('@')).collect::<Vec<_>>().join("\n"))
}

fn collect_scripts<'a>(value: &'a Value, is_command: bool, scripts: &mut Vec<&'a str>) {
    match value {
        Value::String(script) if is_command => scripts.push(script),
        Value::Sequence(items) => {
            for item in items {
                collect_scripts(item, is_command, scripts);
            }
        }
        // A step that runs in another folder would not work from the top one.
        Value::Mapping(fields) if !fields.contains_key("working-directory") => {
            for (key, field) in fields {
                collect_scripts(field, key.as_str().is_some_and(|key| COMMAND_KEYS.contains(&key)), scripts);
            }
        }
        _ => {}
    }
}

/// A command with a variable is left out, since only the CI knows the variable's value.
fn simple_commands(script: &str) -> Vec<String> {
    let joined = script.replace("\\\n", " ");
    let commands = joined.lines().flat_map(|line| line.split("&&")).map(str::trim);
    let usable = commands.filter(|command| !command.is_empty() && !command.contains('$') && !command.starts_with('#'));
    usable.map(String::from).collect()
}
