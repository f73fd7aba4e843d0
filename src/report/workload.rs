//! Tells whether a change in what was asked of the service explains a change in its speed.
//!
//! Requests are put into strata by a factor, such as the prompt's length, and the two periods are
//! compared within each stratum. The part of the change that this removes is what the factor
//! explains. Only a factor that has itself changed, in the direction that fits, is tried. Factors
//! are added one at a time, so one that merely moves with the true cause is not blamed.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::VariantArray;

use super::periods::{Difference, Periods, SIGNIFICANT};
use super::row::{Number, Row, sorted};

/// A factor must explain this much more of a change than those before it, to be named.
const MIN_SHARE: f64 = 0.25;
/// If the strata keep less than this of the information, the periods cannot be compared in them.
const MIN_OVERLAP: f64 = 0.15;
/// A factor takes the place of an earlier one only if it explains this much more. Longer prompts with
/// the same cached prefix also lower the share that is cached.
const PRECEDENCE: f64 = 0.1;
/// How far a time may seem to outgrow the work, through noise.
const MAX_EXCESS_GROWTH: f64 = 1.05;
const REQUESTS_PER_STRATUM: usize = 40;
const MAX_STRATA: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Factor {
    InputTokens,
    /// The share of the prompt that was cached.
    CacheHits,
    OutputTokens,
    Concurrency,
}

impl Factor {
    fn value(self, row: &Row) -> Option<f64> {
        match self {
            Self::InputTokens => row.get(Number::InputTokens),
            Self::CacheHits => row.cached_percent.map(|percent| f64::from(percent) / 100.0),
            Self::OutputTokens => row.get(Number::OutputTokens),
            Self::Concurrency => row.get(Number::Concurrency),
        }
    }

    /// Whether its own change is large enough. No time grows much faster than the work that is done.
    fn could_cause(self, own: &Difference, change: &Difference) -> bool {
        let work = match self {
            Self::CacheHits => {
                (1.0 - own.before.min(own.after)) / (1.0 - own.before.max(own.after))
            }
            _ => own.factor(),
        };
        work * MAX_EXCESS_GROWTH >= change.factor()
    }

    pub fn can_affect(self, number: Number) -> bool {
        match self {
            Self::InputTokens | Self::Concurrency => true,
            Self::CacheHits => {
                matches!(number, Number::Ttft | Number::TimeToAnswer | Number::Duration)
            }
            Self::OutputTokens => matches!(number, Number::MaxGap | Number::Duration),
        }
    }
}

/// How each factor differs between the periods, if the log has enough values of it.
#[derive(Debug, Serialize)]
pub struct Workload(pub BTreeMap<Factor, Difference>);

#[derive(Debug, Serialize)]
pub struct Explanation {
    /// The factors that explain some of the change, or may. It is empty if none does.
    pub factors: Vec<Factor>,
    /// The part that they explain, from 0 to 1. `None` if the periods have so few requests alike
    /// that this cannot be measured.
    pub share: Option<f64>,
}

impl Workload {
    pub fn of(periods: &Periods) -> Self {
        let difference =
            |&factor: &Factor| Some((factor, periods.samples(|row| factor.value(row))?.mean()));
        Self(Factor::VARIANTS.iter().filter_map(difference).collect())
    }

