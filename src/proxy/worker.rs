//! A thread that forwards, with its own runtime, connections and pools.
//!
//! Requests own no timers. The worker's heartbeat sweeps them all instead, so that a token costs
//! no timer update, and every deadline is met to within a quarter of a second.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;

use slab::Slab;
use tokio::net::TcpStream;
use tokio::runtime::LocalOptions;
use tokio::sync::{mpsc, watch};

use super::client::Client;
use super::exchange::SharedExchange;
use super::pulse::Pulse;
use super::routing::Router;
use super::{Orders, Shared, Stage, connection};

/// Accepted connections that a worker has yet to pick up. Beyond it they wait in the kernel.
const INBOX: usize = 1024;

/// A worker, as the accepting thread sees it.
pub struct WorkerHandle {
    inbox: mpsc::Sender<(std::net::TcpStream, Load)>,
    connections: Arc<AtomicUsize>,
    thread: JoinHandle<()>,
}

/// One connection's share of a worker's load, until it is dropped.
struct Load(Arc<AtomicUsize>);

impl Drop for Load {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl WorkerHandle {
    pub(super) fn start(
        index: usize,
        shared: Arc<Shared>,
        orders: watch::Receiver<Orders>,
    ) -> io::Result<Self> {
        let (inbox, sockets) = mpsc::channel(INBOX);
        let (report, started) = std::sync::mpsc::channel();
        let thread =
            std::thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
                match tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build_local(LocalOptions::default())
                {
                    Ok(runtime) => {
                        let _ = report.send(Ok(()));
                        runtime.block_on(run(shared, orders, sockets));
                        // Drops every task, but does not wait for a name lookup that hangs.
                        runtime.shutdown_background();
                    }
                    Err(error) => _ = report.send(Err(error)),
                }
            })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { inbox, connections: Arc::default(), thread })
    }

    /// Its open client connections.
    pub fn load(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub async fn adopt(&self, socket: TcpStream) {
        if let Ok(socket) = socket.into_std() {
            self.connections.fetch_add(1, Relaxed);
            let _ = self.inbox.send((socket, Load(self.connections.clone()))).await;
        }
    }

    pub fn join(self) {
        let _ = self.thread.join();
    }
}

/// Lets hyper spawn HTTP/2's tasks on the worker that asks.
#[derive(Clone, Copy)]
pub struct LocalTasks;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalTasks {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

/// A worker, as its own tasks see it.
pub struct Worker {
    pub(super) shared: Arc<Shared>,
    pub pulse: Pulse,
    pub exchanges: RefCell<Slab<SharedExchange>>,
    pub(super) stage: Cell<Stage>,
    clients: RefCell<Slab<Rc<Client>>>,
    router: RefCell<Rc<Router>>,
}

async fn run(
    shared: Arc<Shared>,
    mut orders: watch::Receiver<Orders>,
    mut sockets: mpsc::Receiver<(std::net::TcpStream, Load)>,
) {
    let Orders { generation, stage } = orders.borrow_and_update().clone();
    let worker = Rc::new(Worker {
        shared,
        pulse: Pulse::default(),
        exchanges: RefCell::default(),
        stage: Cell::new(stage),
        clients: RefCell::default(),
        router: RefCell::new(Rc::new(Router::new(generation))),
    });
    tokio::task::spawn_local(worker.clone().sweep());
    loop {
        tokio::select! {
            biased;
            changed = orders.changed() => match changed {
                Ok(()) => worker.obey(orders.borrow_and_update().clone()),
                Err(_) => break,
            },
            Some((socket, load)) = sockets.recv() => {
                if let Ok(socket) = TcpStream::from_std(socket) {
                    tokio::task::spawn_local(worker.clone().serve(socket, load));
                }
            }
        }
    }
    worker.stage.set(Stage::Stopped);
}

impl Worker {
    pub fn router(&self) -> Rc<Router> {
        self.router.borrow().clone()
    }

    /// Open requests keep the route that they started with.
    fn obey(&self, Orders { generation, stage }: Orders) {
        self.stage.set(stage);
        if !Arc::ptr_eq(&generation, &self.router().generation) {
            self.router.replace(Rc::new(Router::new(generation))).retire();
        }
    }

    async fn serve(self: Rc<Self>, socket: TcpStream, _load: Load) {
        let client = Rc::new(Client::new());
        let key = self.clients.borrow_mut().insert(client.clone());
        tokio::select! {
            biased;
            () = connection::serve(&self, &client, socket) => {}
            () = client.dismissal() => {}
        }
        self.clients.borrow_mut().remove(key);
    }

    /// Each beat visits a slice of the requests, so that no single beat holds tokens up.
    async fn sweep(self: Rc<Self>) {
        loop {
            let beat = self.pulse.next(self.exchanges.borrow().is_empty());
            let beat = beat.await;
            self.shared.telemetry.metrics.scheduler_lag.observe(beat.due.elapsed().as_secs_f64());
            let (exchanges, clients) = (self.exchanges.borrow(), self.clients.borrow());
            for exchange in beat.slice(exchanges.capacity()).filter_map(|key| exchanges.get(key)) {
                exchange.with(|exchange| exchange.sweep(beat.due));
            }
            for client in beat.slice(clients.capacity()).filter_map(|key| clients.get(key)) {
                client.sweep(beat.due, self.stage.get() == Stage::Closing);
            }
            if beat.starts_round() {
                self.router().sweep(beat.due);
            }
        }
    }
}
