//! What the proxy measured for each provider.

use std::sync::Arc;

use super::providers::PROVIDERS;
use crate::measure::{Cause, Delivery, Outcome, Samples, Summary, commonest};
use crate::telemetry::Record;

/// Medians, with times in seconds, and the commonest verdict.
pub struct Finding {
    pub provider: &'static str,
    pub streams: usize,
    pub ttft: Option<f64>,
    pub time_to_answer: Option<f64>,
    pub max_gap: Option<f64>,
    pub tokens_per_second: Option<f64>,
    pub delivery: Option<(Delivery, Option<Cause>)>,
}

pub fn findings(records: &[Arc<Record>]) -> Vec<Finding> {
    let finding = |provider: &'static str| {
        let own = records.iter().filter(|record| record.route() == provider);
        let streams: Vec<&Summary> = own
            .map(|record| &record.summary)
            .filter(|stream| stream.outcome == Outcome::Ok)
            .collect();
        let median = |number: fn(&Summary) -> Option<f64>| {
            streams.iter().filter_map(|stream| number(stream)).collect::<Samples>().quantile(0.5)
        };
        let verdicts: Vec<_> =
            streams.iter().filter_map(|stream| Some((stream.delivery?, stream.cause))).collect();
        Finding {
            provider,
            streams: streams.len(),
            ttft: median(|stream| Some(stream.ttft?.as_secs_f64())),
            time_to_answer: median(|stream| Some(stream.time_to_answer?.as_secs_f64())),
            max_gap: median(|stream| Some(stream.max_gap?.0.as_secs_f64())),
            tokens_per_second: median(Summary::tokens_per_second),
            delivery: commonest(&verdicts),
        }
    };
    PROVIDERS.iter().map(|provider| finding(provider.name)).collect()
}
