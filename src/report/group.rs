//! Counts the requests of one group, and sums them up.

use std::collections::BTreeMap;

use enum_map::EnumMap;
use serde::Serialize;
use strum::VariantArray;

use super::change::Comparison;
use super::key::GroupKey;
use super::options::Options;
use super::periods::Periods;
use super::row::{Number, OutcomeKind, Percentiles, Row};
use super::thresholds::{ThresholdFinder, Thresholds};
use crate::config::Slo;
use crate::measure::{BufferingCause, Delivery};
use crate::record::{Outcome, RequestRecord};
use crate::request::{Evidence, SloResult};
use crate::text;

/// The kinds of failure that a group tells apart. Further ones lose their error type.
const MAX_FAILURE_KINDS: usize = 20;

#[derive(Default, Serialize)]
pub struct Counts {
    pub requests: u64,
    pub outcomes: BTreeMap<Outcome, u64>,
    /// By [`describe_failure`].
    pub failures: BTreeMap<String, u64>,
    /// Requests whose client left before any output.
    pub given_up: u64,
    /// For the thresholds in the options.
    pub slo: BTreeMap<Slo, BTreeMap<SloResult, u64>>,
    /// For the thresholds that the proxy had.
    pub slo_missed: BTreeMap<Slo, u64>,
    /// The requests that each SLO could apply to.
    #[serde(skip)]
    gradable: EnumMap<Slo, u64>,
    pub verdicts: BTreeMap<Delivery, u64>,
    pub buffering_causes: BTreeMap<BufferingCause, u64>,
}

impl Counts {
    pub fn failed(&self) -> u64 {
        self.failures.values().sum()
    }

    /// How many requests met an SLO, and how many have a result for it. `None` if none has.
    pub fn attainment(&self, slo: Slo) -> Option<(u64, u64)> {
        let results = self.slo.get(&slo)?;
        let graded = results.values().sum();
        (graded > 0).then(|| (results[&SloResult::Met], graded))
    }

    /// How many requests missed an SLO that the proxy had, and how many could have. `None` if none did.
    pub fn logged_misses(&self, slo: Slo) -> Option<(u64, u64)> {
        self.slo_missed.get(&slo).map(|&missed| (missed, self.gradable[slo].max(missed)))
    }

    pub fn gradable(&self, slo: Slo) -> u64 {
        self.gradable[slo]
    }

    pub fn streams(&self, verdicts: &[Delivery]) -> u64 {
        verdicts.iter().filter_map(|verdict| self.verdicts.get(verdict)).sum()
    }
}

#[derive(Default)]
pub struct GroupBuilder {
    counts: Counts,
    threshold_finders: EnumMap<Slo, ThresholdFinder>,
    periods: Periods,
}

#[derive(Serialize)]
pub struct Group {
    pub key: GroupKey,
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(flatten)]
    pub numbers: BTreeMap<Number, Percentiles>,
    pub thresholds: BTreeMap<Slo, Thresholds>,
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
    #[serde(skip)]
    pub periods: Periods,
}

impl GroupBuilder {
    pub fn add(&mut self, record: &RequestRecord, options: &Options) {
        let (counts, row) = (&mut self.counts, Row::of(record));
        counts.requests += 1;
        counts.given_up += u64::from(row.outcome_kind == OutcomeKind::GivenUp);
        increment(&mut counts.outcomes, [record.outcome]);
        increment(&mut counts.slo_missed, record.slo_missed.iter().copied());
        increment(&mut counts.verdicts, record.delivery);
        increment(&mut counts.buffering_causes, record.buffering_cause);
        if let Some(kind) = describe_failure(record) {
            let has_room =
                counts.failures.len() < MAX_FAILURE_KINDS || counts.failures.contains_key(&kind);
            increment(&mut counts.failures, [if has_room { kind } else { failure_kind(record) }]);
        }

        for (slo, finder) in &mut self.threshold_finders {
            let evidence = Evidence::of(record, slo);
            counts.gradable[slo] += u64::from(evidence.is_some());
            evidence.into_iter().for_each(|evidence| finder.add(evidence));
            if let Some(threshold) = options.slos[slo] {
                let zeros = || SloResult::VARIANTS.iter().map(|result| (*result, 0)).collect();
                let results = counts.slo.entry(slo).or_insert_with(zeros);
                increment(results, evidence.and_then(|evidence| evidence.result(threshold)));
            }
        }

        match options.split {
            Some(split) if record.time.0 >= split => self.periods.after.push(row),
            _ => self.periods.before.push(row),
        }
    }

    pub fn finish(self, key: GroupKey, options: &Options) -> Group {
        let Self { counts, threshold_finders, periods } = self;
        let percentiles = |number| periods.rows().filter_map(|row| row.get(number)).collect();
        let thresholds =
            threshold_finders.iter().filter_map(|(slo, finder)| Some((slo, finder.thresholds()?)));
        Group {
            key,
            counts,
            numbers: EnumMap::from_fn(percentiles).into_iter().collect(),
            thresholds: thresholds.collect(),
            comparison: options.split.map(|_| Comparison::of(&periods)),
            periods,
        }
    }
}

fn increment<K: Ord>(counts: &mut BTreeMap<K, u64>, keys: impl IntoIterator<Item = K>) {
    keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
}

/// Such as `HTTP 429 (rate_limit_exceeded)` or `truncated`. `None` unless the request failed.
pub fn describe_failure(record: &RequestRecord) -> Option<String> {
    record.outcome.is_failure().then(|| match &record.error_type {
        Some(error) => format!("{} ({error})", failure_kind(record)),
        None => failure_kind(record),
    })
}

fn failure_kind(record: &RequestRecord) -> String {
    match (record.outcome, record.status) {
        (Outcome::HttpError, Some(status @ 300..600)) => format!("HTTP {status}"),
        (outcome, _) => text::name(outcome).to_owned(),
    }
}
