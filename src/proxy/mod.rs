//! Forwards requests, and reports what happens to each one to its state machine in `request`.
//!
//! One thread accepts connections and gives each to a worker, of which there is one for each core.
//! A connection stays on its worker, and so do the upstream connections that it uses. To follow a
//! request, start at [`handler::Handler::handle`].
//!
//! Each module uses only those listed after it.

mod worker;

mod connection;

mod handler;

mod error;
mod headers;
mod relay;
mod router;

mod upstream;

mod driver;

mod downstream;
mod shared;

mod snapshot;
mod token_counter;

mod deferred_drop;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::config::Config;
use crate::export::Sinks;
use crate::metrics::Metrics;
use crate::net;
use deferred_drop::DropThread;
use handler::DrainStage;
use shared::Shared;
use snapshot::ConfigSnapshot;
use worker::{WorkerConfig, WorkerHandle};

/// How often a drain checks whether the last connection has closed.
const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Proxy {
    shared: Arc<Shared>,
    workers: Vec<WorkerHandle>,
    worker_config: watch::Sender<WorkerConfig>,
    drop_thread: DropThread,
}

impl Proxy {
    pub fn start(config: Config, metrics: Arc<Metrics>, sinks: Arc<Sinks>) -> io::Result<Self> {
        let drop_thread = DropThread::start()?;
        let snapshot = ConfigSnapshot::new(config, &metrics, &drop_thread);
        let worker_config =
            watch::Sender::new(WorkerConfig { snapshot, stage: DrainStage::Serving });
        let shared = Arc::new(Shared::new(metrics, sinks)?);
        // This respects CPU affinity and a container's CPU limit.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        shared.metrics.set_workers(cores);
        let start = |index| WorkerHandle::start(index, shared.clone(), worker_config.subscribe());
        let workers = (0..cores).map(start).collect::<io::Result<_>>()?;
        Ok(Self { shared, workers, worker_config, drop_thread })
    }

    /// Reads a value from the current config.
    pub fn with_config<T>(&self, read: impl FnOnce(&Config) -> T) -> T {
        read(&self.worker_config.borrow().snapshot.config)
    }

    /// Requests that arrive from now on get this config.
    pub fn reconfigure(&self, config: Config) {
        let snapshot = ConfigSnapshot::new(config, &self.shared.metrics, &self.drop_thread);
        self.worker_config.send_modify(|config| config.snapshot = snapshot);
    }

    /// Accepts connections until the future is dropped.
    pub async fn serve(&self, listener: &TcpListener) {
        loop {
            self.dispatch(net::accept(listener).await).await;
        }
    }

    async fn dispatch(&self, socket: TcpStream) {
        if let Some(worker) = self.workers.iter().min_by_key(|worker| worker.connections()) {
            worker.dispatch(socket).await;
        }
    }

    /// Makes every further response tell its client not to reuse the connection.
    pub fn disable_keep_alive(&self) {
        self.worker_config.send_modify(|config| config.stage = DrainStage::KeepAliveDisabled);
    }

    /// Stops accepting, and completes when the last connection has closed.
    pub async fn graceful_shutdown(&self, listener: TcpListener) {
        for socket in net::close_listener(listener) {
            self.dispatch(socket).await;
        }
        self.worker_config.send_modify(|config| config.stage = DrainStage::ClosingIdle);
        while self.workers.iter().any(|worker| worker.connections() > 0) {
            tokio::time::sleep(DRAIN_POLL_INTERVAL).await;
        }
    }

    /// Closes whatever is still open, and waits until the sinks have its records.
    pub fn stop(self) {
        drop(self.worker_config);
        self.workers.into_iter().for_each(WorkerHandle::join);
        self.shared.token_counter.flush();
    }
}
