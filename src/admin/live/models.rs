//! A row for each model and set of labels that has had a request within the window.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::activity::{Counts, Traffic};
use super::filter::{Filter, Names};
use crate::admin::window::{WINDOW, Windowed};
use crate::metrics::LabelSet;
use crate::record::Distribution;

#[derive(Serialize)]
pub struct ModelRow {
    route: String,
    class: String,
    model: String,
    labels: BTreeMap<String, String>,
    #[serde(flatten)]
    traffic: Traffic,
    ttft: Latency,
    itl: Latency,
    max_gap: Latency,
    tokens_per_second: Option<f64>,
    total_tokens_per_second: f64,
}

/// In milliseconds, interpolated from a histogram.
#[derive(Serialize)]
struct Latency {
    p50: Option<f64>,
    p99: Option<f64>,
}

impl Latency {
    fn of(times: &Distribution) -> Self {
        let [p50, p99] =
            [0.5, 0.99].map(|share| times.quantile(share).map(|seconds| seconds * 1000.0));
        Self { p50, p99 }
    }
}

/// Those with requests that were not served come first, and then the busiest.
pub fn rows(counts: &Counts, filter: &Filter) -> Vec<ModelRow> {
    let row = |(labels, windowed): (&LabelSet, Windowed)| {
        let (route, class, model) =
            (labels.get("route")?, labels.get("class")?, labels.get("model")?);
        let names = Names {
            route,
            class,
            model,
            model_label: model,
            labels: labels.header_labels().collect(),
        };
        let (traffic, statistics) = (Traffic::of(&windowed.series), windowed.series.statistics());
        (traffic.requests + traffic.in_flight > 0 && filter.matches(&names)).then(|| ModelRow {
            route: route.to_owned(),
            class: class.to_owned(),
            model: model.to_owned(),
            labels: names.labels.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            traffic,
            ttft: Latency::of(&statistics.ttft),
            itl: Latency::of(&statistics.itl),
            max_gap: Latency::of(&statistics.max_gap),
            tokens_per_second: statistics.tpot.median().map(f64::recip),
            total_tokens_per_second: statistics
                .throughput(windowed.period.max(Duration::from_secs(1))),
        })
    };
    let mut rows = Vec::from_iter(counts.windows(WINDOW).filter_map(row));
    rows.sort_by_key(|ModelRow { traffic, .. }| {
        Reverse((traffic.unserved() + traffic.stalled, traffic.requests + traffic.in_flight))
    });
    rows
}
