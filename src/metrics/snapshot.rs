//! A copy of every series at one moment. Scrapes and the live page read nothing else.

use std::collections::BTreeMap;

use enum_map::EnumMap;
use strum::VariantArray;

use super::catalogue::{Counter, Histogram, TokenType};
use super::series::{LabelSet, Series};
use crate::record::{Distribution, Outcome, Statistics};

#[derive(Clone, Default)]
pub struct Snapshot(BTreeMap<LabelSet, Series>);

impl FromIterator<(LabelSet, Series)> for Snapshot {
    fn from_iter<I: IntoIterator<Item = (LabelSet, Series)>>(label_sets: I) -> Self {
        Self(label_sets.into_iter().collect())
    }
}

impl Snapshot {
    pub fn get(&self, labels: &LabelSet) -> Option<&Series> {
        self.0.get(labels)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&LabelSet, &Series)> {
        self.0.iter()
    }

    pub fn retain_label_sets(&mut self, mut keep: impl FnMut(&LabelSet) -> bool) {
        self.0.retain(|labels, _| keep(labels));
    }

    pub fn retain_histograms(&mut self, keep: &[Histogram]) {
        self.0.values_mut().for_each(|series| series.retain_histograms(keep));
    }
}

impl Series {
    /// The statistics of a model's requests. Those that a model has no one series for are empty.
    pub fn statistics(&self) -> Statistics {
        let count = |counter| self.counters.get(&counter).copied().unwrap_or(0);
        let distribution = |histogram| {
            self.histograms.get(&histogram).cloned().map(Distribution::Buckets).unwrap_or_default()
        };
        Statistics {
            requests: Outcome::VARIANTS
                .iter()
                .map(|&outcome| count(Counter::Requests(outcome)))
                .sum(),
            ttft: distribution(Histogram::Ttft),
            time_to_answer: distribution(Histogram::TimeToAnswer),
            itl: distribution(Histogram::Itl),
            max_gap: distribution(Histogram::MaxGap),
            tpot: distribution(Histogram::Tpot),
            tokens_per_second: distribution(Histogram::TokensPerSecond),
            output_tokens: distribution(Histogram::OutputTokens),
            total_output_tokens: count(Counter::Tokens(TokenType::Output)),
            verdicts: EnumMap::from_fn(|delivery| count(Counter::Streams(delivery))),
            ..Statistics::default()
        }
    }
}
