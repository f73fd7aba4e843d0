//! The admin listener: `/metrics`, the health checks and the live page.
//!
//! It has a thread of its own, so that a scrape never delays forwarding. Pages are rendered on a
//! second thread and sent in small chunks, so that a scrape never delays a health check either.

mod listener;

mod service;

mod body;
mod live;
mod window;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::export::Sinks;
use crate::metrics::{self, Metrics, Snapshot};
use crate::net::DescriptorBudget;
use crate::proxy::Heartbeat;
use body::UnsentPages;
use window::{History, SNAPSHOT_INTERVAL};

/// The style sheet that the HTML report shares with the live page.
pub const THEME: &str = include_str!("page/theme.css");

pub struct Admin {
    metrics: Arc<Metrics>,
    sinks: Arc<Sinks>,
    workers: Vec<Heartbeat>,
    history: Mutex<History>,
    is_draining: AtomicBool,
    /// One page is rendered at a time, so that scrapes take one core at most.
    rendering: Arc<Semaphore>,
    unsent_pages: UnsentPages,
}

/// Serves on `listener` for the rest of the process's life.
pub fn start(
    admin: Arc<Admin>,
    listener: TcpListener,
    descriptors: Arc<DescriptorBudget>,
) -> io::Result<()> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime =
        builder.enable_all().thread_name("admin-render").max_blocking_threads(1).build()?;
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    runtime.spawn(admin.clone().run_periodic_tasks());
    let serving = listener::serve(listener, admin, descriptors);
    std::thread::Builder::new().name("admin".into()).spawn(move || runtime.block_on(serving))?;
    Ok(())
}

impl Admin {
    pub fn new(metrics: Arc<Metrics>, sinks: Arc<Sinks>, workers: Vec<Heartbeat>) -> Self {
        Self {
            metrics,
            sinks,
            workers,
            history: Mutex::new(History::new(Instant::now())),
            is_draining: AtomicBool::new(false),
            rendering: Arc::new(Semaphore::new(1)),
            unsent_pages: UnsentPages::default(),
        }
    }

    pub fn fail_readiness(&self) {
        self.is_draining.store(true, Relaxed);
    }

    fn is_healthy(&self, now: Instant) -> bool {
        self.workers.iter().all(|worker| worker.is_alive(now))
    }

    /// Frees unused labels, and moves the live page's window on.
    async fn run_periodic_tasks(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SNAPSHOT_INTERVAL).await;
            let _ = self
                .clone()
                .run_blocking(|admin| {
                    let now = Instant::now();
                    admin.metrics.expire_labels(now);
                    admin.history.lock().push(now, admin.metrics.snapshot());
                    Ok(())
                })
                .await;
        }
    }

    /// A request that leaves while it waits for its turn costs no work.
    async fn run_blocking<T: Send + 'static>(
        self: Arc<Self>,
        work: fn(&Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let permit = self.rendering.clone().acquire_owned().await?;
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&self)
        })
        .await?
    }

    fn render_metrics(&self) -> anyhow::Result<Vec<u8>> {
        Ok(metrics::render_text(&self.scrape())?.into())
    }

    fn render_open_metrics(&self) -> anyhow::Result<Vec<u8>> {
        Ok(metrics::render_open_metrics(&self.scrape()).into())
    }

    fn scrape(&self) -> Snapshot {
        self.metrics.expire_labels(Instant::now());
        self.metrics.snapshot()
    }

    fn render_live(&self) -> anyhow::Result<Vec<u8>> {
        Ok(live::render(&self.metrics.snapshot(), &self.history.lock(), &self.sinks.recent)?)
    }
}
