//! Hands a job to the stage that its unit belongs to.

use crate::error::Result;
use crate::executor::Services;
use crate::grading;
use crate::method::{
    CompiledConfig, Goal, Job, JobContext, Outcome, compose, distil, oracle, probe, propose, reference, reflect, select,
};
use crate::unit::Unit;

pub(crate) async fn run_job(job: &Job, services: Services<'_>) -> Result<Outcome> {
    let compiled = CompiledConfig::of(job.config, services.store)?;
    let context = &JobContext::new(services, job, &compiled)?.with_environment_secrets().await?;
    Ok(match job.unit {
        Unit::Reference(_) if context.config.plan.goal == Goal::ORACLE => {
            Outcome::Rollout(oracle::run(context).await?.into())
        }
        Unit::Reference(_) => Outcome::Rollout(reference::run(context).await?.into()),
        Unit::Propose(..) => Outcome::Edit(propose::run(context).await?),
        Unit::Probe(..) => Outcome::Rollout(probe::run(context).await?.into()),
        Unit::Compose(_) => Outcome::Edit(compose::run(context).await?),
        Unit::Final(_) => Outcome::Rollout(compose::run_final(context).await?.into()),
        Unit::Challenger => Outcome::Rollout(reference::run_challenger(context).await?.into()),
        Unit::Select => Outcome::Choice(select::run(context).await?),
        Unit::Reflect => Outcome::Reflection(reflect::run(context).await?),
        Unit::Grade => match grading::grade(context).await {
            // A duel that has no grades is scored by its check and the selector.
            Err(error) if context.can_pass_over(&error) => Outcome::Grading(grading::ungraded(context, &error)),
            result => Outcome::Grading(result?),
        },
        Unit::Distil => Outcome::Edit(distil::run(context).await?),
    })
}
