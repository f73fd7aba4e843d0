//! The thread that takes batches from the queue, and sends each until it is accepted or given up on.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::sleep;

use super::client::Client;
use super::queue::SpanQueue;
use super::retry::{Backoff, MAX_RETRY_TIME, RetryDelay};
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

pub struct BatchSender {
    target: watch::Receiver<Arc<Target>>,
    queue: Arc<SpanQueue>,
    metrics: Arc<Metrics>,
    client: Client,
    warnings: Throttle,
}

impl BatchSender {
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
        let (otlp, last_delay) = loop {
            let otlp = self.current_target().otlp.clone();
            let error = match self.client.post(&otlp, batch.clone()).await {
                Ok(rejected) => return self.on_accepted(&otlp, spans, rejected.min(spans)),
                Err(error) => error,
            };
            self.queue.set_collector_failing(true);
            self.warn(&otlp, &error);
            match backoff.after(&error, fastrand::f64()) {
                Some(delay) if start.elapsed() < MAX_RETRY_TIME => self.wait(&otlp, delay).await,
                Some(delay) => break (otlp, delay),
                None => return self.metrics.count_dropped_spans(SpanDropReason::Rejected, spans),
            }
        };
        self.metrics.count_dropped_spans(SpanDropReason::Unavailable, spans);
        // A `Retry-After` holds for the next batch too.
        self.wait(&otlp, last_delay).await;
    }

    fn on_accepted(&self, otlp: &Otlp, spans: usize, rejected: usize) {
        self.queue.set_collector_failing(rejected == spans);
        if rejected > 0 {
            self.metrics.count_dropped_spans(SpanDropReason::Rejected, rejected);
            self.warn(
                otlp,
                format_args!("it rejected {rejected} of {spans}, and its log may say why"),
            );
        }
    }

    /// It ends early if a reload names another collector. A stop leaves only the part that the
    /// collector has asked for.
    async fn wait(&mut self, otlp: &Otlp, delay: RetryDelay) {
        let stopping = async {
            sleep(delay.requested).await;
            self.queue.flush_begun().await;
        };
        tokio::select! {
            () = sleep(delay.length) => {}
            () = stopping => {}
            Ok(_) = self.target.wait_for(|target| target.otlp.url != otlp.url) => {}
        }
    }

    fn warn(&self, otlp: &Otlp, cause: impl Display) {
        if self.warnings.allows(Instant::now()) {
            tracing::warn!("Cannot send spans to {}: {cause}", otlp.url);
        }
    }
}
