//! The values of the series that have one label set.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use super::catalogue::{Counter, Gauge, Histogram};
use crate::config::Buckets;
use crate::measure::Sample;
use crate::record::{BucketCounts, TraceId};

/// One sample of a histogram, and the trace that it came from.
#[derive(Clone, Copy)]
pub struct Exemplar {
    pub trace_id: TraceId,
    pub value: f64,
    pub time: SystemTime,
}

/// The series of one label set. Each is created when it is first written to.
#[derive(Clone)]
pub struct SeriesGroup {
    pub(super) counters: BTreeMap<Counter, u64>,
    pub(super) gauges: BTreeMap<Gauge, f64>,
    pub(super) histograms: BTreeMap<Histogram, BucketCounts>,
    /// The latest in each bucket, by the bucket's position.
    exemplars: BTreeMap<(Histogram, usize), Exemplar>,
    buckets: Arc<Buckets>,
    pub created: Instant,
    /// Streams that stalled, and have ended without failing. Only the live page reads this count.
    pub past_stalls: u64,
}

impl SeriesGroup {
    pub(super) fn new(buckets: Arc<Buckets>) -> Self {
        Self {
            counters: BTreeMap::new(),
            gauges: BTreeMap::new(),
            histograms: BTreeMap::new(),
            exemplars: BTreeMap::new(),
            buckets,
            created: Instant::now(),
            past_stalls: 0,
        }
    }

    pub(super) fn increment(&mut self, counter: Counter, by: u64) {
        let value = self.counters.entry(counter).or_default();
        *value = value.saturating_add(by);
    }

    /// Makes these counters exist. `increase()` misses the first value of a series, so one that an
    /// alert reads must be scraped at 0 before anything is counted in it.
    pub(super) fn create_counters(&mut self, counters: impl IntoIterator<Item = Counter>) {
        counters.into_iter().for_each(|counter| self.increment(counter, 0));
    }

    pub(super) fn set(&mut self, gauge: Gauge, value: f64) {
        self.gauges.insert(gauge, value);
    }

    pub(super) fn add(&mut self, gauge: Gauge, change: f64) {
        *self.gauges.entry(gauge).or_default() += change;
    }

    pub(super) fn observe(&mut self, histogram: Histogram, sample: f64) {
        self.histogram_mut(histogram).observe(sample);
    }

    /// Returns false if the proxy's lag has distorted the sample, which is then left out.
    pub(super) fn observe_if_reliable(&mut self, histogram: Histogram, sample: Sample) -> bool {
        if sample.is_reliable() {
            self.observe(histogram, sample.value.as_secs_f64());
        }
        sample.is_reliable()
    }

    /// For a sample that has been observed.
    pub(super) fn set_exemplar(&mut self, histogram: Histogram, exemplar: Exemplar) {
        let bucket = self.histogram_mut(histogram).bucket_of(exemplar.value);
        self.exemplars.insert((histogram, bucket), exemplar);
    }

    /// Each with its bucket's position.
    pub(super) fn exemplars(
        &self,
        histogram: Histogram,
    ) -> impl Iterator<Item = (usize, Exemplar)> {
        let own = self.exemplars.range((histogram, 0)..(histogram, usize::MAX));
        own.map(|(&(_, bucket), &exemplar)| (bucket, exemplar))
    }

    pub(super) fn histogram_mut(&mut self, histogram: Histogram) -> &mut BucketCounts {
        let create = || BucketCounts::new(histogram.bounds(&self.buckets).clone());
        self.histograms.entry(histogram).or_insert_with(create)
    }

    pub fn counters(&self) -> impl Iterator<Item = (Counter, u64)> {
        self.counters.iter().map(|(counter, count)| (*counter, *count))
    }

    pub fn histogram(&self, histogram: Histogram) -> Option<&BucketCounts> {
        self.histograms.get(&histogram)
    }

    pub fn gauge(&self, gauge: Gauge) -> Option<f64> {
        self.gauges.get(&gauge).copied()
    }

    pub fn slo_thresholds(&self) -> impl Iterator<Item = (&Gauge, &f64)> {
        self.gauges.iter().filter(|(gauge, _)| matches!(gauge, Gauge::SloThreshold(_)))
    }

    /// Whether any counter or histogram is above 0.
    pub(super) fn has_counts(&self) -> bool {
        self.counters.values().any(|&count| count > 0)
            || self.histograms.values().any(|counts| counts.count() > 0)
    }

    /// The open inference requests.
    pub fn in_flight(&self) -> u64 {
        self.sum_gauges(|gauge| matches!(gauge, Gauge::InFlight(it, _) if it.is_inference()))
    }

    pub fn stalled(&self) -> u64 {
        self.sum_gauges(|gauge| matches!(gauge, Gauge::Stalled(_)))
    }

    fn sum_gauges(&self, is_included: fn(&Gauge) -> bool) -> u64 {
        let included = self.gauges.iter().filter(|(gauge, _)| is_included(gauge));
        included.map(|(_, value)| *value as u64).sum()
    }

    /// Keeps only these histograms, and the counters that are above 0.
    pub fn retain_counts(&mut self, keep: &[Histogram]) {
        self.exemplars.clear();
        self.counters.retain(|_, count| *count > 0);
        self.histograms.retain(|histogram, _| keep.contains(histogram));
    }

    /// Removes what an earlier copy had already counted. Gauges stay as they are.
    pub fn subtract(&mut self, earlier: &Self) {
        self.past_stalls = self.past_stalls.saturating_sub(earlier.past_stalls);
        for (counter, value) in &mut self.counters {
            *value = value.saturating_sub(earlier.counters.get(counter).copied().unwrap_or(0));
        }
        for (histogram, counts) in &mut self.histograms {
            if let Some(before) = earlier.histograms.get(histogram) {
                counts.subtract(before);
            }
        }
    }
}
