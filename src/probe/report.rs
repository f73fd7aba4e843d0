//! The figures of a probe. `--json` prints these types as they are.

use std::collections::BTreeMap;
use std::ops::Neg;
use std::time::Duration;

use serde::Serialize;

use super::call::Call;
use super::{Plan, diagnosis};
use crate::measure::{self, Cause, Delivery, Samples, Summary};

const SHARES: [(&str, f64); 3] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99)];
/// A percentile is trusted once this many samples lie beyond it.
const MIN_BEYOND: f64 = 5.0;
/// How many streams have their arrivals shown.
const STRIPS: usize = 3;
/// Kinds of failure that are listed; further ones are counted together.
const MAX_FAILURE_KINDS: usize = 5;

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub findings: Vec<String>,
    pub hops: Vec<Hop>,
}

#[derive(Serialize)]
pub struct Hop {
    pub url: String,
    pub requests: usize,
    /// How many failed for each reason.
    pub failures: BTreeMap<String, usize>,
    pub connect_ms: Percentiles,
    pub ttft_ms: Percentiles,
    pub time_to_answer_ms: Percentiles,
    pub itl_ms: Percentiles,
    pub max_gap_ms: Percentiles,
    pub duration_ms: Percentiles,
    /// Of one stream. Its p90 and p99 are on the slow side.
    pub perceived_tokens_per_second: Percentiles,
    pub output_tokens: Percentiles,
    /// All output, over the time in which this URL had a request open.
    pub total_tokens_per_second: Option<f64>,
    pub verdicts: BTreeMap<&'static str, usize>,
    pub buffering_cause: Option<Cause>,
    pub strips: Vec<Arrivals>,
}

#[derive(Serialize)]
pub struct Percentiles {
    pub samples: usize,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    /// The percentiles that rest on too few samples to trust.
    pub too_few_samples: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct Arrivals {
    pub duration_ms: f64,
    /// Milliseconds, and how many token events came then.
    pub events: Vec<(f64, u16)>,
}

pub fn ms(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

impl Report {
    pub(super) fn new(plan: &Plan, calls: &[Vec<Call>]) -> Self {
        let hops: Vec<_> = plan
            .targets
            .iter()
            .zip(calls)
            .map(|(target, calls)| Hop::new(&target.url, calls))
            .collect();
        let (findings, passed) = diagnosis::diagnose(plan, &hops, calls);
        Self { passed, findings, hops }
    }
}

impl Hop {
    fn new(url: &str, calls: &[Call]) -> Self {
        let whole = || calls.iter().filter(|call| call.failure.is_none()).map(|call| &call.summary);
        let all = || calls.iter().map(|call| &call.summary);
        // The gaps in a buffered stream are those of its replay.
        let paced = calls.iter().filter(|call| call.summary.delivery != Some(Delivery::Buffered));
        let causes: Vec<_> = all().filter_map(|summary| summary.cause).collect();
        let output: u64 = all().filter_map(|summary| summary.usage.output).sum();
        let mut verdicts = BTreeMap::new();
        for delivery in all().filter_map(|summary| summary.delivery) {
            *verdicts.entry(delivery.into()).or_default() += 1;
        }
        Self {
            url: url.to_owned(),
            requests: calls.len(),
            failures: failures(calls),
            connect_ms: Percentiles::of(calls.iter().map(|call| ms(call.connect))),
            ttft_ms: Percentiles::of(all().filter_map(|summary| summary.ttft).map(ms)),
            time_to_answer_ms: Percentiles::of(
                all().filter_map(|summary| summary.time_to_answer).map(ms),
            ),
            itl_ms: Percentiles::of(
                paced.flat_map(|call| &call.gaps).map(|gap| f64::from(*gap) * 1000.0),
            ),
            max_gap_ms: Percentiles::of(
                all().filter_map(|summary| summary.max_gap).map(|(gap, _)| ms(gap)),
            ),
            duration_ms: Percentiles::of(whole().map(|summary| ms(summary.duration))),
            perceived_tokens_per_second: Percentiles::of_low_side(
                all().filter_map(Summary::tokens_per_second),
            ),
            output_tokens: Percentiles::of(
                whole().filter_map(|summary| summary.usage.output).map(|n| n as f64),
            ),
            total_tokens_per_second: (output > 0)
                .then(|| output as f64 / busy_time(calls).as_secs_f64()),
            verdicts,
            buffering_cause: measure::commonest(&causes),
            strips: all()
                .filter(|summary| summary.ttft.is_some())
                .rev()
                .take(STRIPS)
                .map(Arrivals::of)
                .collect(),
        }
    }

    pub fn streams(&self, delivery: Delivery) -> usize {
        self.verdicts.get(<&str>::from(delivery)).copied().unwrap_or(0)
    }
}

fn failures(calls: &[Call]) -> BTreeMap<String, usize> {
    let mut failures = BTreeMap::new();
    for reason in calls.iter().filter_map(|call| call.failure.as_deref()) {
        let has_room = failures.len() < MAX_FAILURE_KINDS || failures.contains_key(reason);
        *failures.entry(if has_room { reason } else { "other reasons" }.to_owned()).or_default() +=
            1;
    }
    failures
}

/// The time in which one call or more was open.
fn busy_time(calls: &[Call]) -> Duration {
    let mut spans: Vec<_> =
        calls.iter().map(|call| (call.start, call.start + call.summary.duration)).collect();
    spans.sort_unstable();
    let (mut busy, mut covered) = (Duration::ZERO, None);
    for (start, end) in spans {
        busy += end.saturating_duration_since(start.max(covered.unwrap_or(start)));
        covered = covered.max(Some(end));
    }
    busy
}

impl Percentiles {
    fn of(numbers: impl Iterator<Item = f64>) -> Self {
        let numbers: Samples = numbers.collect();
        let samples = numbers.count();
        let rounded = |number: f64| (number * 1000.0).round() / 1000.0;
        let [p50, p90, p99] = SHARES.map(|(_, share)| numbers.quantile(share).map(rounded));
        let is_thin =
            |share: f64| samples > 0 && (samples as f64) < (MIN_BEYOND / (1.0 - share)).round();
        let thin = SHARES.into_iter().filter_map(|(name, share)| is_thin(share).then_some(name));
        Self { samples, p50, p90, p99, too_few_samples: thin.collect() }
    }

    /// For a number that is worse when it is lower.
    fn of_low_side(numbers: impl Iterator<Item = f64>) -> Self {
        let mirrored = Self::of(numbers.map(f64::neg));
        let [p50, p90, p99] =
            [mirrored.p50, mirrored.p90, mirrored.p99].map(|value| value.map(f64::neg));
        Self { p50, p90, p99, ..mirrored }
    }
}

impl Arrivals {
    fn of(summary: &Summary) -> Self {
        let events = summary.strip.arrivals().map(|(at, count)| (ms(at), count)).collect();
        Self { duration_ms: ms(summary.duration), events }
    }
}
