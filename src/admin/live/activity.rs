//! Reads what happened within a window out of the metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::Serialize;
use strum::VariantArray;

use crate::admin::window::{History, Windowed};
use crate::config::Slo;
use crate::measure::{Delivery, ErrorReason, ExponentialHistogram};
use crate::metrics::{
    CancelPhase, Counter, Gauge, Histogram, LabelSet, OTHER_VALUE, SetSnapshot, Snapshot,
};
use crate::record::Outcome;
use crate::request::SloResult;

/// Fewer samples do not show what is usual.
const MIN_USUAL_SAMPLES: u64 = 5;

/// The metrics now, and earlier.
pub struct Counts<'a> {
    snapshot: &'a Snapshot,
    history: &'a History,
    now: Instant,
    /// The routes and models that have series.
    models: BTreeSet<(&'a str, &'a str)>,
}

/// The inference requests of one label set, or of several together.
#[derive(Default, Serialize)]
pub struct Traffic {
    pub requests: u64,
    /// By outcome.
    pub failed: BTreeMap<Outcome, u64>,
    /// The error statuses that clients were sent.
    pub statuses: BTreeMap<u16, u64>,
    /// Requests whose client left before any output.
    pub given_up: u64,
    /// The total of the waits that were given up or timed out, in seconds.
    #[serde(skip)]
    pub abandoned_wait: f64,
    /// Streams that stalled, and have ended without failing.
    pub past_stalls: u64,
    pub in_flight: u64,
    pub stalled: u64,
    /// Streams with a verdict other than `undetermined`.
    pub judged: u64,
    pub buffered: u64,
    pub bursty: u64,
}

#[derive(Default)]
pub struct RouteActivity {
    pub traffic: Traffic,
    pub other_requests: u64,
    pub errors: BTreeMap<ErrorReason, u64>,
    pub slos: Vec<SloStatus>,
    /// For each model with any request: how many failed or were given up.
    pub unserved_by_model: BTreeMap<String, u64>,
    /// The highest p99 TTFT of its models, in seconds.
    pub usual_ttft: Option<f64>,
}

/// From the exact counters.
#[derive(Serialize)]
pub struct SloStatus {
    pub class: String,
    pub slo: Slo,
    pub threshold_ms: f64,
    pub objective: f64,
    pub results: BTreeMap<SloResult, u64>,
    /// Whether the share that met the threshold reaches the objective. `None` with no results.
    pub is_met: Option<bool>,
}

impl SloStatus {
    pub fn count(&self, result: SloResult) -> u64 {
        self.results.get(&result).copied().unwrap_or(0)
    }

    pub fn graded(&self) -> u64 {
        self.results.values().sum()
    }

    pub fn exceeds_budget(&self, misses: u64) -> bool {
        misses > 0 && ((self.graded() - misses) as f64 / self.graded() as f64) < self.objective
    }
}

impl Traffic {
    /// From what a model's label set has counted.
    pub fn of(series: &SetSnapshot) -> Self {
        let mut traffic = Self {
            in_flight: series.in_flight,
            stalled: series.stalled,
            abandoned_wait: series
                .samples(Histogram::AbandonedWait)
                .map_or(0.0, ExponentialHistogram::sum),
            past_stalls: series.past_stalls,
            ..Self::default()
        };
        for (counter, count) in series.counters() {
            match counter {
                Counter::Requests(operation, outcome) if operation.is_inference() => {
                    traffic.requests += count;
                    if outcome.is_failure() {
                        *traffic.failed.entry(outcome).or_default() += count;
                    }
                }
                Counter::Responses(operation, Some(status @ 300..)) if operation.is_inference() => {
                    *traffic.statuses.entry(status).or_default() += count;
                }
                Counter::Cancellations(CancelPhase::Waiting) => traffic.given_up = count,
                Counter::Streams(Delivery::Smooth) => traffic.judged += count,
                Counter::Streams(Delivery::Buffered) => traffic.buffered = count,
                Counter::Streams(Delivery::Bursty) => traffic.bursty = count,
                _ => {}
            }
        }
        traffic.judged += traffic.buffered + traffic.bursty;

        traffic
    }

