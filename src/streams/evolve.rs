//! Sets up a stream of `hone evolve`.

use crate::api::submit::SubmitRequest;
use crate::config::{SelectionRule, Settings};
use crate::error::{Problem, Result, ensure};
use crate::evolve::{DEFAULT_SHARE, MIN_WINDOW};
use crate::method::{ExecutorConfig, Goal, StreamConfig};
use crate::project::Project;
use crate::store::Store;

/// A larger share is more likely a percentage, typed by mistake.
const MAX_SHARE: f64 = 20.0;

/// Changes nothing unless the request's goal is `evolve`.
pub(super) fn set_up_evolving(
    config: &mut StreamConfig,
    request: &SubmitRequest,
    settings: &Settings,
    project: &Project,
    draft: &Store,
) -> Result<()> {
    if config.plan.goal != Goal::EVOLVE {
        ensure!(
            request.learn.is_none(),
            Problem::bad_input("only an evolving stream has a share to learn with", "add --evolve")
        );
        return Ok(());
    }
    let leaves_main_library = request.no_library || request.experiment.is_some() || request.same_base.is_some();
    let hint = "leave out --no-library, --experiment and --same-base";
    ensure!(
        !leaves_main_library,
        Problem::bad_input("an evolving stream goes on from the main library's champions", hint)
    );
    let share = request.learn.unwrap_or(DEFAULT_SHARE);
    let what = format!("--learn is {share}, and must be from 0 to {MAX_SHARE}");
    ensure!(
        (0.0..=MAX_SHARE).contains(&share),
        Problem::bad_input(what, "--learn 0.5 adds at most half to the cost of solving")
    );

    config.learning_share = Some(share);
    config.window = config.window.max(MIN_WINDOW);
    // A duel needs the selector's answer in both orders, and the champion's deliverable among those that compete.
    config.selection = SelectionRule::Guarded;
    if settings.has_judge_for_answers() {
        config.judge = Some(ExecutorConfig::freeze(settings.judge_or_stand_in(), settings, project, draft)?);
    }
    Ok(())
}
