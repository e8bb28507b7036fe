//! Checks where `{prompt}` stands in a command line, so that a task's text can never be run as code.

use std::sync::LazyLock;

use regex::Regex;

use crate::error::{Result, ensure};
use crate::text::pattern;

pub(crate) const PROMPT_MARK: &str = "{prompt}";
/// This mark stands for the path of a file that holds the prompt.
pub(crate) const PROMPT_FILE_MARK: &str = "{prompt_file}";

/// The prompt is a whole argument, or the value in one such as `--task={prompt}`.
static WHOLE_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A(?:[\w.-]+=)?\{prompt\}\z"));
/// Each of these programs runs its first argument that is no option, as code or as the name of a program.
static INTERPRETER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\A|/)(?:(?:ba|da|z|k|a|fi|t?c)?sh|python[\d.]*|node|perl|ruby)\z"));
/// The argument after one of these options is the option's value, as in `bash -euo pipefail` and `python -X utf8`.
static OPTION_WITH_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A[-+][a-zA-Z]*[oOXW]\z"));

pub(super) fn check_prompt_argument(argv: &[String]) -> Result<()> {
    let code_positions = Vec::from_iter((0..argv.len()).filter_map(|position| code_run_by(argv, position)));
    for (position, argument) in argv.iter().enumerate().filter(|(_, argument)| argument.contains(PROMPT_MARK)) {
        let is_code = position == 0 || code_positions.contains(&position);
        ensure!(
            WHOLE_VALUE.is_match(argument) && !is_code,
            r#"`{PROMPT_MARK}` must be an argument by itself, or follow `--option=`, and is never run as code; to use a shell, write [sh, -c, 'agent "$1"', sh, "{PROMPT_MARK}"]"#
        );
    }
    Ok(())
}

/// Returns the position of the argument that is run, if the one at `position` is an interpreter.
fn code_run_by(argv: &[String], position: usize) -> Option<usize> {
    if !INTERPRETER.is_match(&argv[position]) {
        return None;
    }
    let is_inline_code =
        |argument: &str| ["--eval=", "--print=", "--command="].iter().any(|option| argument.starts_with(option));
    // In `sh -c SCRIPT sh ARGUMENT`, the second `sh` is only the script's name for itself.
    let is_name_of_script = position >= 2 && argv[position - 2].starts_with('-') && argv[position - 2].ends_with('c');
    if is_name_of_script {
        return None;
    }
    (position + 1..argv.len()).find(|&next| {
        let is_option = argv[next].starts_with(['-', '+']) || OPTION_WITH_VALUE.is_match(&argv[next - 1]);
        !is_option || is_inline_code(&argv[next])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_accepted(line: &str) -> bool {
        check_prompt_argument(&shlex::split(line).unwrap()).is_ok()
    }

    #[test]
    fn the_prompt_may_be_a_value_and_never_code() {
        for line in [
            "python3 agent.py {prompt}",
            "python3 -m agent --task={prompt}",
            "agent -c {prompt}",
            "sh -c 'agent \"$1\"' sh {prompt}",
            "sh -c 'agent < {prompt_file}'",
        ] {
            assert!(is_accepted(line), "{line}");
        }
        for line in [
            "{prompt}",
            "sh -c 'agent {prompt}'",
            "sh -c {prompt}",
            "sh -c task={prompt}",
            "env A=1 /bin/bash -euo pipefail -c -- {prompt}",
            "python3.12 -c {prompt}",
            "node --eval={prompt}",
            "agent 'Do this: {prompt}'",
        ] {
            assert!(!is_accepted(line), "{line}");
        }
    }
}