    pub fn unserved(&self) -> u64 {
        self.failed.values().sum::<u64>() + self.given_up
    }

    fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        other.failed.iter().for_each(|(key, count)| *self.failed.entry(*key).or_default() += count);
        other
            .statuses
            .iter()
            .for_each(|(key, count)| *self.statuses.entry(*key).or_default() += count);
        self.given_up += other.given_up;
        self.abandoned_wait += other.abandoned_wait;
        self.past_stalls += other.past_stalls;
        self.in_flight += other.in_flight;
        self.stalled += other.stalled;
        self.judged += other.judged;
        self.buffered += other.buffered;
        self.bursty += other.bursty;
    }
}

impl<'a> Counts<'a> {
    pub fn new(snapshot: &'a Snapshot, history: &'a History, now: Instant) -> Self {
        let models =
            snapshot.keys().filter_map(|labels| labels.get("route").zip(labels.get("model")));
        Self { snapshot, history, now, models: models.collect() }
    }

    /// The value of the `model` label that a model's requests are counted under.
    pub(super) fn model_label<'b>(&self, route: &str, model: &'b str) -> &'b str {
        if self.models.contains(&(route, model)) { model } else { OTHER_VALUE }
    }

    pub(super) fn windows(
        &self,
        length: Duration,
    ) -> impl Iterator<Item = (&'a LabelSet, Windowed)> {
        let sets = self.snapshot.iter().map(|(labels, series)| (&**labels, series));
        sets.map(move |(labels, series)| {
            (labels, self.history.window(labels, series, self.now, length))
        })
    }

    pub(super) fn by_route(&self, length: Duration) -> BTreeMap<&'a str, RouteActivity> {
        let mut routes = BTreeMap::<_, RouteActivity>::new();
        for (labels, Windowed { series, .. }) in self.windows(length) {
            let Some(route) = labels.get("route").map(|name| routes.entry(name).or_default())
            else {
                continue;
            };
            for (counter, count) in series.counters() {
                match counter {
                    Counter::Errors(reason) => _ = route.errors.insert(reason, count),
                    Counter::Requests(operation, _) if !operation.is_inference() => {
                        route.other_requests += count
                    }
                    _ => {}
                }
            }
            match (labels.get("class"), labels.get("model")) {
                (Some(class), None) => route.slos.extend(slo_statuses(class, &series)),
                (_, Some(model)) => {
                    let traffic = Traffic::of(&series);
                    route.traffic.add(&traffic);
                    route.usual_ttft =
                        route.usual_ttft.into_iter().chain(usual_ttft(&series)).reduce(f64::max);
                    if traffic.requests > 0 {
                        *route.unserved_by_model.entry(model.to_owned()).or_default() +=
                            traffic.unserved();
                    }
                }
                _ => {}
            }
        }
        routes
    }
}

fn usual_ttft(series: &SetSnapshot) -> Option<f64> {
    series.samples(Histogram::Ttft).filter(|ttft| ttft.count() >= MIN_USUAL_SAMPLES)?.quantile(0.99)
}

fn slo_statuses(class: &str, series: &SetSnapshot) -> impl Iterator<Item = SloStatus> {
    Slo::VARIANTS.iter().filter_map(move |&slo| {
        let results = series.counters().filter_map(|(counter, count)| match counter {
            Counter::SloRequests(Some(counted_slo), result) if counted_slo == slo => {
                Some((result, count))
            }
            _ => None,
        });
        let mut status = SloStatus {
            class: class.to_owned(),
            slo,
            threshold_ms: series.slo_gauge(Gauge::SloThreshold(slo))? * 1000.0,
            objective: series.slo_gauge(Gauge::SloObjective(slo))?,
            results: results.collect(),
            is_met: None,
        };
        let misses = status.graded() - status.count(SloResult::Met);
        status.is_met = (status.graded() > 0).then(|| !status.exceeds_budget(misses));
        Some(status)
    })
}
