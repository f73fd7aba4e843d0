//! Sends a span for each inference request to an OpenTelemetry collector.
//!
//! A worker only decides whether a request gets a span, and queues its record. A thread of its own
//! builds the spans and posts them in batches. While it waits for a collector that is down or slow,
//! the queue fills, and further spans are dropped and counted.

mod sender;

mod client;
mod span;

mod attributes;
mod queue;
mod retry;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;

use crate::config::Config;
use crate::metrics::{Metrics, SpanDropReason};
use crate::net::Connector;
use crate::record::{RequestRecord, SpanContext, TraceId};
use queue::{QueuedSpan, SpanQueue};
use sender::{BatchSender, Target};

/// How long a stop waits for the collector.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub struct SpanExporter {
    is_enabled: AtomicBool,
    /// Set, and the thread started, by the first config that turns export on.
    target: OnceLock<watch::Sender<Arc<Target>>>,
    queue: Arc<SpanQueue>,
    metrics: Arc<Metrics>,
    connector: Arc<Connector>,
}

/// What has been decided about one request's trace.
#[derive(Clone, Copy)]
pub struct Sampling {
    /// Present if the request gets a span.
    pub(super) span: Option<SpanContext>,
    /// Present if a trace can be expected to reach the collector, with our span or without.
    pub existing_trace: Option<TraceId>,
}

impl SpanExporter {
    pub(super) fn new(metrics: Arc<Metrics>, connector: Arc<Connector>) -> Self {
        let (is_enabled, target, queue) = Default::default();
        Self { is_enabled, target, queue, metrics, connector }
    }

    /// Spans that are still queued go to the new collector, or to the last one if export is now off.
    pub fn configure(&self, config: &Config) -> io::Result<()> {
        match (Target::new(config).map(Arc::new), self.target.get()) {
            (None, _) => {}
            (Some(target), Some(current)) => _ = current.send_replace(target),
            (Some(target), None) => {
                let (current, target) = watch::channel(target);
                let (metrics, connector) = (self.metrics.clone(), self.connector.clone());
                BatchSender::new(target, self.queue.clone(), metrics, connector).start()?;
                self.target.get_or_init(|| current);
            }
        }
        self.is_enabled.store(config.otlp.is_some(), Relaxed);
        Ok(())
    }

    /// Decides whether a request gets a span. If so, the record gets that span's trace id.
    pub fn sample(&self, record: &mut RequestRecord) -> Sampling {
        let span = self.admit(record).then(|| SpanContext {
            trace_id: (record.trace_parent.as_ref())
                .map_or_else(|| TraceId(fastrand::u128(1..)), |parent| parent.context.trace_id),
            span_id: fastrand::u64(1..),
        });
        if let Some(span) = span {
            record.trace_id = Some(span.trace_id.to_string());
        }
        let callers = record.trace_parent.as_ref().filter(|parent| parent.is_sampled);
        let own = span.filter(|_| !self.queue.is_collector_failing());
        let existing = callers.map(|parent| parent.context).or(own);
        Sampling { span, existing_trace: existing.map(|span| span.trace_id) }
    }

    /// Whether a span is due and the queue has room. One that has none is counted as dropped.
    fn admit(&self, record: &RequestRecord) -> bool {
        let target = self.target.get().filter(|_| self.is_enabled.load(Relaxed));
        let Some(target) = target.filter(|_| record.operation.is_inference()) else {
            return false;
        };
        let is_sampled = record.trace_parent.as_ref().map_or_else(
            || fastrand::f64() < target.borrow().otlp.sample_ratio,
            |parent| parent.is_sampled,
        );
        let is_flagged = record.is_flagged();
        if !is_sampled && !is_flagged {
            return false;
        }
        let has_room = self.queue.has_room(is_flagged);
        if !has_room {
            self.metrics.count_dropped_spans(SpanDropReason::QueueFull, 1);
        }
        has_room
    }

    pub(super) fn export(&self, record: &Arc<RequestRecord>, context: SpanContext) {
        self.queue.push(QueuedSpan { record: record.clone(), context });
    }

    pub(super) fn flush(&self) {
        let unsent = self.queue.flush(FLUSH_TIMEOUT);
        if unsent > 0 {
            tracing::warn!(
                "The collector did not take the last {unsent} spans in time, so they are lost"
            );
        }
    }
}
