//! Makes one attempt at a unit, on this machine or on a worker.
//!
//! Invariant: the attempt is in the ledger before its job runs, and every request of the job goes through its meter.

use std::collections::HashMap;

use tokio::sync::oneshot;
use tokio::task::block_in_place;

use super::record::{RunningAttempt, unit_event};
use super::remote::serve_worker;
use super::runner::StepRunner;
use crate::config::Model;
use crate::error::{Context, Result};
use crate::executor::Services;
use crate::fleet::{ClaimedJob, JobRequest};
use crate::ledger::{EventKind, TaskRow};
use crate::method::{ExecutorConfig, Job, Outcome};
use crate::money::Price;
use crate::project::ConfigSnapshot;
use crate::runner::{StepError, run_job};
use crate::sandbox::HostLog;
use crate::scheduler::dispatch::StepId;
use crate::scheduler::meter::LedgerMeter;
use crate::scheduler::state::SchedulerState;
use crate::screen::leaks::FinishedRun;
use crate::unit::Unit;

impl StepRunner {
    /// The inner error says why the attempt gave no result. The outer error means that it could not be begun or ended.
    pub(super) async fn attempt(
        &self,
        step_id: StepId,
        task: &TaskRow,
        unit: Unit,
        mut cancelled: oneshot::Receiver<()>,
    ) -> Result<Result<(), StepError>> {
        let SchedulerState { project, ledger, store, live_config, .. } = &*self.state;
        let snapshot = live_config.after_pending_edit().await;
        live_config.check_free_space(&snapshot)?;
        let plan = self.config.plan;
        let coordinator = if plan.runs_on_workers(unit) { self.state.coordinator(&snapshot).await? } else { None };
        if coordinator.is_none() {
            self.check_models_are_configured(task, unit, &snapshot)?;
        }
        let prices = self.prices(task, unit, &snapshot);
        let rows = ledger.units(task.id).await?;
        let answer_key = ledger.answer_key(task.id).await?;
        let job = self.build_job(task, unit, &rows, &answer_key).await?;
        let leak_screen = answer_key.leak_screen(&task.visible);

        let mut claim = None;
        if let Some(coordinator) = coordinator {
            let screened = block_in_place(|| leak_screen.is_needed(store))?;
            let request = JobRequest { name: format!("{}/{unit}", task.address()), job: job.clone(), screened };
            tokio::select! {
                _ = &mut cancelled => return Ok(Err(StepError::Cancelled)),
                claimed = self.offer_to_workers(coordinator, request) => claim = Some(claimed?),
            }
        }

        let row = rows.iter().find(|row| row.unit == unit).context("the unit has no row")?;
        let worker = claim.as_ref().map(|claim| claim.worker.clone());
        let attempt_id = ledger.begin_attempt(row.id, worker).await?;
        let attempt = RunningAttempt { id: attempt_id, task, unit, unit_id: row.id };
        let mut meter = LedgerMeter::new(&self.state, &snapshot, prices).for_attempt(step_id, attempt_id);
        meter.is_for_worker = claim.is_some();
        meter.span = self.state.telemetry.as_ref().map(|telemetry| telemetry.begin_attempt(task, unit));
        let on_run =
            |run: FinishedRun<'_>| if plan.opens_answer_key(unit) { Ok(()) } else { leak_screen.check_run(run) };
        let on_progress = |text| {
            if self.config.narrated {
                ledger.record_event_later(unit_event(task, unit, EventKind::Step, text));
            }
        };
        let corpora = project.corpora();
        let host_log = HostLog::default();
        let services = Services {
            store,
            sandbox: &self.sandbox,
            environments: &self.state.environments,
            clients: &snapshot.clients,
            meter: &meter,
            corpora: &corpora,
            on_progress: &on_progress,
            on_run: &on_run,
            on_request: &|_| {},
            host_log: &host_log,
        };
        let execution = Box::pin(self.execute(&job, claim, services));
        let result = tokio::select! {
            biased;
            _ = cancelled => Err(StepError::Cancelled),
            result = execution => result,
        };

        if let (Some(span), Err(error)) = (&meter.span, &result) {
            span.record_failure(error);
        }
        project.release_reserve_if_full();
        self.record_hosts(attempt, &host_log).await;
        self.end_attempt(attempt, result, &leak_screen).await
    }

    /// Runs the job on this machine, unless a worker has claimed it.
    async fn execute(
        &self,
        job: &Job,
        claim: Option<ClaimedJob<'_>>,
        services: Services<'_>,
    ) -> Result<Outcome, StepError> {
        match claim {
            Some(claim) => {
                let scratch = &self.state.live_config.scratch;
                serve_worker(claim, services, scratch).await.map_err(StepError::of_unit).flatten()
            }
            None => run_job(job, services).await.map_err(StepError::of_unit),
        }
    }

    fn check_models_are_configured(&self, task: &TaskRow, unit: Unit, snapshot: &ConfigSnapshot) -> Result<()> {
        for model in self.models(task, unit) {
            snapshot.model(&model.alias)?;
        }
        Ok(())
    }

    /// Returns the price of each model that the unit uses, under the model's alias.
    fn prices(&self, task: &TaskRow, unit: Unit, snapshot: &ConfigSnapshot) -> HashMap<String, Option<Price>> {
        let mut prices = HashMap::new();
        for model in self.models(task, unit) {
            prices.insert(model.alias.clone(), self.config.price(model, &snapshot.settings));
        }
        prices
    }

    fn models(&self, task: &TaskRow, unit: Unit) -> impl Iterator<Item = &Model> {
        self.config.executor_of(unit, &task.visible.domain).into_iter().flat_map(ExecutorConfig::models)
    }
}
