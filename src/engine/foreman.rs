//! The engine's one decider: takes orders and landings in turn, and starts what the dispatcher names.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{Id, JoinError, JoinSet};

use super::dispatch::{Dispatcher, Progress, Step, Ticket};
use super::runner::Runner;
use super::setback::Setback;
use super::{Order, Reply, Site, stopping, write_table};
use crate::error::Problem;
use crate::fleet::Card;
use crate::ledger::{BillScope, EventKind, Note, Pause, PausedBy, StreamId, StreamState, TaskId, TaskState, WorkerRow};
use crate::unit::Unit;

const ATTEMPTS: u32 = 3;
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
/// While nothing lands, `jobs` may have been raised.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// So many failed tasks in a row point to a fault that the rest would meet too.
const FAILURES_IN_A_ROW: u32 = 3;

pub(super) struct Foreman {
    site: Arc<Site>,
    dispatcher: Dispatcher,
    runs: BTreeMap<StreamId, Run>,
    runners: JoinSet<Result<Progress, Setback>>,
    flights: HashMap<Id, Flight>,
    /// Each is answered once no unit that was cut is in flight.
    awaiting_cuts: Vec<Reply>,
    stopping: bool,
    /// As the ledger lists them.
    workers: Vec<WorkerRow>,
}

/// A stream that has work to do, or units still to land.
struct Run {
    runner: Arc<Runner>,
    latest_task: TaskId,
    pausing: bool,
    /// A pausing stream still delivers what it has paid for, unless that is what failed.
    cannot_close: bool,
    outages: BTreeMap<Ticket, u32>,
    failures: u32,
    /// Until workers are next heard of it takes no slot, since none of them could take a unit.
    unstaffed: bool,
    /// Why, as the user was last told.
    waits_for: Option<String>,
}

struct Flight {
    ticket: Ticket,
    /// Dropping this cuts the unit.
    tether: Option<oneshot::Sender<()>>,
}

impl Foreman {
    pub(super) fn new(site: Arc<Site>) -> Self {
        let (dispatcher, runs, runners, flights, awaiting_cuts) = Default::default();
        Self { site, dispatcher, runs, runners, flights, awaiting_cuts, stopping: false, workers: Vec::new() }
    }

