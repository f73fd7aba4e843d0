//! A model's figures over the last few minutes, from the differences between snapshots of its series.
//!
//! So the live page costs a request nothing, and agrees with what Prometheus would say.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use enum_map::EnumMap;
use prometheus::Histogram;
use prometheus::core::Metric;

use crate::measure::Delivery;

pub const WINDOW: Duration = Duration::from_mins(5);
pub const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(15);

/// A histogram's counts, each of the samples up to a bound.
#[derive(Clone, Default)]
pub struct Counts {
    buckets: Vec<(f64, u64)>,
    total: u64,
}

impl Counts {
    pub(super) fn of(histogram: &Histogram) -> Self {
        let metric = histogram.metric();
        let histogram = metric.get_histogram();
        let buckets = histogram.get_bucket().iter();
        let buckets = buckets.map(|bucket| (bucket.upper_bound(), bucket.cumulative_count()));
        Self { buckets: buckets.collect(), total: histogram.get_sample_count() }
    }

    fn subtract(&mut self, earlier: &Self) {
        self.total -= earlier.total;
        for ((_, count), (_, before)) in self.buckets.iter_mut().zip(&earlier.buckets) {
            *count -= before;
        }
    }

    /// Interpolates as `histogram_quantile` does.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = Some(share * self.total as f64).filter(|rank| *rank > 0.0)?;
        let (mut low, mut below) = (0.0, 0.0);
        for &(high, count) in &self.buckets {
            if count as f64 >= rank {
                return Some(low + (high - low) * (rank - below) / (count as f64 - below));
            }
            (low, below) = (high, count as f64);
        }
        Some(low)
    }
}

/// What a model's series have counted, since their start or over a window.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub ttft: Counts,
    pub itl: Counts,
    pub max_gap: Counts,
    pub tpot: Counts,
    pub streams: EnumMap<Delivery, u64>,
    pub requests: u64,
    pub output_tokens: u64,
}

impl Snapshot {
    fn subtract(&mut self, earlier: &Self) {
        self.ttft.subtract(&earlier.ttft);
        self.itl.subtract(&earlier.itl);
        self.max_gap.subtract(&earlier.max_gap);
        self.tpot.subtract(&earlier.tpot);
        self.streams.iter_mut().for_each(|(delivery, count)| *count -= earlier.streams[delivery]);
        self.requests -= earlier.requests;
        self.output_tokens -= earlier.output_tokens;
    }
}

/// The snapshots within the window, oldest first. There is always one.
pub struct History(VecDeque<(Instant, Snapshot)>);

impl History {
    pub fn new(now: Instant) -> Self {
        Self([(now, Snapshot::default())].into())
    }

    pub fn push(&mut self, now: Instant, snapshot: Snapshot) {
        self.0.retain(|(taken, _)| now.saturating_duration_since(*taken) < WINDOW);
        self.0.push_back((now, snapshot));
    }

    /// What has been counted since the oldest snapshot, and over how long.
    pub fn since_oldest(&self, now: Instant, mut current: Snapshot) -> (Snapshot, Duration) {
        let (taken, oldest) = &self.0[0];
        current.subtract(oldest);
        (current, now.saturating_duration_since(*taken))
    }
}

#[cfg(test)]
mod tests {
    use prometheus::HistogramOpts;

    use super::*;

    #[test]
    fn samples_leave_the_percentiles_once_they_are_older_than_the_window() {
        let ttft = Histogram::with_opts(HistogramOpts::new("t", "t").buckets(vec![1.0, 2.0, 9.0]))
            .unwrap();
        let snapshot = || Snapshot { ttft: Counts::of(&ttft), ..Snapshot::default() };
        let start = Instant::now();
        let mut history = History::new(start);
        let highest =
            |history: &History| history.since_oldest(start, snapshot()).0.ttft.quantile(1.0);

        ttft.observe(8.0);
        history.push(start + SNAPSHOT_INTERVAL, snapshot());
        assert_eq!(highest(&history), Some(9.0));
        history.push(start + WINDOW, snapshot());
        assert_eq!(highest(&history), None);
        ttft.observe(1.2);
        assert_eq!(history.since_oldest(start, snapshot()).0.ttft.quantile(0.5), Some(1.5));
    }
}
