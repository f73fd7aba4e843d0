//! Tells whether the server itself changed speed, by comparing only requests that are alike.
//!
//! Two requests are alike if they met the same concurrency and had prompts of about one length.

use std::collections::BTreeMap;

use super::blocks::variance;
use super::percentiles::sorted;
use super::row::{Number, Row};

/// Decoding must have changed by this factor. Less can come from unlike batches at like concurrency.
const DECODING_MARGIN: f64 = 1.15;
/// TTFT needs a wider margin, since it includes waits for the prefills of other requests.
const TTFT_MARGIN: f64 = 1.3;
/// A smaller change of speed explains nothing.
const SLIGHT_MARGIN: f64 = 1.04;
/// The periods cannot be compared with less weight than this, which 20 like requests on each side have.
const MIN_WEIGHT: f64 = 10.0;
/// A ratio must lie this many standard errors above 1. It is high, since neighbouring requests are alike.
const SIGNIFICANT: f64 = 4.0;
/// A quartile varies this many times as much as a mean of the same values.
const QUARTILE_VARIANCE_FACTOR: f64 = 1.9;
/// If the TTFT at some concurrency is this many times that at a lower one, requests queued there.
const QUEUEING_FACTOR: f64 = 1.5;

/// How the server's speed in one period compares with that in a faster period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    /// Like requests took this many times as long, by this number.
    Slower(Number, f64),
    /// Like requests were slower, but by so little that a change in the workload could be the reason.
    SlightlySlower(Number, f64),
    /// It answered under half as many requests a second.
    Down,
    Same,
    /// Too few requests were alike.
    Unknown,
}

/// What may have given each request of the slow period more work.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExtraWork {
    None,
    /// Requests then wait longer for a slot.
    Outputs,
    /// Requests then also wait longer for the prefills of others, even if a slot is free.
    Prompts,
}

impl Service {
    pub(super) fn compare(fast: &[&Row], slow: &[&Row], extra_work: ExtraWork) -> Self {
        let periods = [fast, slow];
        let has_other_prompts = extra_work == ExtraWork::Prompts;
        // The prefills of other requests add to TPOT, but leave the median gap between tokens alone.
        let decoding = |time: fn(&Row) -> Option<f64>| {
            ratio(&cells(periods, has_other_prompts, Row::mean_concurrency, time))
        };
        let decoding = decoding(Row::median_itl)
            .or_else(|| decoding(|row| row.get(Number::Tpot)).filter(|_| !has_other_prompts));
        let mut ttft =
            cells(periods, true, |row| row.get(Number::Concurrency), Row::first_token_wait);
        if extra_work >= ExtraWork::Outputs {
            remove_queueing(&mut ttft, 0);
        }
        if has_other_prompts {
            ttft.retain(|_, cell| cell.weight > 0.0);
            remove_queueing(&mut ttft, 1);
        }
        let mut unqueued = ttft.clone();
        // The waits in one long queue are so alike that they can differ a little by chance.
        remove_queueing(&mut unqueued, 0);
        let (ttft, unqueued) = (ratio(&ttft), ratio(&unqueued));
        let slower = |number, ratio: Option<TimeRatio>, margin| {
            Some((number, ratio.filter(|ratio| ratio.reaches(margin))?.value()))
        };
        let clear = slower(Number::Tpot, decoding, DECODING_MARGIN).or(slower(
            Number::Ttft,
            ttft,
            TTFT_MARGIN,
        ));
        let slight = slower(Number::Tpot, decoding, SLIGHT_MARGIN).or(slower(
            Number::Ttft,
            unqueued,
            SLIGHT_MARGIN,
        ));
        match (clear, slight, ttft) {
            (Some((number, ratio)), ..) => Self::Slower(number, ratio),
            (_, Some((number, ratio)), _) => Self::SlightlySlower(number, ratio),
            (.., Some(ratio)) if ratio.value() < TTFT_MARGIN => Self::Same,
            _ => Self::Unknown,
        }
    }

    /// Whether the server's speed is known to be within the margins.
    pub fn is_about_the_same(self) -> bool {
        matches!(self, Self::Same | Self::SlightlySlower(..))
    }
}

