//! A copy of every series, taken one label set at a time, for a scrape or the live page.

use std::collections::BTreeMap;

use enum_map::EnumMap;

use super::catalogue::{Counter, Histogram};
use super::group::SeriesGroup;
use super::label_set::LabelSet;
use super::label_values::UsageKind;
use crate::record::{Distribution, Statistics};

#[derive(Clone, Default)]
pub struct Snapshot(BTreeMap<LabelSet, SeriesGroup>);

impl FromIterator<(LabelSet, SeriesGroup)> for Snapshot {
    fn from_iter<I: IntoIterator<Item = (LabelSet, SeriesGroup)>>(label_sets: I) -> Self {
        Self(label_sets.into_iter().collect())
    }
}

impl Snapshot {
    pub fn get(&self, labels: &LabelSet) -> Option<&SeriesGroup> {
        self.0.get(labels)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&LabelSet, &SeriesGroup)> {
        self.0.iter()
    }

    pub fn retain_label_sets(&mut self, mut keep: impl FnMut(&LabelSet) -> bool) {
        self.0.retain(|labels, _| keep(labels));
    }

    pub fn retain_counts(&mut self, keep: &[Histogram]) {
        self.0.values_mut().for_each(|series| series.retain_counts(keep));
    }
}

impl SeriesGroup {
    /// A model's statistics. `connect`, `duration` and `buffering_causes` are empty.
    pub fn statistics(&self) -> Statistics {
        let count = |counter| self.counters.get(&counter).copied().unwrap_or(0);
        let distribution = |histogram| {
            self.histograms.get(&histogram).cloned().map(Distribution::Buckets).unwrap_or_default()
        };
        Statistics {
            requests: self
                .counters
                .iter()
                .filter(
                    |(counter, _)| matches!(counter, Counter::Requests(it, _) if it.is_inference()),
                )
                .map(|(_, count)| count)
                .sum(),
            ttft: distribution(Histogram::Ttft),
            time_to_answer: distribution(Histogram::TimeToAnswer),
            itl: distribution(Histogram::Itl),
            max_gap: distribution(Histogram::MaxGap),
            tpot: distribution(Histogram::Tpot),
            tokens_per_second: distribution(Histogram::TokensPerSecond),
            output_tokens: distribution(Histogram::OutputTokens),
            total_output_tokens: count(Counter::Tokens(UsageKind::Output)),
            verdicts: EnumMap::from_fn(|delivery| count(Counter::Streams(delivery))),
            ..Statistics::default()
        }
    }
}
