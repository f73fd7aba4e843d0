//! A label set, and the values of the series that have it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::catalogue::{Counter, Gauge, Histogram};
use crate::config::Buckets;
use crate::measure::Sample;
use crate::record::BucketCounts;

/// The labels that say whose series these are: none, a route's, a class's or a model's.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelSet(Vec<(&'static str, String)>);

impl LabelSet {
    pub fn for_route(route: &str) -> Self {
        Self::default().with("route", route)
    }

    pub fn for_class(route: &str, class: &str) -> Self {
        Self::for_route(route).with("class", class)
    }

    pub fn for_model(route: &str, class: &str, model: &str) -> Self {
        Self::for_class(route, class).with("model", model)
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.0.push((name, value.to_owned()));
        self
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|(label, value)| (label == name).then_some(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }
}

/// The series of one label set. Each is created when it is first written to.
#[derive(Clone)]
pub struct SeriesGroup {
    pub(super) counters: BTreeMap<Counter, u64>,
    pub(super) gauges: BTreeMap<Gauge, f64>,
    pub(super) histograms: BTreeMap<Histogram, BucketCounts>,
    buckets: Arc<Buckets>,
    pub created: Instant,
}

impl SeriesGroup {
    pub(super) fn new(buckets: Arc<Buckets>) -> Self {
        Self {
            counters: BTreeMap::new(),
            gauges: BTreeMap::new(),
            histograms: BTreeMap::new(),
            buckets,
            created: Instant::now(),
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

    pub(super) fn histogram_mut(&mut self, histogram: Histogram) -> &mut BucketCounts {
        let create = || BucketCounts::new(histogram.bounds(&self.buckets).clone());
        self.histograms.entry(histogram).or_insert_with(create)
    }

    pub fn gauge(&self, gauge: Gauge) -> Option<f64> {
        self.gauges.get(&gauge).copied()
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

    pub fn retain_histograms(&mut self, keep: &[Histogram]) {
        self.histograms.retain(|histogram, _| keep.contains(histogram));
    }

    /// Removes what an earlier copy had already counted. Gauges stay as they are.
    pub fn subtract(&mut self, earlier: &Self) {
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
