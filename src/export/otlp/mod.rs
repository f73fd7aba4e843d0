//! Sends spans and metrics to OpenTelemetry collectors, as OTLP over HTTP.
//!
//! Each of the two signals has a thread with a [`sender::BatchSender`] of its own. So a collector
//! that is down for one signal delays neither the other nor any request.

mod metrics;
mod spans;

mod sender;

mod client;
mod response;

mod attributes;
mod retry;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use spans::Sampling;

use crate::config::Config;
use crate::metrics::Metrics;
use crate::net::Connector;
use metrics::MetricExporter;
use spans::SpanExporter;

/// How long a stop waits for the collectors.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub struct OtlpExporter {
    pub spans: SpanExporter,
    metrics: MetricExporter,
}

impl OtlpExporter {
    pub(super) fn new(metrics: &Arc<Metrics>, connector: &Arc<Connector>) -> Self {
        Self {
            spans: SpanExporter::new(metrics.clone(), connector.clone()),
            metrics: MetricExporter::new(metrics.clone(), connector.clone()),
        }
    }

    pub fn configure(&self, config: &Config) -> io::Result<()> {
        self.spans.configure(config)?;
        self.metrics.configure(config.otlp.metrics.as_ref())
    }

    /// Sends the spans that are queued and the metrics' last values, both at once.
    pub(super) fn flush(&self) {
        let (deadline, last_push) =
            (Instant::now() + FLUSH_TIMEOUT, self.metrics.begin_last_push());
        self.spans.flush(FLUSH_TIMEOUT);
        if let Some(last_push) = last_push {
            last_push.wait_until(deadline);
        }
    }
}
