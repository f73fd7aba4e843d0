//! Bounds the values of header labels on one route, and their combinations. They are peer input.
//!
//! A value is its own while it is listed, or the label has fewer than `max_values`; any further one
//! is `other`. A label set that would be beyond `max_label_sets` has `other` for all header labels.
//! A set is removed after a day unused, and a value frees its place with its last set.
//!
//! A request's set changes as its model and its response's headers become known, and until then it
//! is only in gauges. Such provisional sets would use up the limit with combinations that never
//! count anything. So they have a limit of their own, and are removed as soon as they are idle.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use enum_map::{Enum, EnumMap};
use parking_lot::RwLock;

use super::expiry::Expiry;
use super::label_set::{LabelSet, OTHER_VALUE};
use super::model;
use super::store::{SharedSeriesGroup, Store};
use crate::config::{Label, UNKNOWN_VALUE};

/// The holders of a set that no request uses: the store, and this limiter.
const IDLE_HOLDERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enum)]
pub enum SetKind {
    /// Only `in_flight` and `stalled` are written to it.
    Provisional,
    Counted,
    /// Every header label is `other`. There is one for each model and class, whatever the limit.
    Overflow,
}

pub struct LabelLimits {
    /// Those that are not `log_only`.
    pub labels: Vec<Label>,
    pub max_label_sets: usize,
}

impl LabelLimits {
    fn max_sets(&self, kind: SetKind) -> usize {
        // A request passes through two provisional sets: before its model, and before its response.
        self.max_label_sets.saturating_mul(if kind == SetKind::Provisional { 2 } else { 1 })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|label| label.name.as_str())
    }
}

/// The label set that a request would have, if there were no limits.
pub struct WantedSet<'a> {
    /// The `route` and the `class`.
    pub class: &'a LabelSet,
    pub model: &'a str,
    /// One for each of the [`LabelLimits::labels`]. They are not all `unknown`, since that set
    /// belongs to the model limiter.
    pub values: &'a [String],
    pub kind: SetKind,
}

pub struct LabelLimiter {
    store: Arc<Store>,
    state: RwLock<State>,
}

struct State {
    sets: HashMap<LabelSet, Entry>,
    set_counts: EnumMap<SetKind, usize>,
    /// For each label, how many sets have each value, other than `unknown` and `other`.
    values: Vec<HashMap<String, usize>>,
}

struct Entry {
    series: SharedSeriesGroup,
    kind: SetKind,
    expiry: Expiry,
}

impl LabelLimiter {
    pub fn new(store: Arc<Store>, labels: usize) -> Self {
        let values = vec![HashMap::new(); labels];
        let state = State { sets: HashMap::new(), set_counts: EnumMap::default(), values };
        Self { store, state: RwLock::new(state) }
    }

    pub fn series(&self, wanted: &WantedSet, limits: &LabelLimits) -> SharedSeriesGroup {
        // Only a new set takes the write lock, so a flood of further values contends for nothing.
        let state = self.state.read();
        let (labels, kind) = state.limit(wanted, limits);
        if let Some(entry) = state.sets.get(&labels).filter(|entry| entry.kind >= kind) {
            entry.expiry.mark_used();
            return entry.series.clone();
        }
        drop(state);

        let mut state = self.state.write();
        let (labels, kind) = state.limit(wanted, limits);
        let kind = state.remove(&labels).map_or(kind, |earlier| earlier.max(kind));
        let series = self.store.get_or_create(labels.clone());
        if kind != SetKind::Provisional {
            model::create_counters_and_gauges(&mut series.lock());
        }
        state.insert(labels, Entry { series: series.clone(), kind, expiry: Expiry::default() });
        series
    }

    /// The series with these labels have been removed, because no config has them any more.
    pub fn forget(&self, labels: &LabelSet) {
        self.state.write().remove(labels);
    }

    /// Removes the provisional sets that are idle and the others that have expired, with their series.
    pub fn expire(&self, now: Instant) {
        let mut state = self.state.write();
        let expired = state
            .sets
            .iter_mut()
            .filter_map(|(labels, entry)| entry.has_expired(now).then(|| labels.clone()));
        for labels in Vec::from_iter(expired) {
            state.remove(&labels);
            self.store.remove(&labels);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.state.read().sets.is_empty()
    }
}

impl State {
    /// The set that the limits allow for the one that is wanted.
    fn limit(&self, wanted: &WantedSet, limits: &LabelLimits) -> (LabelSet, SetKind) {
        let with_values = |values: &[&str]| {
            let labels = limits.names().zip(values.iter().copied());
            wanted.class.clone().with_header_labels(labels).with_model(wanted.model)
        };
        let labels = limits.labels.iter().zip(&self.values).zip(wanted.values);
        let mut values = Vec::from_iter(labels.map(|((label, taken), value)| {
            if has_room(label, taken, value) { value } else { OTHER_VALUE }
        }));
        if values.iter().any(|value| *value != OTHER_VALUE) {
            let labels = with_values(&values);
            let exists = self.sets.get(&labels).is_some_and(|entry| entry.kind >= wanted.kind);
            if exists || self.set_counts[wanted.kind] < limits.max_sets(wanted.kind) {
                return (labels, wanted.kind);
            }
        }
        values.fill(OTHER_VALUE);
        (with_values(&values), SetKind::Overflow)
    }

    fn insert(&mut self, labels: LabelSet, entry: Entry) {
        for (taken, (_, value)) in self.values.iter_mut().zip(labels.header_labels()) {
            if !is_placeholder(value) {
                *taken.entry(value.to_owned()).or_default() += 1;
            }
        }
        self.set_counts[entry.kind] += 1;
        self.sets.insert(labels, entry);
    }

    fn remove(&mut self, labels: &LabelSet) -> Option<SetKind> {
        let Entry { kind, .. } = self.sets.remove(labels)?;
        for (taken, (_, value)) in self.values.iter_mut().zip(labels.header_labels()) {
            match taken.get_mut(value) {
                Some(sets @ 2..) => *sets -= 1,
                _ => _ = taken.remove(value),
            }
        }
        self.set_counts[kind] -= 1;
        Some(kind)
    }
}

impl Entry {
    fn has_expired(&mut self, now: Instant) -> bool {
        if Arc::strong_count(&self.series) > IDLE_HOLDERS {
            self.expiry.mark_used();
            return false;
        }
        self.kind == SetKind::Provisional || self.expiry.has_passed(now)
    }
}

fn is_placeholder(value: &str) -> bool {
    [UNKNOWN_VALUE, OTHER_VALUE].contains(&value)
}

/// Whether a value can be its own. `taken` holds the values that the label has.
fn has_room(label: &Label, taken: &HashMap<String, usize>, value: &String) -> bool {
    let listed = || label.values.iter().filter(|listed| taken.contains_key(*listed)).count();
    is_placeholder(value)
        || taken.contains_key(value)
        || label.values.contains(value)
        || taken.len() - listed() < label.max_values
}
