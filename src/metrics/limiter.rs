//! Bounds the model names that are label values on one route. They are client input.
//!
//! A name gets its own label only once an upstream has accepted it, so that mistyped names get
//! none, and only while the route has fewer than `max_models`. It loses the label after a day
//! unused. A name that the config lists is pinned: it always has a label, and does not count
//! towards that.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::group::LabelSet;
use super::model;
use super::store::{SharedSeriesGroup, Store};
use crate::measure::MAX_NAME_BYTES;

/// Long enough that a model which is used once a day keeps its series.
const EXPIRY: Duration = Duration::from_hours(24);

#[derive(Default)]
struct Entry {
    is_pinned: bool,
    /// The name of each class that the model has been in, with its series there.
    classes: Vec<(String, SharedSeriesGroup)>,
    /// A request has looked it up since the last call of `expire`.
    was_used: AtomicBool,
    unused_since: Option<Instant>,
}

pub struct ModelLimiter {
    route: String,
    store: Arc<Store>,
    models: RwLock<HashMap<String, Entry>>,
}

impl ModelLimiter {
    pub fn new(route: &str, store: Arc<Store>) -> Self {
        Self { route: route.to_owned(), store, models: RwLock::default() }
    }

    /// The series of a model that already has its label.
    pub fn get(&self, class: &str, model: &str) -> Option<SharedSeriesGroup> {
        self.models.read().get(model)?.get(class)
    }

    /// The series of a model that an upstream has accepted, if it has a label or there is room.
    pub fn assign_label(
        &self,
        class: &str,
        model: &str,
        max_models: usize,
    ) -> Option<SharedSeriesGroup> {
        let fits = |models: &HashMap<String, Entry>| {
            let taken = || models.values().filter(|entry| !entry.is_pinned).count();
            model.len() <= MAX_NAME_BYTES && (models.contains_key(model) || taken() < max_models)
        };
        // Once the route is full, every request for a further name comes here. Those must not
        // contend for the write lock.
        if !fits(&self.models.read()) {
            return None;
        }
        let mut models = self.models.write();
        fits(&models)
            .then(|| self.insert(models.entry(model.to_owned()).or_default(), class, model))
    }

    pub fn pin(&self, class: &str, model: &str) -> SharedSeriesGroup {
        let mut models = self.models.write();
        let entry = models.entry(model.to_owned()).or_default();
        entry.is_pinned = true;
        self.insert(entry, class, model)
    }

    pub fn unpin_all(&self) {
        self.models.write().values_mut().for_each(|entry| entry.is_pinned = false);
    }

    fn insert(&self, entry: &mut Entry, class: &str, model: &str) -> SharedSeriesGroup {
        entry.get(class).unwrap_or_else(|| {
            let series = self.store.get_or_create(LabelSet::for_model(&self.route, class, model));
            model::create_counters_and_gauges(&mut series.lock());
            entry.classes.push((class.to_owned(), series.clone()));
            series
        })
    }

    /// The model's series in a class that is gone have been removed.
    pub fn forget(&self, class: &str, model: &str) {
        let mut models = self.models.write();
        if let Some(entry) = models.get_mut(model) {
            entry.classes.retain(|(name, _)| name != class);
            if entry.classes.is_empty() {
                models.remove(model);
            }
        }
    }

    /// Removes the models that have been unused for [`EXPIRY`], and their series.
    pub fn expire(&self, now: Instant) {
        let mut models = self.models.write();
        for (model, entry) in models.extract_if(|_, entry| entry.unused_for(now) >= EXPIRY) {
            for (class, _) in &entry.classes {
                self.store.remove(&LabelSet::for_model(&self.route, class, &model));
            }
        }
    }
}

impl Entry {
    fn get(&self, class: &str) -> Option<SharedSeriesGroup> {
        // Checking first spares the workers a write to a cache line that they all read.
        if !self.was_used.load(Relaxed) {
            self.was_used.store(true, Relaxed);
        }
        self.classes.iter().find_map(|(name, series)| (name == class).then(|| series.clone()))
    }

    fn unused_for(&mut self, now: Instant) -> Duration {
        let is_in_use = std::mem::take(self.was_used.get_mut())
            || self.is_pinned
            || self.classes.iter().any(|(_, series)| series.lock().in_flight() > 0);
        if is_in_use {
            self.unused_since = None;
        }
        now.saturating_duration_since(*self.unused_since.get_or_insert(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Buckets;
    use crate::measure::Operation;
    use crate::metrics::catalogue::{Gauge, TokenPhase};

    #[test]
    fn a_name_unused_for_a_day_frees_its_place_unless_it_is_pinned_or_streaming() {
        let store = Arc::new(Store::new(Buckets::default()));
        let limiter = ModelLimiter::new("r", store.clone());
        let assign = |model| limiter.assign_label("default", model, 3);
        limiter.pin("default", "listed");
        assign("streaming")
            .unwrap()
            .lock()
            .add(Gauge::InFlight(Operation::Generate, TokenPhase::Streaming), 1.0);
        let idle = assign("idle");
        assert!(idle.is_some() && assign("daily").is_some() && assign("new").is_none());

        let start = Instant::now();
        limiter.expire(start);
        limiter.expire(start + EXPIRY - Duration::from_secs(1));
        assert!(assign("new").is_none() && limiter.get("default", "daily").is_some());
        limiter.expire(start + EXPIRY);
        assert!(assign("new").is_some() && limiter.get("default", "idle").is_none());
        let in_store = store.handles();
        let models = in_store.iter().filter_map(|(labels, _)| labels.get("model"));
        assert_eq!(Vec::from_iter(models), ["daily", "listed", "new", "streaming"]);
    }
}
