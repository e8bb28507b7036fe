//! Pays for a worker's model requests. The daemon enforces the spending caps, so each request first gets a hold from
//! it.
//!
//! Only then does the request wait for one of this machine's slots. In the other order, a request that waits for money
//! could keep the slot from the request that it waits for.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::state::Worker;
use crate::error::{Error, Result, bail, ensure};
use crate::fleet::ids::JobId;
use crate::fleet::protocol::WorkerCall;
use crate::model::{Charge, Hold, Meter};
use crate::money::Usage;
use crate::project::ConfigSnapshot;

#[derive(Clone)]
pub(super) struct RemoteMeter {
    worker: Arc<Worker>,
    snapshot: Arc<ConfigSnapshot>,
    job_id: JobId,
    next_request: Arc<AtomicU32>,
    unsettled_requests: Arc<Mutex<HashSet<u32>>>,
}

/// This settles a request that is given up, since the daemon's budget would otherwise go on waiting for it.
struct SettleOnDrop {
    meter: RemoteMeter,
    request: u32,
    charge: Charge,
}

impl RemoteMeter {
    pub(super) fn new(worker: Arc<Worker>, snapshot: Arc<ConfigSnapshot>, job_id: JobId) -> Self {
        Self { worker, snapshot, job_id, next_request: Arc::default(), unsettled_requests: Arc::default() }
    }

    pub(super) fn call_in_background(&self, call: WorkerCall) {
        let daemon = self.worker.daemon.clone();
        let job_id = self.job_id;
        tokio::spawn(async move { daemon.call(job_id, &call).await });
    }

    /// Fails as cancelled if the daemon has taken the job back.
    async fn call(&self, call: WorkerCall) -> Result<()> {
        let is_still_ours = self.worker.daemon.call(self.job_id, &call).await;
        ensure!(is_still_ours, Error::cancelled());
        Ok(())
    }

    fn unsettled_requests(&self) -> MutexGuard<'_, HashSet<u32>> {
        self.unsettled_requests.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Meter for RemoteMeter {
    async fn ensure_server(&self, model: &str) -> Result<()> {
        self.worker.live_config.servers.ensure(model, &self.snapshot).await?;
        Ok(())
    }

    async fn hold(&self, model: &str, worst_case: Usage) -> Result<Hold> {
        self.worker.live_config.check_free_space(&self.snapshot)?;
        self.ensure_server(model).await?;
        let request = self.next_request.fetch_add(1, Ordering::Relaxed);
        self.unsettled_requests().insert(request);
        let mut settle_on_drop = SettleOnDrop { meter: self.clone(), request, charge: Charge::Nothing };
        self.call(WorkerCall::Hold { request, model: model.into(), worst_case }).await?;

        let (_, client) = self.snapshot.model(model)?;
        let slot = loop {
            match client.slot().await {
                Ok(slot) => break slot,
                Err(rate_limit) if rate_limit.is_long => bail!(rate_limit.outage),
                Err(_) => client.until_worth_trying().await,
            }
        };
        // From here on the request may be sent, so the provider may bill it even if it is given up.
        settle_on_drop.charge = Charge::Unknown;
        Ok(Hold { id: request.into(), model: model.into(), _slot: Box::new((slot, settle_on_drop)) })
    }

    async fn settle(&self, hold: Hold, charge: Charge) -> Result<()> {
        let request = hold.id.try_into()?;
        if charge == Charge::Unknown {
            self.worker.live_config.servers.mark_suspect(&hold.model, &self.snapshot).await;
        }
        self.call(WorkerCall::Settle { request, charge }).await?;
        self.unsettled_requests().remove(&request);
        Ok(())
    }

    fn warn(&self, text: String) {
        tracing::warn!("{text}");
        self.call_in_background(WorkerCall::Warn(format!("on the worker {}, {text}", self.worker.name)));
    }

    /// Another worker's server may be up, so the job goes back to the daemon instead of waiting.
    fn waits_out_outages(&self) -> bool {
        false
    }

    async fn wait(&self, _model: &str, _why: String, until: BoxFuture<'_, Result<()>>) -> Result<()> {
        until.await
    }
}

impl Drop for SettleOnDrop {
    fn drop(&mut self) {
        let was_unsettled = self.meter.unsettled_requests().remove(&self.request);
        if was_unsettled {
            self.meter.call_in_background(WorkerCall::Settle { request: self.request, charge: self.charge });
        }
    }
}
