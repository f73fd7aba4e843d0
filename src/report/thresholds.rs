//! Finds the lowest threshold that some requests would have met, for one SLO.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::request::Evidence;

/// Thresholds are whole milliseconds with two significant digits, as a person would set them. So
/// it keeps under a thousand counts, however many requests there are.
#[derive(Default)]
pub struct ThresholdFinder {
    /// Requests by the lowest threshold that they do not exceed.
    by_threshold: BTreeMap<u64, Counts>,
    /// Requests that have a result at a threshold of zero.
    total: u64,
}

#[derive(Default)]
struct Counts {
    met: u64,
    /// They ended with no value, so a threshold that they did not reach gives them no result.
    ungraded: u64,
}

/// In milliseconds. `None` if so many requests failed that no threshold would do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Thresholds {
    pub met_99_ms: Option<u64>,
    pub met_95_ms: Option<u64>,
}

impl ThresholdFinder {
    pub fn add(&mut self, evidence: Evidence) {
        self.total += 1;
        match evidence {
            Evidence::Value(sample) => self.counts_at(sample.value).met += 1,
            Evidence::AtLeast(sample) => self.counts_at(sample.value).ungraded += 1,
            Evidence::Failed { .. } => {}
        }
    }

    fn counts_at(&mut self, value: Duration) -> &mut Counts {
        let millis = (value.as_micros() as u64).div_ceil(1000).max(1);
        let step = 10_u64.pow(millis.ilog10().saturating_sub(1));
        self.by_threshold.entry(millis.next_multiple_of(step)).or_default()
    }

    /// `None` if no request has a value.
    pub fn thresholds(&self) -> Option<Thresholds> {
        let has_values = self.by_threshold.values().any(|counts| counts.met > 0);
        has_values.then(|| Thresholds { met_99_ms: self.lowest(99), met_95_ms: self.lowest(95) })
    }

    fn lowest(&self, percent: u64) -> Option<u64> {
        let (mut met, mut graded) = (0, self.total);
        self.by_threshold.iter().find_map(|(&threshold, counts)| {
            met += counts.met;
            graded -= counts.ungraded;
            (100 * met >= percent * graded).then_some(threshold)
        })
    }
}
