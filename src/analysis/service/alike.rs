//! Compares a time between two periods, among only the requests that are alike.

use std::collections::BTreeMap;

use crate::analysis::blocks::variance;
use crate::analysis::percentiles::{quantile, sorted};
use crate::analysis::row::Row;
use crate::analysis::share::Share;

/// The periods cannot be compared with less weight than this, which 20 like requests on each side have.
const MIN_WEIGHT: f64 = 10.0;
/// A shift must be this many standard errors. That is high, since neighbouring requests are alike.
const SIGNIFICANT: f64 = 4.0;
/// A quartile varies this many times as much as a mean of the same values.
const QUARTILE_VARIANCE_FACTOR: f64 = 1.9;
/// If the time at some concurrency is this many times that at a lower one, requests queued there.
const QUEUEING_FACTOR: f64 = 1.5;
/// A time is an outlier at this multiple of the lower quartile of like requests.
const OUTLIER_FACTOR: f64 = 4.0;

pub type ValueOf = fn(&Row) -> Option<f64>;

/// The requests of a fast period and a slow one, by the step of their size and then of their concurrency.
#[derive(Clone)]
pub struct Strata(BTreeMap<(i32, i32), Stratum>);

#[derive(Clone)]
struct Stratum {
    /// The logarithm of the lower quartile, which is the time of a request that nothing else held up.
    times: [f64; 2],
    outliers: [Share; 2],
    /// The variance of one value, divided by that of the difference between the periods.
    weight: f64,
    /// The variance of the logarithms within a period.
    variance: f64,
}

/// How much higher a figure is in the slow period.
#[derive(Clone, Copy)]
pub struct Shift {
    pub size: f64,
    standard_error: f64,
}

impl Shift {
    pub fn reaches(self, margin: f64) -> bool {
        self.size >= margin.max(SIGNIFICANT * self.standard_error)
    }
}

impl Strata {
    pub fn new(periods: [&[&Row]; 2], time: ValueOf, size: ValueOf, concurrency: ValueOf) -> Self {
        let step = |value: Option<f64>, per_doubling: f64| {
            (per_doubling * value.unwrap_or_default().round().max(1.0).log2()).round() as i32
        };
        let mut strata = BTreeMap::<_, [Vec<f64>; 2]>::new();
        for (period, rows) in periods.into_iter().enumerate() {
            for row in rows {
                if let Some(time) = time(row).filter(|time| *time > 0.0) {
                    let steps = (step(size(row), 2.0), step(concurrency(row), 6.0));
                    strata.entry(steps).or_default()[period].push(time.ln());
                }
            }
        }
        let summarise = |(steps, times)| Some((steps, Stratum::of(&times)?));
        Self(strata.into_iter().filter_map(summarise).collect())
    }

    /// Leaves out each concurrency at which the requests of a period waited for others.
    pub fn without_queueing(mut self, period: usize) -> Self {
        let mut fastest = BTreeMap::new();
        self.0.retain(|(size, _), stratum| {
            let fastest = fastest.entry(*size).or_insert(f64::INFINITY);
            if stratum.outliers[period].whole > 0 {
                *fastest = stratum.times[period].min(*fastest);
            }
            stratum.times[period] <= *fastest + QUEUEING_FACTOR.ln()
        });
        self
    }

    /// The logarithm of how many times as long like requests took. `None` if too few are alike.
    pub fn slowdown(&self) -> Option<Shift> {
        self.shift(|stratum| (stratum.times, QUARTILE_VARIANCE_FACTOR * stratum.variance))
    }

    /// The share of outliers beyond twice the usual one, such as one bad replica among several makes. A
    /// small shift of all times makes a few more outliers too.
    pub fn extra_outliers(&self) -> Option<Shift> {
        self.shift(|Stratum { outliers, .. }| {
            let share = (outliers[0] + outliers[1]).value();
            ([2.0 * outliers[0].value(), outliers[1].value()], share * (1.0 - share))
        })
    }

    /// `figures` gives a stratum's figure in each period, and the variance of one value.
    fn shift(&self, figures: fn(&Stratum) -> ([f64; 2], f64)) -> Option<Shift> {
        let (mut weight, mut size, mut variance) = (0.0, 0.0, 0.0);
        for stratum in self.0.values() {
            let ([fast, slow], variance_of_one) = figures(stratum);
            weight += stratum.weight;
            size += stratum.weight * (slow - fast);
            variance += stratum.weight * variance_of_one;
        }
        let shift = Shift { size: size / weight, standard_error: variance.sqrt() / weight };
        (weight >= MIN_WEIGHT).then_some(shift)
    }
}

impl Stratum {
    /// `times` has the logarithms of each period. `None` if the fast period has none.
    fn of(times: &[Vec<f64>; 2]) -> Option<Self> {
        let [fast, slow] = times.each_ref().map(|times| times.len() as f64);
        // One or two values have no quartile, so both periods give the lowest quantile that they have.
        let share = f64::max(0.25, 1.0 / (fast.min(slow).max(1.0) + 1.0));
        let fast_time = interpolated(&times[0], share)?;
        let limit = quantile(times.concat(), 0.25)? + OUTLIER_FACTOR.ln();
        Some(Self {
            times: [fast_time, interpolated(&times[1], share).unwrap_or(fast_time)],
            outliers: times.each_ref().map(|times| times.iter().map(|time| *time > limit).sum()),
            weight: fast * slow / (fast + slow),
            variance: (fast * variance(&times[0]) + slow * variance(&times[1])) / (fast + slow),
        })
    }
}

/// A quantile that is not biased by the number of values, as the nearest rank is among a few.
fn interpolated(values: &[f64], share: f64) -> Option<f64> {
    let position = (share * (values.len() + 1) as f64 - 1.0).max(0.0);
    let (values, index) = (sorted(values.iter().copied()), position as usize);
    let below = values.get(index)?;
    Some(below + position.fract() * (values.get(index + 1).unwrap_or(below) - below))
}
