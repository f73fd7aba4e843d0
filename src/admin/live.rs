//! The data behind the live page. It holds no prompt, output or credential.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::window::{History, WINDOW, Windowed};
use crate::config::Slo;
use crate::export::RecentRequests;
use crate::measure::{BufferingCause, Delivery};
use crate::metrics::{Gauge, LabelSet, SeriesGroup, Snapshot};
use crate::record::{Distribution, PhaseOffsets, RequestRecord};

/// The busiest ones are shown.
const MAX_MODELS: usize = 200;

#[derive(Serialize)]
struct LivePage<'a> {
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
    labels: BTreeMap<String, String>,
    requests: u64,
    ttft: Latency,
    itl: Latency,
    /// Present only if it has an SLO, which the page shows beside ITL.
    tpot: Option<Latency>,
    max_gap: Latency,
    tokens_per_second: Option<f64>,
    total_tokens_per_second: f64,
    in_flight: u64,
    stalled: u64,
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
    log: &'a RequestRecord,
    offsets: PhaseOffsets,
    stalled: bool,
    advice: Option<&'static str>,
    /// Milliseconds, and how many token events came then.
    arrivals: Vec<(u128, u16)>,
}

pub fn render(
    snapshot: &Snapshot,
    history: &History,
    recent: &RecentRequests,
) -> serde_json::Result<Vec<u8>> {
    let now = Instant::now();
    let row = |(labels, series)| model_row(labels, series, snapshot, history, now);
    let mut models: Vec<_> = snapshot.iter().filter_map(row).collect();
    let models_left_out = models.len().saturating_sub(MAX_MODELS);
    models.sort_by_key(|row| std::cmp::Reverse((row.in_flight, row.requests)));
    models.truncate(MAX_MODELS);
    models.sort_by(|a, b| (&a.route, &a.model, &a.labels).cmp(&(&b.route, &b.model, &b.labels)));
    let lists = recent.lists();
    serde_json::to_vec(&LivePage {
        window_seconds: WINDOW.as_secs(),
        models,
        models_left_out,
        latest: request_rows(&lists.latest),
        flagged: request_rows(&lists.flagged),
    })
}

/// `None` unless the label set is that of a model with a request in the window.
fn model_row(
    labels: &LabelSet,
    series: &SeriesGroup,
    snapshot: &Snapshot,
    history: &History,
    now: Instant,
) -> Option<ModelRow> {
    let (route, class, model) = (labels.get("route")?, labels.get("class")?, labels.get("model")?);
    let Windowed { statistics, period } = history.window(labels, series, now);
    if statistics.requests == 0 && series.in_flight() == 0 {
        return None;
    }
    let class_series = snapshot.get(&LabelSet::for_class(route, class));
    let latency = |times, slo| Latency::new(times, class_series.zip(slo));
    Some(ModelRow {
        route: route.to_owned(),
        class: class.to_owned(),
        model: model.to_owned(),
        labels: labels.header_labels().map(|(name, value)| (name.into(), value.into())).collect(),
        requests: statistics.requests,
        ttft: latency(&statistics.ttft, Some(Slo::Ttft)),
        itl: latency(&statistics.itl, None),
        tpot: Some(latency(&statistics.tpot, Some(Slo::Tpot))).filter(|tpot| tpot.slo.is_some()),
        max_gap: latency(&statistics.max_gap, Some(Slo::MaxGap)),
        tokens_per_second: statistics.tpot.median().map(f64::recip),
        total_tokens_per_second: statistics.throughput(period.max(Duration::from_secs(1))),
        in_flight: series.in_flight(),
        stalled: series.stalled(),
        judged: statistics.judged_streams(),
        buffered: statistics.verdicts[Delivery::Buffered],
        bursty: statistics.verdicts[Delivery::Bursty],
    })
}

impl Latency {
    /// `slo` is the SLO that applies to these times, with the series that have its threshold.
    fn new(times: &Distribution, slo: Option<(&SeriesGroup, Slo)>) -> Self {
        let quantile = |share| times.quantile(share).map(|seconds| seconds * 1000.0);
        let slo = slo.and_then(|(class, slo)| {
            let objective = class.gauge(Gauge::SloObjective(slo))?;
            let threshold = class.gauge(Gauge::SloThreshold(slo))? * 1000.0;
            Some(SloStatus { threshold, objective, value: quantile(objective) })
        });
        Self { p50: quantile(0.5), p99: quantile(0.99), slo }
    }
}

fn request_rows(records: &VecDeque<Arc<RequestRecord>>) -> Vec<RequestRow<'_>> {
    let rows = records.iter().map(|record| RequestRow {
        log: record,
        offsets: record.offsets,
        stalled: record.stalled,
        advice: record.buffering_cause.map(BufferingCause::advice),
        arrivals: record.arrivals.slots().map(|(at, count)| (at.as_millis(), count)).collect(),
    });
    rows.collect()
}
