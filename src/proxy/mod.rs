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
mod upload;
mod upstream;
mod worker;

use std::io;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::watch;

pub use listener::{BindError, accept, bind};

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

/// What the workers are to do.
#[derive(Clone)]
struct Orders {
    generation: Arc<Generation>,
}

/// What all workers share.
struct Shared {
    telemetry: Arc<Telemetry>,
    budget: Budget,
}

pub struct Proxy {
    workers: Vec<WorkerHandle>,
    orders: watch::Sender<Orders>,
}

impl Proxy {
    pub fn start(config: Config, telemetry: Arc<Telemetry>) -> io::Result<Self> {
        let (routes, unmatched) = telemetry.metrics.configure(&config);
        let orders = watch::Sender::new(Orders {
            generation: Arc::new(Generation { config, routes, unmatched }),
        });
        let shared = Arc::new(Shared { telemetry, budget: Budget::default() });
        // This respects CPU affinity and a container's CPU limit.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let start = |index| WorkerHandle::start(index, shared.clone(), orders.subscribe());
        Ok(Self { workers: (0..cores).map(start).collect::<io::Result<_>>()?, orders })
    }

    /// Accepts connections until it is dropped.
    pub async fn serve(&self, listener: &TcpListener) -> ! {
        loop {
            let socket = accept(listener).await;
            if let Some(worker) = self.workers.iter().min_by_key(|worker| worker.load()) {
                worker.adopt(socket).await;
            }
        }
    }

    /// Cuts whatever is still open, and waits for the workers to account for it.
    pub fn stop(self) {
        drop(self.orders);
        self.workers.into_iter().for_each(WorkerHandle::join);
    }
}
