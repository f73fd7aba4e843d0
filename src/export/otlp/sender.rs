//! The thread that takes batches from the queue, and sends each until it is accepted or given up on.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::watch;

use super::client::Client;
use super::queue::SpanQueue;
use super::retry::Backoff;
use super::span::SpanEncoder;
use crate::config::{Config, Otlp};
use crate::metrics::{Metrics, SpanDropReason};
use crate::net::Connector;
use crate::throttle::Throttle;

/// What one config says about export.
pub struct Target {
    pub otlp: Arc<Otlp>,
    encoder: SpanEncoder,
}

impl Target {
    /// `None` if export is off.
    pub fn new(config: &Config) -> Option<Self> {
        let otlp = config.otlp.clone()?;
        Some(Self { encoder: SpanEncoder::new(&otlp.resource, &config.routes), otlp })
    }
}

pub struct Sender {
    target: watch::Receiver<Arc<Target>>,
    queue: Arc<SpanQueue>,
    metrics: Arc<Metrics>,
    client: Client,
    warnings: Throttle,
}

impl Sender {
    pub fn new(
        target: watch::Receiver<Arc<Target>>,
        queue: Arc<SpanQueue>,
        metrics: Arc<Metrics>,
        connector: Arc<Connector>,
    ) -> Self {
        Self {
            target,
            queue,
            metrics,
            client: Client::new(connector),
            warnings: Throttle::default(),
        }
    }

    /// Its thread runs until the process exits.
    pub fn start(self) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name("spans".into());
        thread.spawn(move || runtime.block_on(self.run())).map(drop)
    }

    async fn run(mut self) {
        loop {
            let batch = self.queue.next_batch().await;
            let (spans, encoded) = (batch.len(), self.current_target().encoder.encode(batch));
            self.send(encoded.into(), spans).await;
        }
    }

    fn current_target(&self) -> Arc<Target> {
        self.target.borrow().clone()
    }

    async fn send(&mut self, batch: Bytes, spans: usize) {
        let (start, mut backoff) = (Instant::now(), Backoff::new());
        loop {
            let otlp = self.current_target().otlp.clone();
            let result = self.client.post(&otlp, batch.clone()).await;
            self.queue.set_collector_failing(result.is_err());
            let error = match result {
                Ok(rejected) => return self.count(SpanDropReason::Rejected, rejected.min(spans)),
                Err(error) => error,
            };
            if self.warnings.allows(Instant::now()) {
                tracing::warn!("Cannot send spans to {}: {error}", otlp.url);
            }
            let Some(wait) = backoff.after(&error, start.elapsed(), fastrand::f64()) else {
                return self.count(SpanDropReason::Rejected, spans);
            };
            if wait.is_last {
                self.count(SpanDropReason::Unavailable, spans);
            }
            // A reload may name another collector, which need not be waited for.
            let has_moved = |target: &Arc<Target>| target.otlp.url != otlp.url;
            let _ = tokio::time::timeout(wait.length, self.target.wait_for(has_moved)).await;
            if wait.is_last {
                return;
            }
        }
    }

    fn count(&self, reason: SpanDropReason, spans: usize) {
        self.metrics.count_dropped_spans(reason, spans);
    }
}
