//! Where the numbers go: Prometheus metrics, the request log and the list of recent requests.
//!
//! Nothing here blocks its caller on I/O, and nothing can fail a request.

mod counting;
mod diagnostics;
mod group;
mod labels;
mod lines;
mod metrics;
mod model;
mod prompt;
mod recent;
mod record;
mod route;
mod scope;
mod scorecard;
mod slo;
mod tracker;

use std::io;

pub use diagnostics::{Diagnostics, Throttle};
pub use metrics::Metrics;
pub use recent::Recent;
pub use record::{Record, Trip};
pub use scope::RouteTelemetry;
pub use tracker::{Tracker, Wait};

use crate::config::{Config, LogTarget};
use counting::Counting;
use lines::{Lines, Sink};

/// The most bytes of request log that may wait to be written: about 9,000 lines.
const LOG_QUEUE: usize = 8 << 20;

pub struct Telemetry {
    pub metrics: Metrics,
    pub recent: Recent,
    counting: Counting,
    log: Option<Lines>,
}

impl Telemetry {
    pub fn new(config: &Config) -> io::Result<Self> {
        let metrics = Metrics::new(&config.buckets);
        let sink = match &config.request_log {
            LogTarget::Off => None,
            LogTarget::Stdout => Some(Sink::Stdout),
            LogTarget::File(path) => Some(Sink::open(path)?),
        };
        let dropped = Some(metrics.log_dropped.clone());
        let log =
            sink.map(|sink| Lines::start("request-log", sink, LOG_QUEUE, dropped)).transpose()?;
        Ok(Self { metrics, recent: Recent::default(), counting: Counting::start()?, log })
    }

    fn publish(&self, record: Record) {
        if let Some(log) = &self.log {
            log.push(&record.to_line());
        }
        self.recent.push(record);
    }

    /// Writes out what is queued, waiting a short while at most.
    pub fn flush(&self) {
        self.counting.flush();
        if let Some(log) = &self.log {
            log.flush();
        }
    }
}
