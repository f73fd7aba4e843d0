//! Each conclusion is tested against a truth that was planted in a model of a batching server.

mod capacity;
mod changes;
mod freezes;
mod hosted;
mod incidents;
mod rates;
mod retries;
pub mod simulation;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Analysis, Dataset, GroupBy, Options};
use crate::config::{DEFAULT_OBJECTIVE, Slo, SloTarget};
use crate::record::{LOG_VERSION, Outcome, RequestRecord, Timestamp};

pub const HOUR: f64 = 3600.0;

/// 2026-12-01T12:00:00Z, and this many seconds.
pub fn at(seconds: f64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis((1_796_126_400_000.0 + 1000.0 * seconds) as u64)
}

#[track_caller]
pub fn assert_near(time: Timestamp, seconds: f64, tolerance: f64) {
    let found = time.0.duration_since(at(0.0)).unwrap().as_secs_f64();
    assert!((found - seconds).abs() <= tolerance, "at {found} s, and not at {seconds} s");
}

pub fn millis(millis: f64) -> Duration {
    Duration::from_micros((millis * 1000.0).round() as u64)
}

pub fn stream(model: &str, ttft_ms: f64) -> RequestRecord {
    RequestRecord {
        version: LOG_VERSION,
        time: Timestamp(at(0.0)),
        route: "r".into(),
        model: model.into(),
        status: Some(200),
        headers: Some(Duration::ZERO),
        stream_requested: true,
        may_be_stream: true,
        ttft: Some(millis(ttft_ms)),
        duration: millis(ttft_ms + 2000.0),
        ..RequestRecord::default()
    }
}

/// A stream that ended after `wait_ms` with no token.
pub fn unanswered(outcome: Outcome, status: Option<u16>, wait_ms: f64) -> RequestRecord {
    let error_reason = (outcome == Outcome::HttpError)
        .then(|| crate::measure::ProviderError::default().reason(status));
    RequestRecord {
        outcome,
        status,
        error_reason,
        ttft: None,
        duration: millis(wait_ms),
        ..stream("m", 0.0)
    }
}

pub fn starting(seconds: f64, record: RequestRecord) -> RequestRecord {
    RequestRecord { time: Timestamp(at(seconds)), ..record }
}

pub fn by(names: &[&str]) -> Options {
    Options { by: names.iter().map(|&name| GroupBy::from(name)).collect(), ..Options::default() }
}

pub fn by_model() -> Options {
    by(&["model"])
}

pub fn with_slo(slo: Slo, threshold_ms: f64) -> Options {
    let mut options = by_model();
    options.grading.targets[slo] =
        Some(SloTarget { threshold: millis(threshold_ms), objective: DEFAULT_OBJECTIVE });
    options
}

pub fn split_at(seconds: f64) -> Options {
    Options { split: Some(at(seconds)), ..by_model() }
}

pub fn analyse(records: impl IntoIterator<Item = RequestRecord>, options: Options) -> Analysis {
    let mut dataset = Dataset::new(options);
    records.into_iter().for_each(|record| dataset.add(&record));
    dataset.analyse()
}