    pub(super) async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<(Order, Reply)>) -> Result<()> {
        let (mut purse, mut workers) = (self.site.purse.changes(), self.site.workers.subscribe());
        while !(self.stopping && self.runs.is_empty()) {
            tokio::select! {
                Some(landed) = self.runners.join_next_with_id() => self.land(landed).await?,
                Some((order, reply)) = inbox.recv() => self.answer(order, reply).await,
                _ = purse.changed() => {}
                () = tokio::time::sleep(LOOK_AGAIN), if !self.runs.is_empty() => {}
                _ = workers.changed() => self.take_roll().await?,
            }
            self.start_steps();
            self.rest().await?;
        }
        Ok(())
    }

    async fn take_roll(&mut self) -> Result<()> {
        self.runs.values_mut().for_each(|run| run.unstaffed = false);
        let row = |card: &Card| WorkerRow {
            name: card.name.clone(),
            jobs: card.jobs,
            models: card.models.clone(),
            refusals: Vec::from_iter(BTreeSet::from_iter(
                card.verdicts.values().filter_map(|verdict| verdict.clone().err()),
            )),
        };
        let workers = Vec::from_iter(self.site.workers.borrow().iter().map(row));
        if workers != self.workers {
            self.site.ledger.set_workers(&workers).await?;
            self.workers = workers;
        }
        Ok(())
    }

    fn start_steps(&mut self) {
        let settings = &self.site.machine.live().settings;
        let jobs = settings.jobs.get().max(self.workers.iter().map(|worker| usize::from(worker.jobs)).sum());
        // Grading stays on this machine, however many slots the workers have.
        let is_grading = |step| step == Step::Run(Unit::Grade);
        let grading = Cell::new(self.flights.values().filter(|flight| is_grading(flight.ticket.step)).count());
        let may_start = |stream, step| match self.runs.get(&stream) {
            _ if is_grading(step) && grading.get() >= settings.jobs.get() => false,
            Some(run) if step == Step::Close => !run.cannot_close,
            Some(run) => !run.pausing && !run.unstaffed && !self.site.purse.has_queue(stream),
            None => false,
        };
        while let Some(ticket) = self.dispatcher.next(jobs, may_start) {
            grading.update(|count| count + usize::from(is_grading(ticket.step)));
            let run = &self.runs[&ticket.stream];
            let (runner, (tether, cut)) = (run.runner.clone(), oneshot::channel());
            let back_off = run.outages.get(&ticket).map(|&outages| FIRST_BACK_OFF * outages * outages);
            let flight = self.runners.spawn(async move {
                if let Some(back_off) = back_off {
                    tokio::time::sleep(back_off).await;
                }
                runner.take(ticket, cut).await
            });
            self.flights.insert(flight.id(), Flight { ticket, tether: Some(tether) });
        }
    }

    async fn land(&mut self, landed: Result<(Id, Result<Progress, Setback>), JoinError>) -> Result<()> {
        let (id, landing) =
            landed.unwrap_or_else(|panic| (panic.id(), Err(Setback::Fault(format!("hone has a bug: {panic}")))));
        let Some(Flight { ticket, .. }) = self.flights.remove(&id) else { return Ok(()) };
        let Some(run) = self.runs.get_mut(&ticket.stream) else { return Ok(()) };
        let outages = run.outages.remove(&ticket).unwrap_or_default() + 1;
        let (progress, pause) = match landing {
            Ok(Progress::Ended) => {
                run.failures = 0;
                (Progress::Ended, None)
            }
            Ok(progress) => {
                run.waits_for.take_if(|_| matches!(progress, Progress::Recorded(_)));
                (progress, None)
            }
            Err(Setback::Cut) => (Progress::None, None),
            Err(setback @ Setback::Unstaffed(_)) => {
                let why = format!("the stream waits, since {setback}");
                if run.waits_for.replace(why.clone()).as_ref() != Some(&why) {
                    self.site.ledger.note(Note::on_stream(ticket.stream, EventKind::Waiting, why)).await?;
                }
                run.outages.extend((outages > 1).then_some((ticket, outages - 1)));
                run.unstaffed = true;
                (Progress::None, None)
            }
            Err(Setback::Passing(_)) if outages < ATTEMPTS => {
                run.outages.insert(ticket, outages);
                (Progress::None, None)
            }
            Err(Setback::Passing(pause) | Setback::Pause(pause)) => (Progress::None, Some(pause)),
            Err(Setback::Fault(cause)) => {
                let task = self.site.ledger.task(ticket.task).await?;
                run.failures += u32::from(task.state == TaskState::Running);
                self.site.ledger.abandon_task(&task, TaskState::Failed, Some(cause.clone())).await?;
                let problem = Problem::new(
                    format!("{FAILURES_IN_A_ROW} tasks in a row failed"),
                    "mend the cause; `hone retry` runs them again",
                )
                .because(cause);
                (Progress::Ended, (run.failures >= FAILURES_IN_A_ROW).then(|| Pause::for_problem(&problem)))
            }
        };
        run.cannot_close |= pause.is_some() && ticket.step == Step::Close;
        self.dispatcher.land(ticket, progress);
        match pause {
            Some(pause) => self.pause(ticket.stream, &pause, false).await,
            None => Ok(()),
        }
    }

    /// Lets go of the streams that have nothing in flight and nothing to start.
    async fn rest(&mut self) -> Result<()> {
        let idle = |&stream: &StreamId, run: &mut Run| {
            !self.dispatcher.is_flying(stream) && (run.pausing || !self.dispatcher.has_tasks(stream))
        };
        for (stream, _) in self.runs.extract_if(.., idle).collect::<Vec<_>>() {
            self.dispatcher.forget(stream);
            self.come_to_rest(stream).await?;
        }
        if !self.awaiting_cuts.is_empty() && self.flights.values().all(|flight| flight.tether.is_some()) {
            self.awaiting_cuts.drain(..).for_each(|reply| drop(reply.send(Ok(()))));
        }
        Ok(())
    }

    /// The table comes first, so that whoever waits for the stream finds it.
    async fn come_to_rest(&self, id: StreamId) -> Result<()> {
        let Site { project, ledger, store, .. } = &*self.site;
        let stream = ledger.stream(id).await?;
        if let Some(file) = &stream.table_file
            && let Err(error) = write_table(&stream, &project.root.join(file), ledger, store).await
        {
            ledger
                .warn(id, &[format!("{file} cannot be written: {error:#}; try `hone report {id} --out FILE`")])
                .await?;
        }
        ledger.come_to_rest(id).await
    }

    async fn answer(&mut self, order: Order, reply: Reply) {
        match self.obey(order).await {
            Ok(()) => self.awaiting_cuts.push(reply),
            Err(error) => drop(reply.send(Err(error))),
        }
    }

    async fn obey(&mut self, order: Order) -> Result<()> {
        let ledger = self.site.ledger.clone();
        match order {
            Order::Admit { .. } | Order::Resume { .. } | Order::Retry { .. } if self.stopping => Err(stopping().into()),
            Order::Admit { stream, new, sources, tasks } => {
                if new.is_none() && ledger.stream(stream).await?.state == StreamState::Cancelled {
                    return Err(Problem::bad_input(
                        format!("stream {stream} was cancelled"),
                        "enqueue the tasks as a new stream",
                    )
                    .into());
                }
                ledger.admit(stream, new, &sources, tasks).await?;
                self.take(stream, self.runs.get(&stream).map_or(0, |run| run.latest_task)).await
            }
            Order::Resume { stream, caps } => {
                ledger.resume(stream, caps).await?;
                self.take(stream, 0).await
            }
            Order::Retry { stream, only } => {
                ledger.requeue(stream, only).await?;
                self.take(stream, 0).await
            }
            Order::Pause { stream, pause, now } => self.pause(stream, &pause, now).await,
            Order::Cancel { stream, only } => {
                match only {
                    Some(task) => ledger.abandon_task(&ledger.task(task).await?, TaskState::Cancelled, None).await?,
                    None => ledger.cancel(stream).await?,
                }
                self.dispatcher.abandon(stream, only);
                self.cut(stream, only);
                if self.runs.contains_key(&stream) { Ok(()) } else { self.come_to_rest(stream).await }
            }
            Order::Stop { now } => {
                self.stopping = true;
                let pause = Pause { by: PausedBy::Interruption, cause: "hone was stopped".into(), hint: None };
                for stream in self.runs.keys().copied().collect::<Vec<_>>() {
                    self.pause(stream, &pause, now).await?;
                }
                Ok(())
            }
        }
    }

    /// Hands a stream's tasks to the dispatcher, unless it is paused. One that cannot run here pauses.
    async fn take(&mut self, id: StreamId, after: TaskId) -> Result<()> {
        let site = self.site.clone();
        let stream = site.ledger.stream(id).await?;
        if stream.paused_by.is_some() {
            return Ok(());
        }
        site.purse.open(id, stream.caps, site.ledger.bill(BillScope::Stream(id)).await?.at_most());
        let runner = match self.runs.get(&id).filter(|run| run.runner.stream.sources == stream.sources) {
            Some(run) => run.runner.clone(),
            None => match Runner::new(site.clone(), stream).await {
                Ok(runner) => Arc::new(runner),
                Err(error) => return self.pause(id, &Pause::for_problem(&error.into()), false).await,
            },
        };
        let places = site.ledger.unended_tasks(id, after).await?;
        let latest_task = places.last().map_or(after, |place| place.id);
        self.dispatcher.add(id, runner.recipe.plan, runner.recipe.window, places);
        let run = self.runs.entry(id).or_insert(Run {
            runner: runner.clone(),
            latest_task,
            pausing: false,
            cannot_close: false,
            outages: BTreeMap::new(),
            failures: 0,
            unstaffed: false,
            waits_for: None,
        });
        (run.runner, run.latest_task, run.pausing, run.cannot_close) = (runner, latest_task, false, false);
        Ok(())
    }

    async fn pause(&mut self, stream: StreamId, pause: &Pause, now: bool) -> Result<()> {
        if now {
            self.cut(stream, None);
        }
        let running = self.runs.get_mut(&stream).map(|run| run.pausing = true).is_some();
        self.site.ledger.pause(stream, pause).await?;
        if running { Ok(()) } else { self.come_to_rest(stream).await }
    }

    fn cut(&mut self, stream: StreamId, only: Option<TaskId>) {
        let flights = self
            .flights
            .values_mut()
            .filter(|flight| flight.ticket.stream == stream && only.is_none_or(|task| task == flight.ticket.task));
        flights.for_each(|flight| flight.tether = None);
    }
}
