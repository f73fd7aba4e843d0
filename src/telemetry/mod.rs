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
mod window;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use diagnostics::{Diagnostics, Throttle};
pub use metrics::Metrics;
pub use model::Phase;
pub use recent::Recent;
pub use record::{Record, Trip};
pub use scope::RouteTelemetry;
pub use tracker::{Tracker, Wait};
pub use window::{Counts, SNAPSHOT_INTERVAL, WINDOW};

use crate::config::{Config, LogTarget};
use counting::Counting;
use lines::{Lines, Sink};

/// The most bytes of request log that may wait to be written: about 9,000 lines.
const LOG_QUEUE: usize = 8 << 20;

pub struct Telemetry {
    pub metrics: Metrics,
    pub recent: Recent,
    counting: Counting,
    log: Lines,
    is_logging: AtomicBool,
}

impl Telemetry {
    pub fn new(config: &Config) -> io::Result<Self> {
        let metrics = Metrics::new(&config.buckets);
        let dropped = Some(metrics.log_dropped.clone());
        let telemetry = Self {
            log: Lines::start("request-log", Sink::Stdout, LOG_QUEUE, dropped)?,
            is_logging: AtomicBool::new(false),
            recent: Recent::default(),
            counting: Counting::start()?,
            metrics,
        };
        telemetry.open_log(&config.request_log)?;
        Ok(telemetry)
    }

    /// Sends the request log to `target` from now on, opening a file afresh.
    pub fn open_log(&self, target: &LogTarget) -> io::Result<()> {
        match target {
            LogTarget::Off => {}
            LogTarget::Stdout => self.log.redirect(Sink::Stdout),
            LogTarget::File(path) => self.log.redirect(Sink::open(path)?),
        }
        self.is_logging.store(*target != LogTarget::Off, Relaxed);
        Ok(())
    }

    fn publish(&self, record: Record) {
        if self.is_logging.load(Relaxed) {
            self.log.push(&record.to_line());
        }
        self.recent.push(record);
    }

    /// Writes out what is queued, waiting a short while at most.
    pub fn flush(&self) {
        self.counting.flush();
        self.log.flush();
    }
}
