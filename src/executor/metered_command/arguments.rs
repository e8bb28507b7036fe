//! Puts the prompt on an agent's command line. `config/prompt_argument.rs` has checked where it may stand.

use crate::config::{PROMPT_FILE_MARK, PROMPT_MARK};
use crate::error::{Result, ensure};

/// Linux refuses to start a program with a longer argument.
const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;
/// A program may take an argument that starts with one of these for an option, or for a file of further arguments.
const SPECIAL_FIRST_CHARACTERS: [char; 2] = ['-', '@'];

pub(super) fn has_mark(argv: &[String], mark: &str) -> bool {
    argv.iter().any(|argument| argument.contains(mark))
}

/// Fails if the prompt cannot be an argument. A mark inside the prompt itself stays as it is.
pub(super) fn with_prompt(argv: &[String], prompt: &str, prompt_path: &str) -> Result<Vec<String>> {
    let mut filled: Vec<String> = Vec::new();
    for argument in argv {
        let Some(option) = argument.strip_suffix(PROMPT_MARK) else {
            filled.push(argument.replace(PROMPT_FILE_MARK, prompt_path));
            continue;
        };
        let follows_end_of_options = filled.last().is_some_and(|previous| previous == "--");
        let looks_special =
            option.is_empty() && !follows_end_of_options && prompt.starts_with(SPECIAL_FIRST_CHARACTERS);
        let argument = if looks_special { format!(" {prompt}") } else { format!("{option}{prompt}") };
        let remedy = format!("give the agent {PROMPT_FILE_MARK} in place of {PROMPT_MARK}");
        ensure!(!argument.contains('\0'), "the prompt holds a NUL character, which no argument can; {remedy}");
        ensure!(
            argument.len() <= MAX_ARGUMENT_BYTES,
            "the prompt has {} bytes, and an argument holds at most {MAX_ARGUMENT_BYTES}; {remedy}",
            prompt.len()
        );
        filled.push(argument);
    }
    Ok(filled)
}
