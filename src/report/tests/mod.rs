mod changes;
mod logs;
mod summaries;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::{GroupBy, Options, Report, ReportBuilder};
use crate::record::{LOG_VERSION, Outcome, RequestRecord, Timestamp};

/// 2026-12-01T12:00:00Z, and this many seconds.
fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_796_126_400 + seconds)
}

fn millis(millis: f64) -> Duration {
    Duration::from_micros((millis * 1000.0).round() as u64)
}

fn stream(model: &str, ttft_ms: f64) -> RequestRecord {
    RequestRecord {
        version: LOG_VERSION,
        time: Timestamp(at(0)),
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
fn unanswered(outcome: Outcome, status: Option<u16>, wait_ms: f64) -> RequestRecord {
    RequestRecord { outcome, status, ttft: None, duration: millis(wait_ms), ..stream("m", 0.0) }
}

fn by_model() -> Options {
    Options { by: vec![GroupBy::Model], ..Options::default() }
}

fn log_of(records: impl IntoIterator<Item = RequestRecord>) -> String {
    records.into_iter().map(|record| serde_json::to_string(&record).unwrap() + "\n").collect()
}

fn read(log: &[u8], options: Options) -> Report {
    let mut builder = ReportBuilder::new(options);
    builder.read(log).unwrap();
    builder.finish().unwrap()
}

/// Goes through the log's format, as a real report does.
fn json_of(records: impl IntoIterator<Item = RequestRecord>, options: Options) -> Value {
    serde_json::to_value(read(log_of(records).as_bytes(), options)).unwrap()
}

#[track_caller]
fn assert_finds(report: &Value, part: &str) {
    let findings = report["findings"].as_array().unwrap();
    assert!(
        findings.iter().any(|finding| finding.as_str().unwrap().contains(part)),
        "{findings:#?}"
    );
}
