//! Pushes every metric to a collector, at an interval and at a stop.
//!
//! A push is sent a batch at a time, and the next push waits until it is done. So nothing queues
//! while a collector is down: the counts stay in the store, and the next push takes them.

mod delta;
mod encoder;

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::sender::{BatchSender, SenderHandle};
use crate::config::{OtlpMetrics, Temporality};
use crate::metrics::Metrics;
use crate::net::Connector;
use delta::Baseline;
use encoder::MetricEncoder;

pub struct MetricExporter {
    pusher: Arc<Pusher>,
    /// Set, and the thread started, by the first config that turns pushing on.
    sender: OnceLock<Arc<SenderHandle>>,
    connector: Arc<Connector>,
}

/// What the exporter shares with its thread.
struct Pusher {
    metrics: Arc<Metrics>,
    state: Mutex<PushState>,
    /// A reload or a stop has changed the state.
    changed: Notify,
    stopped: Condvar,
}

#[derive(Default)]
struct PushState {
    /// `None` while pushing is off.
    interval: Option<Duration>,
    /// Present if the temporality is delta.
    baseline: Option<Arc<Mutex<Baseline>>>,
    is_stopping: bool,
    has_stopped: bool,
}

impl MetricExporter {
    pub fn new(metrics: Arc<Metrics>, connector: Arc<Connector>) -> Self {
        let (state, changed, stopped) = Default::default();
        let pusher = Arc::new(Pusher { metrics, state, changed, stopped });
        Self { pusher, sender: OnceLock::new(), connector }
    }

    pub fn configure(&self, settings: Option<&OtlpMetrics>) -> io::Result<()> {
        match (settings, self.sender.get()) {
            (None, _) => {}
            (Some(settings), Some(sender)) => sender.set_destination(settings.destination.clone()),
            (Some(settings), None) => {
                let (pusher, destination) = (self.pusher.clone(), settings.destination.clone());
                let sender =
                    BatchSender::new(destination, pusher.metrics.clone(), self.connector.clone());
                let handle = sender.start(async move |sender| pusher.run(sender).await)?;
                self.sender.get_or_init(|| handle);
            }
        }
        let mut state = self.pusher.state.lock();
        state.interval = settings.map(|settings| settings.interval);
        // Deltas that a reload turns on start from now, since earlier counts may have been sent.
        let from_now = || Arc::new(Mutex::new(Baseline::new(self.pusher.metrics.families())));
        let has_deltas =
            settings.is_some_and(|settings| settings.temporality == Temporality::Delta);
        state.baseline = has_deltas.then(|| state.baseline.take().unwrap_or_else(from_now));
        self.pusher.changed.notify_one();
        Ok(())
    }

    /// Begins the last push, calls `other_work`, and then waits for the rest of `timeout`.
    pub fn flush_during(&self, timeout: Duration, other_work: impl FnOnce()) {
        let Some(sender) = self.sender.get() else {
            return other_work();
        };
        let (pusher, deadline) = (&self.pusher, Instant::now() + timeout);
        pusher.state.lock().is_stopping = true;
        pusher.changed.notify_one();
        sender.begin_stop();
        other_work();
        let mut state = pusher.state.lock();
        pusher.stopped.wait_while_until(&mut state, |state| !state.has_stopped, deadline.into());
        if !state.has_stopped {
            tracing::warn!("The collector did not take the last metrics in time, so they are lost");
        }
    }
}

impl Pusher {
    async fn run(&self, mut sender: BatchSender) {
        let mut last_push = (Instant::now(), SystemTime::now());
        loop {
            let is_last = self.wait_for_push(last_push.0).await;
            let (_, since) = std::mem::replace(&mut last_push, (Instant::now(), SystemTime::now()));
            self.push(&mut sender, since).await;
            if is_last {
                break;
            }
        }
        self.state.lock().has_stopped = true;
        self.stopped.notify_all();
    }

    /// Returns true if the push that is now due is the last, because the process is stopping.
    async fn wait_for_push(&self, last_push: Instant) -> bool {
        loop {
            let interval = match &*self.state.lock() {
                PushState { is_stopping: true, .. } => return true,
                state => state.interval.unwrap_or(Duration::MAX),
            };
            let rest = interval.saturating_sub(last_push.elapsed());
            if tokio::time::timeout(rest, self.changed.notified()).await.is_err() {
                return false;
            }
        }
    }

    /// `since` is when the push before began.
    async fn push(&self, sender: &mut BatchSender, since: SystemTime) {
        let baseline = match &*self.state.lock() {
            PushState { interval: None, .. } => return,
            state => state.baseline.clone(),
        };
        let temporality = baseline.as_ref().map_or(Temporality::Cumulative, |_| Temporality::Delta);
        let mut encoder = MetricEncoder::new(&sender.destination(), temporality, since);
        for mut family in self.metrics.families() {
            if let Some(baseline) = &baseline {
                baseline.lock().subtract_from(&mut family);
            }
            for series in &family.series {
                if let Some(full) = encoder.add(&family, series) {
                    sender.send(full).await;
                }
            }
        }
        if let Some(rest) = encoder.take_batch() {
            sender.send(rest).await;
        }
    }
}
