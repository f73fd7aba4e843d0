//! Holds the current value of every series, by label set.
//!
//! The prometheus crate's vectors are not used for this. They hash label values with no separator
//! and never compare them, so `("a", "bc")` and `("ab", "c")` would share a series.
//!
//! Each label set has one lock. A request takes it at its start, its first token and its end, and
//! four times a second while it streams. Other tokens take no lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::group::SeriesGroup;
use super::label_set::LabelSet;
use crate::config::Buckets;

/// Its holder can write to a label set's series without looking the set up again.
pub type SharedSeriesGroup = Arc<Mutex<SeriesGroup>>;

pub struct Store {
    buckets: Arc<Buckets>,
    label_sets: Mutex<BTreeMap<LabelSet, SharedSeriesGroup>>,
}

impl Store {
    pub fn new(buckets: Buckets) -> Self {
        Self { buckets: Arc::new(buckets), label_sets: Mutex::default() }
    }

    pub fn buckets(&self) -> &Buckets {
        &self.buckets
    }

    pub fn get_or_create(&self, labels: LabelSet) -> SharedSeriesGroup {
        let create = || Arc::new(Mutex::new(SeriesGroup::new(self.buckets.clone())));
        self.label_sets.lock().entry(labels).or_insert_with(create).clone()
    }

    pub fn remove(&self, labels: &LabelSet) {
        self.label_sets.lock().remove(labels);
    }

    pub fn retain(&self, mut keep: impl FnMut(&LabelSet) -> bool) {
        self.label_sets.lock().retain(|labels, _| keep(labels));
    }

    pub fn handles(&self) -> Vec<(LabelSet, SharedSeriesGroup)> {
        let label_sets = self.label_sets.lock();
        label_sets.iter().map(|(labels, series)| (labels.clone(), series.clone())).collect()
    }

    /// It locks one label set at a time, so that no worker waits for the whole copy.
    pub fn copy_all(&self) -> impl Iterator<Item = (LabelSet, SeriesGroup)> {
        self.handles().into_iter().map(|(labels, series)| (labels, series.lock().clone()))
    }
}
