//! A group's requests before and after the split, and how one figure differs between them.

use serde::Serialize;

use super::row::{OutcomeKind, Row, sorted};
use super::significance::{self, Proportion};
use crate::record::nearest_rank;

/// With fewer values in either period, a number is not tested.
pub const MIN_SAMPLES: usize = 20;
/// A smaller change is none, however significant.
const MIN_RELATIVE_CHANGE: f64 = 0.05;
/// Chance reaches this z-score 0.65% of the time.
pub const SIGNIFICANT: f64 = 2.72;

/// With no split, every request is `before`.
#[derive(Default)]
pub struct Periods {
    pub before: Vec<Row>,
    pub after: Vec<Row>,
}

impl Periods {
    pub fn rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.before.iter().chain(&self.after)
    }

    /// The share of requests with this kind of outcome. `None` if a period has no request.
    pub fn share(&self, kind: OutcomeKind) -> Option<Difference> {
        let [before, after] = [&self.before, &self.after].map(|rows| Proportion {
            part: rows.iter().filter(|row| row.outcome_kind == kind).count(),
            whole: rows.len(),
        });
        (before.whole.min(after.whole) > 0).then(|| Difference {
            statistic: Statistic::Share,
            before: before.share(),
            after: after.share(),
            z_score: significance::proportions(before, after),
            tail_start: None,
        })
    }

    /// `None` if either period has too few requests with a value.
    pub fn samples(&self, value: impl Fn(&Row) -> Option<f64>) -> Option<Samples> {
        let [before, after] =
            [&self.before, &self.after].map(|rows| sorted(rows.iter().filter_map(&value)));
        (before.len().min(after.len()) >= MIN_SAMPLES).then_some(Samples { before, after })
    }
}

/// The values of one number in each period, in ascending order.
pub struct Samples {
    before: Vec<f64>,
    after: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Statistic {
    P50,
    P90,
    P99,
    Mean,
    Share,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Difference {
    pub statistic: Statistic,
    pub before: f64,
    pub after: f64,
    #[serde(skip)]
    z_score: f64,
    /// For a difference in the tail: the value at which the tail begins.
    #[serde(skip)]
    pub tail_start: Option<f64>,
}

impl Difference {
    /// By what factor the figure has changed, in either direction.
    pub fn factor(&self) -> f64 {
        self.before.max(self.after) / self.before.min(self.after)
    }

    pub fn is_increase(&self) -> bool {
        self.after > self.before
    }

    /// Whether it is large enough to matter, and reaches that z-score in its own direction.
    pub fn is_change(&self, min_z_score: f64) -> bool {
        let z_score = if self.is_increase() { self.z_score } else { -self.z_score };
        let size = (self.after - self.before).abs();
        z_score >= min_z_score && size > 0.0 && size >= MIN_RELATIVE_CHANGE * self.before
    }
}

impl Samples {
    /// Whether the values as a whole have moved, with the median for how far.
    pub fn median(&self) -> Difference {
        let z_score = significance::shift(&self.before, &self.after);
        self.difference(Statistic::P50, z_score, |values| quantile(values, 0.5))
    }

    /// Compares the mean, which also moves when only a part of the requests has changed.
    pub fn mean(&self) -> Difference {
        let z_score = significance::shift(&self.before, &self.after);
        self.difference(Statistic::Mean, z_score, mean)
    }

    /// Whether the slowest requests fall in one period more than chance would have it.
    pub fn tails(&self) -> [Difference; 2] {
        let pooled = sorted(self.before.iter().chain(&self.after).copied());
        [(Statistic::P90, 0.9), (Statistic::P99, 0.99)].map(|(statistic, share)| {
            let tail_start = quantile(&pooled, share);
            let z_score = self.z_score_of_share_above(tail_start);
            let difference = self.difference(statistic, z_score, |values| quantile(values, share));
            Difference { tail_start: Some(tail_start), ..difference }
        })
    }

    fn z_score_of_share_above(&self, limit: f64) -> f64 {
        let above = |values: &[f64]| Proportion {
            part: values.len() - values.partition_point(|value| *value <= limit),
            whole: values.len(),
        };
        significance::proportions(above(&self.before), above(&self.after))
    }

    fn difference(
        &self,
        statistic: Statistic,
        z_score: f64,
        of: impl Fn(&[f64]) -> f64,
    ) -> Difference {
        Difference {
            statistic,
            before: of(&self.before),
            after: of(&self.after),
            z_score,
            tail_start: None,
        }
    }
}

fn quantile(values: &[f64], share: f64) -> f64 {
    nearest_rank(values, share).unwrap_or_default()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
