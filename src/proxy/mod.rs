//! Forwards requests, and shows what passes to `measure`.
//!
//! One thread accepts connections and hands each to a worker, of which there is one for each core.
//! A connection stays on its worker, and so do the upstream connections that it uses. To follow a
//! request, start at [`forward::forward`].

mod client;
mod clock;
mod connection;
mod download;
mod exchange;
mod failure;
mod forward;
mod headers;
mod listener;
mod pulse;
mod routing;
mod ticket;
mod transport;
mod tunnel;
mod upload;
mod upstream;
mod worker;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub use listener::{BindError, accept, bind};
pub use pulse::Pulse;
pub use upstream::connect;

use crate::config::Config;
use crate::measure::Budget;
use crate::telemetry::{RouteTelemetry, Telemetry};
use worker::WorkerHandle;

/// One config, with the telemetry that goes with it.
struct Generation {
    config: Config,
    routes: Vec<Arc<RouteTelemetry>>,
    unmatched: Arc<RouteTelemetry>,
}

impl Generation {
    fn new(config: Config, telemetry: &Telemetry) -> Arc<Self> {
        let (routes, unmatched) = telemetry.metrics.configure(&config);
        Arc::new(Self { config, routes, unmatched })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Serving,
    /// Responses tell their clients not to reuse the connection.
    WindingDown,
    /// Besides that, connections with no request are closed.
    Closing,
    /// Requests that end from now on were cut by the proxy, not left by their clients.
    Stopped,
}

/// What the workers are to do.
#[derive(Clone)]
struct Orders {
    generation: Arc<Generation>,
    stage: Stage,
}

/// What all workers share.
struct Shared {
    telemetry: Arc<Telemetry>,
    budget: Budget,
    in_flight: AtomicUsize,
}

pub struct Proxy {
    shared: Arc<Shared>,
    workers: Vec<WorkerHandle>,
    orders: watch::Sender<Orders>,
}

impl Proxy {
    pub fn start(config: Config, telemetry: Arc<Telemetry>) -> io::Result<Self> {
        let generation = Generation::new(config, &telemetry);
        let orders = watch::Sender::new(Orders { generation, stage: Stage::Serving });
        let shared = Arc::new(Shared {
            telemetry,
            budget: Budget::default(),
            in_flight: AtomicUsize::new(0),
        });
        // This respects CPU affinity and a container's CPU limit.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let start = |index| WorkerHandle::start(index, shared.clone(), orders.subscribe());
        Ok(Self { workers: (0..cores).map(start).collect::<io::Result<_>>()?, orders, shared })
    }

    /// Looks into the config in force.
    pub fn config<T>(&self, look: impl FnOnce(&Config) -> T) -> T {
        look(&self.orders.borrow().generation.config)
    }

    /// Requests that come from now on get this config.
    pub fn reconfigure(&self, config: Config) {
        let generation = Generation::new(config, &self.shared.telemetry);
        self.orders.send_modify(|orders| orders.generation = generation);
    }

    /// Accepts connections until it is dropped.
    pub async fn serve(&self, listener: &TcpListener) {
        loop {
            self.adopt(accept(listener).await).await;
        }
    }

    async fn adopt(&self, socket: TcpStream) {
        if let Some(worker) = self.workers.iter().min_by_key(|worker| worker.load()) {
            worker.adopt(socket).await;
        }
    }

    /// Starts to ask clients to take their next request elsewhere.
    pub fn wind_down(&self) {
        self.orders.send_modify(|orders| orders.stage = Stage::WindingDown);
    }

    /// Stops accepting, and completes when the last connection has closed.
    pub async fn close(&self, listener: TcpListener) {
        const POLL: Duration = Duration::from_millis(10);
        for socket in listener::close(listener) {
            self.adopt(socket).await;
        }
        self.orders.send_modify(|orders| orders.stage = Stage::Closing);
        while self.workers.iter().any(|worker| worker.load() > 0) {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Cuts whatever is still open, and waits for the workers to account for it.
    pub fn stop(self) {
        drop(self.orders);
        self.workers.into_iter().for_each(WorkerHandle::join);
    }
}