    /// `change` is that of `number`, and `is_worse` says whether the service became slower.
    pub fn explain(
        &self,
        periods: &Periods,
        number: Number,
        change: &Difference,
        is_worse: bool,
    ) -> Explanation {
        let fits = |(factor, difference): &(&Factor, &Difference)| {
            let is_heavier = difference.is_increase() != (**factor == Factor::CacheHits);
            factor.can_affect(number) && difference.is_change(SIGNIFICANT) && is_heavier == is_worse
        };
        let candidates = Vec::from_iter(
            self.0.iter().filter(fits).map(|(factor, _)| Strata::new(periods, *factor)),
        );
        let score = |row: &Row| {
            let value = row.get(number)?;
            Some(change.tail_start.map_or(value.ln_1p(), |start| (value > start).into()))
        };

        let (mut chosen, mut share) = (Vec::<&Strata>::new(), 0.0);
        let share_with =
            |chosen: &[&Strata], next| explained_share(periods, &[chosen, &[next]].concat(), score);
        while let Some((next, larger)) = candidates
            .iter()
            .filter_map(|next| Some((next, share_with(&chosen, next)?)))
            .reduce(|best, other| if other.1 > best.1 + PRECEDENCE { other } else { best })
            .filter(|(_, larger)| *larger >= share + MIN_SHARE)
        {
            chosen.push(next);
            share = larger;
        }
        let unmeasurable = candidates.iter().filter(|strata| {
            strata.factor.could_cause(&self.0[&strata.factor], change)
                && share_with(&[], strata).is_none()
        });
        match Vec::from_iter(unmeasurable.map(|strata| strata.factor)) {
            factors if chosen.is_empty() && !factors.is_empty() => {
                Explanation { factors, share: None }
            }
            _ => Explanation {
                factors: chosen.iter().map(|strata| strata.factor).collect(),
                share: Some(share),
            },
        }
    }
}

/// Ranges of a factor's values that have about as many requests each.
struct Strata {
    factor: Factor,
    bounds: Vec<f64>,
}

impl Strata {
    fn new(periods: &Periods, factor: Factor) -> Self {
        let values = sorted(periods.rows().filter_map(|row| factor.value(row)));
        let step = (values.len() / MAX_STRATA).max(REQUESTS_PER_STRATUM.min(values.len() / 8));
        Self { factor, bounds: values.into_iter().step_by(step.max(1)).collect() }
    }

    /// A value that is itself a bound has a stratum of its own, since many requests may share it.
    fn index_of(&self, row: &Row) -> Option<usize> {
        let value = self.factor.value(row)?;
        let below = self.bounds.partition_point(|bound| *bound < value);
        Some(2 * below + usize::from(self.bounds.get(below) == Some(&value)))
    }
}

/// The scores in each period.
#[derive(Default)]
struct Totals {
    counts: [f64; 2],
    sums: [f64; 2],
}

impl Totals {
    fn add(&mut self, period: usize, score: f64) {
        self.counts[period] += 1.0;
        self.sums[period] += score;
    }

    /// The inverse of the variance of [`Self::change`], up to a constant.
    fn weight(&self) -> f64 {
        self.counts[0] * self.counts[1] / (self.counts[0] + self.counts[1])
    }

    fn change(&self) -> f64 {
        self.sums[1] / self.counts[1] - self.sums[0] / self.counts[0]
    }
}

/// The part of the change in the mean score that is gone within the strata.
fn explained_share(
    periods: &Periods,
    strata: &[&Strata],
    score: impl Fn(&Row) -> Option<f64>,
) -> Option<f64> {
    let (mut overall, mut by_stratum) = (Totals::default(), BTreeMap::<usize, Totals>::new());
    for (period, rows) in [&periods.before, &periods.after].into_iter().enumerate() {
        for row in rows {
            let combine = |index, strata: &&Strata| {
                Some(index * 2 * (strata.bounds.len() + 1) + strata.index_of(row)?)
            };
            if let Some((index, score)) = strata.iter().try_fold(0, combine).zip(score(row)) {
                overall.add(period, score);
                by_stratum.entry(index).or_default().add(period, score);
            }
        }
    }
    let comparable = || by_stratum.values().filter(|totals| totals.weight() > 0.0);
    let weight: f64 = comparable().map(Totals::weight).sum();
    let remaining =
        comparable().map(|totals| totals.weight() * totals.change()).sum::<f64>() / weight;
    let share = 1.0 - remaining / overall.change();
    (weight >= MIN_OVERLAP * overall.weight() && share.is_finite()).then(|| share.clamp(0.0, 1.0))
}
