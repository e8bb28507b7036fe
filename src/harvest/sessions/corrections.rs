//! Makes a rubric without a model, from the later prompts that a log shows to be corrections.

use super::conversation::{LaterPrompt, SessionPrompts};

pub(super) struct SessionRubric {
    pub criteria: Vec<String>,
    /// This is true if a model wrote the criteria.
    pub is_reviewed: bool,
}

impl SessionRubric {
    pub(super) fn from_signs(prompts: &SessionPrompts) -> Self {
        let corrections = prompts.later.iter().filter(|prompt| prompt.has_sign_of_correction);
        Self { criteria: corrections.map(criterion_of).collect(), is_reviewed: false }
    }
}

/// A correction may concern a later request, which the task does not make. The judge is told so.
fn criterion_of(correction: &LaterPrompt) -> String {
    let words = &correction.text;
    match &correction.request_before {
        None => format!("The work does not need this correction, which the user gave an earlier attempt: {words}"),
        Some(request) => format!(
            "The work does not need this correction, as far as it applies to this task. \
            The user gave it after also asking \"{request}\": {words}"
        ),
    }
}
