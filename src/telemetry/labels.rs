//! Decides which model names, which are client input, get a label of their own on a route.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::model::ModelSeries;
use crate::config::Buckets;
use crate::measure::MAX_NAME;

pub const UNKNOWN: &str = "unknown";
pub const OTHER: &str = "other";

/// How long a name keeps its label while unused.
const EXPIRY: Duration = Duration::from_hours(24);

#[derive(Default)]
struct Label {
    /// The config names it, so it takes none of the room for clients' names.
    pinned: bool,
    /// One for each class that the name has been in.
    series: Vec<Arc<ModelSeries>>,
    /// When it was last seen to be in use, and how many of its requests had ended by then.
    last_use: Option<(Instant, u64)>,
}

pub struct ModelLabels {
    route: String,
    buckets: Arc<Buckets>,
    labels: RwLock<HashMap<String, Label>>,
}

impl ModelLabels {
    pub fn new(route: &str, buckets: Arc<Buckets>) -> Self {
        Self { route: route.to_owned(), buckets, labels: RwLock::default() }
    }

    /// The series of a name that already has its label.
    pub fn find(&self, class: &str, model: &str) -> Option<Arc<ModelSeries>> {
        self.labels.read().get(model)?.in_class(class)
    }

    /// The series of a name that an upstream has accepted, if it has a label or there is room.
    pub fn admit(&self, class: &str, model: &str, max_models: usize) -> Option<Arc<ModelSeries>> {
        let fits = |labels: &HashMap<String, Label>| {
            let taken = || labels.values().filter(|label| !label.pinned).count();
            model.len() <= MAX_NAME && (labels.contains_key(model) || taken() < max_models)
        };
        // Once the table is full, each request for a further name comes here: no write lock for it.
        if !fits(&self.labels.read()) {
            return None;
        }
        let mut labels = self.labels.write();
        fits(&labels).then(|| labels.entry(model.to_owned()).or_default().enter(self, class, model))
    }

    /// The series of a name that has its label from the start.
    pub fn pin(&self, class: &str, model: &str) -> Arc<ModelSeries> {
        let mut labels = self.labels.write();
        let label = labels.entry(model.to_owned()).or_default();
        label.pinned = true;
        label.enter(self, class, model)
    }

    pub fn unpin_all(&self) {
        self.labels.write().values_mut().for_each(|label| label.pinned = false);
    }

    /// Drops the labels that have gone unused. Use is noticed here, so it costs a request nothing.
    pub fn expire(&self, now: Instant) {
        self.labels.write().retain(|_, label| label.pinned || label.idle_for(now) < EXPIRY);
    }

    pub fn all(&self) -> Vec<Arc<ModelSeries>> {
        self.labels.read().values().flat_map(|label| &label.series).cloned().collect()
    }
}

impl Label {
    fn idle_for(&mut self, now: Instant) -> Duration {
        let ended = self.series.iter().map(|series| series.ended_requests()).sum();
        let is_held = self.series.iter().any(|series| Arc::strong_count(series) > 1);
        let unchanged = self.last_use.filter(|&(_, before)| before == ended && !is_held);
        let (since, _) = *self.last_use.insert(unchanged.unwrap_or((now, ended)));
        now.saturating_duration_since(since)
    }

    fn in_class(&self, class: &str) -> Option<Arc<ModelSeries>> {
        self.series.iter().find(|series| series.class == class).cloned()
    }

    fn enter(&mut self, owner: &ModelLabels, class: &str, model: &str) -> Arc<ModelSeries> {
        self.in_class(class).unwrap_or_else(|| {
            let series = Arc::new(ModelSeries::new(&owner.route, class, model, &owner.buckets));
            self.series.push(series.clone());
            series
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_unused_for_a_day_frees_its_place_unless_it_is_pinned_or_streaming() {
        let labels = ModelLabels::new("r", Arc::default());
        let admit = |model| labels.admit("default", model, 2);
        labels.pin("default", "listed");
        let streaming = admit("busy");
        assert!(streaming.is_some() && admit("idle").is_some() && admit("new").is_none());

        let start = Instant::now();
        labels.expire(start);
        labels.expire(start + EXPIRY - Duration::from_secs(1));
        assert!(admit("new").is_none());
        labels.expire(start + EXPIRY);
        assert!(admit("new").is_some());
        let has_label = |model| labels.find("default", model).is_some();
        assert_eq!(["listed", "busy", "idle"].map(has_label), [true, true, false]);
    }
}