/// The step of the prompt's length, and then that of the concurrency.
type Likeness = (i32, i32);

/// The requests that are alike, in the fast period and in the slow one.
#[derive(Clone)]
struct LikeRequests {
    /// The logarithm of the lower quartile, which is the time of a request that nothing else held up.
    times: [f64; 2],
    /// The variance of one value, divided by that of the difference between the periods.
    weight: f64,
    /// The variance of the logarithms within a period.
    variance: f64,
}

impl LikeRequests {
    /// `times` has the logarithms of each period. `None` if the fast period has none.
    fn of(times: [Vec<f64>; 2]) -> Option<Self> {
        let [fast, slow] = times.each_ref().map(|times| times.len() as f64);
        // One or two values have no quartile, so both periods give the lowest quantile that they have.
        let share = f64::max(0.25, 1.0 / (fast.min(slow).max(1.0) + 1.0));
        let [Some(time), other] = times.each_ref().map(|times| interpolated(times, share)) else {
            return None;
        };
        Some(Self {
            weight: fast * slow / (fast + slow),
            variance: (fast * variance(&times[0]) + slow * variance(&times[1])) / (fast + slow),
            times: [time, other.unwrap_or(time)],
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

fn cells(
    periods: [&[&Row]; 2],
    by_prompt: bool,
    concurrency: impl Fn(&Row) -> Option<f64>,
    time: impl Fn(&Row) -> Option<f64>,
) -> BTreeMap<Likeness, LikeRequests> {
    let step =
        |value: f64, per_doubling: f64| (per_doubling * value.max(1.0).log2()).round() as i32;
    let mut cells = BTreeMap::<Likeness, [Vec<f64>; 2]>::new();
    for (period, rows) in periods.into_iter().enumerate() {
        for row in rows {
            if let Some((concurrency, time)) =
                concurrency(row).zip(time(row).filter(|time| *time > 0.0))
            {
                let prompt = row
                    .uncached_tokens()
                    .or(row.request_bytes())
                    .filter(|_| by_prompt)
                    .unwrap_or_default();
                let likeness = (step(prompt, 2.0), step(concurrency.round(), 6.0));
                cells.entry(likeness).or_default()[period].push(time.ln());
            }
        }
    }
    cells
        .into_iter()
        .filter_map(|(likeness, times)| Some((likeness, LikeRequests::of(times)?)))
        .collect()
}

/// Leaves out each concurrency at which the requests of a period waited for others. That wait is longer
/// if each of those is more work, with the server unchanged.
fn remove_queueing(cells: &mut BTreeMap<Likeness, LikeRequests>, period: usize) {
    let mut fastest = BTreeMap::new();
    cells.retain(|(prompt, _), cell| {
        let fastest = fastest.entry(*prompt).or_insert(f64::INFINITY);
        *fastest = cell.times[period].min(*fastest);
        cell.times[period] <= *fastest + QUEUEING_FACTOR.ln()
    });
}

/// How many times as long like requests took in the slow period.
#[derive(Clone, Copy)]
struct TimeRatio {
    logarithm: f64,
    standard_error: f64,
}

impl TimeRatio {
    fn value(self) -> f64 {
        self.logarithm.exp()
    }

    fn reaches(self, margin: f64) -> bool {
        self.value() >= margin && self.logarithm >= SIGNIFICANT * self.standard_error
    }
}

/// `None` if too few requests are alike.
fn ratio(cells: &BTreeMap<Likeness, LikeRequests>) -> Option<TimeRatio> {
    let sum = |term: fn(&LikeRequests) -> f64| {
        cells.values().map(|cell| cell.weight * term(cell)).sum::<f64>()
    };
    let weight = sum(|_| 1.0);
    (weight >= MIN_WEIGHT).then(|| TimeRatio {
        logarithm: sum(|cell| cell.times[1] - cell.times[0]) / weight,
        standard_error: (QUARTILE_VARIANCE_FACTOR * sum(|cell| cell.variance)).sqrt() / weight,
    })
}
