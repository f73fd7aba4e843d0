//! A row for each model and set of labels that has had a request within the window.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::activity::{Counts, Traffic};
use super::filter::{Filter, Names};
use crate::admin::window::{WINDOW, Windowed};
use crate::metrics::{Counter, Histogram, LabelSet, UsageKind};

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

/// In milliseconds.
#[derive(Serialize)]
struct Latency {
    p50: Option<f64>,
    p99: Option<f64>,
}

/// Those with requests that were not served come first, and then the busiest.
pub fn rows(counts: &Counts, filter: &Filter) -> Vec<ModelRow> {
    let row = |(labels, Windowed { series, period }): (&LabelSet, Windowed)| {
        let (route, class, model) =
            (labels.get("route")?, labels.get("class")?, labels.get("model")?);
        let names = Names {
            route,
            class,
            model,
            model_label: model,
            labels: labels.header_labels().collect(),
        };
        let quantile = |histogram, share| series.samples(histogram)?.quantile(share);
        let latency = |histogram| {
            let [p50, p99] = [0.5, 0.99].map(|share| Some(1000.0 * quantile(histogram, share)?));
            Latency { p50, p99 }
        };
        let output_tokens = series.count(Counter::Tokens(UsageKind::Output)) as f64;
        let traffic = Traffic::of(&series);
        (traffic.requests + traffic.in_flight > 0 && filter.matches(&names)).then(|| ModelRow {
            route: route.to_owned(),
            class: class.to_owned(),
            model: model.to_owned(),
            labels: names.labels.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            traffic,
            ttft: latency(Histogram::Ttft),
            itl: latency(Histogram::Itl),
            max_gap: latency(Histogram::MaxGap),
            tokens_per_second: quantile(Histogram::Tpot, 0.5).map(f64::recip),
            total_tokens_per_second: output_tokens / period.as_secs_f64().max(1.0),
        })
    };
    let mut rows = Vec::from_iter(counts.windows(WINDOW).filter_map(row));
    rows.sort_by_key(|ModelRow { traffic, .. }| {
        Reverse((traffic.unserved() + traffic.stalled, traffic.requests + traffic.in_flight))
    });
    rows
}
