//! The data behind the live page. It holds what the request log and the metrics do, and no more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use enum_map::EnumMap;
use prometheus::IntGauge;
use serde::Serialize;

use crate::config::{Slo, Target};
use crate::measure::{Cause, Delivery};
use crate::telemetry::{Counts, Phase, Record, Telemetry, WINDOW};

/// The busiest ones are shown.
const MAX_MODELS: usize = 200;

#[derive(Serialize)]
struct Live<'a> {
    window_seconds: u64,
    models: Vec<ModelRow>,
    models_left_out: usize,
    latest: Vec<RequestRow<'a>>,
    flagged: Vec<RequestRow<'a>>,
}

#[derive(Serialize)]
struct ModelRow {
    route: String,
    class: String,
    model: String,
    requests: u64,
    ttft: Latency,
    itl: Latency,
    /// Only if it has an SLO, which is the one that bears on ITL.
    tpot: Option<Latency>,
    max_gap: Latency,
    tokens_per_second: Option<f64>,
    total_tokens_per_second: f64,
    in_flight: i64,
    stalled: i64,
    /// Streams with a verdict other than `undetermined`.
    judged: u64,
    buffered: u64,
    bursty: u64,
}

/// In milliseconds.
#[derive(Serialize)]
struct Latency {
    p50: Option<f64>,
    p99: Option<f64>,
    slo: Option<SloStatus>,
}

#[derive(Serialize)]
struct SloStatus {
    threshold: f64,
    objective: f64,
    /// The percentile that the objective is about.
    value: Option<f64>,
}

#[derive(Serialize)]
struct RequestRow<'a> {
    log: &'a Record,
    stalled: bool,
    cure: Option<&'static str>,
    /// Milliseconds, and how many token events came then.
    arrivals: Vec<(u128, u16)>,
}

pub fn render(telemetry: &Telemetry) -> serde_json::Result<Vec<u8>> {
    let mut models = models(telemetry);
    let models_left_out = models.len().saturating_sub(MAX_MODELS);
    models.sort_by_key(|row| std::cmp::Reverse((row.in_flight, row.requests)));
    models.truncate(MAX_MODELS);
    models.sort_by(|a, b| (&a.route, &a.model).cmp(&(&b.route, &b.model)));
    let lists = telemetry.recent.lists();
    serde_json::to_vec(&Live {
        window_seconds: WINDOW.as_secs(),
        models,
        models_left_out,
        latest: requests(&lists.latest),
        flagged: requests(&lists.flagged),
    })
}

fn models(telemetry: &Telemetry) -> Vec<ModelRow> {
    let (now, mut rows) = (Instant::now(), Vec::new());
    for route in telemetry.metrics.routes() {
        for series in route.models.all() {
            let (counted, span) = series.window(now);
            let gauge =
                |by_phase: &EnumMap<Phase, IntGauge>| by_phase.values().map(IntGauge::get).sum();
            let in_flight = gauge(&series.in_flight);
            if counted.requests == 0 && in_flight == 0 {
                continue;
            }
            let targets = route.slos.targets(&series.class);
            let streams = counted.streams;
            rows.push(ModelRow {
                route: route.name.clone(),
                class: series.class.clone(),
                model: series.model.clone(),
                requests: counted.requests,
                ttft: latency(&counted.ttft, targets[Slo::Ttft]),
                itl: latency(&counted.itl, None),
                tpot: targets[Slo::Tpot].map(|target| latency(&counted.tpot, Some(target))),
                max_gap: latency(&counted.max_gap, targets[Slo::MaxGap]),
                tokens_per_second: counted.tpot.quantile(0.5).map(f64::recip),
                total_tokens_per_second: counted.output_tokens as f64 / span.as_secs_f64().max(1.0),
                in_flight,
                stalled: gauge(&series.stalled),
                judged: streams.values().sum::<u64>() - streams[Delivery::Undetermined],
                buffered: streams[Delivery::Buffered],
                bursty: streams[Delivery::Bursty],
            });
        }
    }
    rows
}

fn latency(counts: &Counts, target: Option<Target>) -> Latency {
    let at = |share| counts.quantile(share).map(|seconds| seconds * 1000.0);
    let slo = target.map(|Target { threshold, objective }| SloStatus {
        threshold: threshold.as_secs_f64() * 1000.0,
        objective,
        value: at(objective),
    });
    Latency { p50: at(0.5), p99: at(0.99), slo }
}

fn requests(records: &VecDeque<Arc<Record>>) -> Vec<RequestRow<'_>> {
    let rows = records.iter().map(|record| RequestRow {
        log: record,
        stalled: record.has_stalled(),
        cure: record.summary.cause.map(Cause::cure),
        arrivals: record
            .summary
            .strip
            .arrivals()
            .map(|(at, count)| (at.as_millis(), count))
            .collect(),
    });
    rows.collect()
}
