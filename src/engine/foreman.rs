//! The engine's one decider: takes orders and landings in turn, and starts what the dispatcher names.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{Id, JoinError, JoinSet};

use super::dispatch::{Dispatcher, Progress, Step, Ticket};
use super::worker::{Setback, Worker};
use super::{Order, Reply, Site, stopping, write_table};
use crate::error::Problem;
use crate::ledger::{BillScope, Pause, PausedBy, StreamId, StreamState, TaskId, TaskState};

const ATTEMPTS: u32 = 3;
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
/// So many failed tasks in a row point to a fault that the rest would meet too.
const FAILURES_IN_A_ROW: u32 = 3;

pub(super) struct Foreman {
    site: Arc<Site>,
    dispatcher: Dispatcher,
    runs: BTreeMap<StreamId, Run>,
    workers: JoinSet<Result<Progress, Setback>>,
    flights: HashMap<Id, Flight>,
    /// Each is answered once no unit that was cut is in flight.
    awaiting_cuts: Vec<Reply>,
    stopping: bool,
}

/// A stream that has work to do, or units still to land.
struct Run {
    worker: Arc<Worker>,
    latest_task: TaskId,
    pausing: bool,
    /// A pausing stream still delivers what it has paid for, unless that is what failed.
    cannot_close: bool,
    outages: BTreeMap<Ticket, u32>,
    failures: u32,
}

struct Flight {
    ticket: Ticket,
    /// Dropping this cuts the unit.
    tether: Option<oneshot::Sender<()>>,
}

impl Foreman {
    pub(super) fn new(site: Arc<Site>) -> Self {
        let (dispatcher, runs, workers, flights, awaiting_cuts) = Default::default();
        Self { site, dispatcher, runs, workers, flights, awaiting_cuts, stopping: false }
    }

    pub(super) async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<(Order, Reply)>) -> Result<()> {
        let mut purse = self.site.purse.changes();
        while !(self.stopping && self.runs.is_empty()) {
            tokio::select! {
                Some(landed) = self.workers.join_next_with_id() => self.land(landed).await?,
                Some((order, reply)) = inbox.recv() => self.answer(order, reply).await,
                _ = purse.changed() => {}
            }
            self.start_steps();
            self.rest().await?;
        }
        Ok(())
    }

    fn start_steps(&mut self) {
        let settings = &self.site.machine.live().settings;
        self.site.purse.set_daily_cap(settings.max_usd_per_day);
        let may_start = |stream, step| match self.runs.get(&stream) {
            Some(run) if step == Step::Close => !run.cannot_close,
            Some(run) => !run.pausing && !self.site.purse.has_queue(stream),
            None => false,
        };
        while let Some(ticket) = self.dispatcher.next(settings.jobs.get(), may_start) {
            let run = &self.runs[&ticket.stream];
            let (worker, (tether, cut)) = (run.worker.clone(), oneshot::channel());
            let back_off = run.outages.get(&ticket).map(|&outages| FIRST_BACK_OFF * outages * outages);
            let flight = self.workers.spawn(async move {
                if let Some(back_off) = back_off {
                    tokio::time::sleep(back_off).await;
                }
                worker.take(ticket, cut).await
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
            Ok(progress) => (progress, None),
            Err(Setback::Cut) => (Progress::None, None),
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
        let worker = match self.runs.get(&id).filter(|run| run.worker.stream.sources == stream.sources) {
            Some(run) => run.worker.clone(),
            None => match Worker::new(site.clone(), stream).await {
                Ok(worker) => Arc::new(worker),
                Err(error) => return self.pause(id, &Pause::for_problem(&error.into()), false).await,
            },
        };
        let places = site.ledger.unended_tasks(id, after).await?;
        let latest_task = places.last().map_or(after, |place| place.id);
        self.dispatcher.add(id, worker.recipe.plan, worker.recipe.window, places);
        let run = self.runs.entry(id).or_insert(Run {
            worker: worker.clone(),
            latest_task,
            pausing: false,
            cannot_close: false,
            outages: BTreeMap::new(),
            failures: 0,
        });
        (run.worker, run.latest_task, run.pausing, run.cannot_close) = (worker, latest_task, false, false);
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
