//! A thread that forwards, with its own runtime, connections and pools.
//!
//! Streams have no timers of their own, so that a token costs no timer update. The ticks of the
//! worker's [`LagMonitor`](crate::net::LagMonitor) check every deadline four times a second
//! instead.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;

use slab::Slab;
use tokio::net::TcpStream;
use tokio::runtime::LocalOptions;
use tokio::sync::{mpsc, watch};

use super::connection;
use super::deferred_drop::DeferredDrop;
use super::downstream::ClientConnection;
use super::handler::{DrainStage, Handler};
use super::router::Router;
use super::shared::Shared;
use super::snapshot::ConfigSnapshot;
use crate::net::Tick;

/// Accepted connections that a worker has yet to pick up. Further ones wait in the kernel.
const MAX_QUEUED_CONNECTIONS: usize = 1024;

/// What the main thread tells the workers. They exit when its sender is dropped.
#[derive(Clone)]
pub struct WorkerConfig {
    pub snapshot: Arc<DeferredDrop<ConfigSnapshot>>,
    pub stage: DrainStage,
}

/// A worker, as the main thread sees it.
pub struct WorkerHandle {
    sockets: mpsc::Sender<(std::net::TcpStream, ConnectionGuard)>,
    connections: Arc<AtomicUsize>,
    thread: JoinHandle<()>,
}

/// Counts one connection in its worker's total, until it is dropped.
struct ConnectionGuard(Arc<AtomicUsize>);

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl WorkerHandle {
    pub fn start(
        index: usize,
        shared: Arc<Shared>,
        config: watch::Receiver<WorkerConfig>,
    ) -> io::Result<Self> {
        let (sockets, incoming) = mpsc::channel(MAX_QUEUED_CONNECTIONS);
        let (report, started) = std::sync::mpsc::channel();
        let main = move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            match builder.enable_all().build_local(LocalOptions::default()) {
                Ok(runtime) => {
                    let _ = report.send(Ok(()));
                    runtime.block_on(run(shared, config, incoming));
                    // Drops every task, but does not wait for a name lookup that hangs.
                    runtime.shutdown_background();
                }
                Err(error) => _ = report.send(Err(error)),
            }
        };
        let thread = std::thread::Builder::new().name(format!("worker-{index}")).spawn(main)?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { sockets, connections: Arc::default(), thread })
    }

    /// Its open client connections.
    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub async fn dispatch(&self, socket: TcpStream) {
        if let Ok(socket) = socket.into_std() {
            self.connections.fetch_add(1, Relaxed);
            let _ = self.sockets.send((socket, ConnectionGuard(self.connections.clone()))).await;
        }
    }

    pub fn join(self) {
        let _ = self.thread.join();
    }
}

/// A worker, as its own tasks see it.
struct Worker {
    shared: Arc<Shared>,
    handler: Rc<Handler>,
    connections: RefCell<Slab<Rc<ClientConnection>>>,
}

async fn run(
    shared: Arc<Shared>,
    mut config: watch::Receiver<WorkerConfig>,
    mut incoming: mpsc::Receiver<(std::net::TcpStream, ConnectionGuard)>,
) {
    let WorkerConfig { snapshot, stage } = config.borrow_and_update().clone();
    let handler = Rc::new(Handler::new(Router::new(snapshot, &shared), stage));
    let worker = Rc::new(Worker { shared, handler, connections: RefCell::default() });
    tokio::task::spawn_local(worker.clone().run_ticks());
    loop {
        tokio::select! {
            biased;
            changed = config.changed() => match changed {
                Ok(()) => worker.apply(config.borrow_and_update().clone()),
                Err(_) => break,
            },
            Some((socket, guard)) = incoming.recv() => {
                if let Ok(socket) = TcpStream::from_std(socket) {
                    tokio::task::spawn_local(worker.clone().serve(socket, guard));
                }
            }
        }
    }
    worker.handler.requests.set_shutting_down();
}

impl Worker {
    fn apply(&self, WorkerConfig { snapshot, stage }: WorkerConfig) {
        self.handler.stage.set(stage);
        if !self.handler.router().is_for(&snapshot) {
            self.handler.set_router(Router::new(snapshot, &self.shared));
        }
    }

    async fn serve(self: Rc<Self>, socket: TcpStream, _guard: ConnectionGuard) {
        let connection = Rc::new(ClientConnection::new());
        let key = self.connections.borrow_mut().insert(connection.clone());
        tokio::select! {
            biased;
            () = connection::serve(&self.handler, &connection, socket) => {}
            () = connection.force_close_requested() => {}
        }
        self.connections.borrow_mut().remove(key);
    }

    async fn run_ticks(self: Rc<Self>) {
        let requests = &self.handler.requests;
        loop {
            let tick = requests.lag_monitor.next_tick(requests.is_empty()).await;
            self.shared.metrics.observe_scheduler_lag(tick.lateness);
            if let Some(pause) = tick.pause() {
                self.shared.metrics.count_pause(pause);
            }
            self.check_timeouts(&tick);
        }
    }

    fn check_timeouts(&self, tick: &Tick) {
        self.handler.requests.on_tick(tick);

        let router = self.handler.router();
        let is_closing_idle = self.handler.stage.get() == DrainStage::ClosingIdle;
        let connections = self.connections.borrow();
        for connection in
            tick.slots_to_check(connections.capacity()).filter_map(|key| connections.get(key))
        {
            connection.check_timeouts(tick.due, router.config().client_timeout, is_closing_idle);
        }
        if tick.starts_round() {
            router.remove_expired_connections(tick.due);
        }
    }
}
