//! Decides which model names, which are client input, get a label of their own on a route.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::model::ModelSeries;
use crate::measure::MAX_NAME;

pub const UNKNOWN: &str = "unknown";
pub const OTHER: &str = "other";

#[derive(Default)]
struct Label {
    /// The config names it, so it takes none of the room for clients' names.
    pinned: bool,
    /// One for each class that the name has been in.
    series: Vec<Arc<ModelSeries>>,
}

pub struct ModelLabels {
    route: String,
    labels: RwLock<HashMap<String, Label>>,
}

impl ModelLabels {
    pub fn new(route: &str) -> Self {
        Self { route: route.to_owned(), labels: RwLock::default() }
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
        fits(&labels)
            .then(|| labels.entry(model.to_owned()).or_default().enter(&self.route, class, model))
    }

    /// The series of a name that has its label from the start.
    pub fn pin(&self, class: &str, model: &str) -> Arc<ModelSeries> {
        let mut labels = self.labels.write();
        let label = labels.entry(model.to_owned()).or_default();
        label.pinned = true;
        label.enter(&self.route, class, model)
    }

    pub fn all(&self) -> Vec<Arc<ModelSeries>> {
        self.labels.read().values().flat_map(|label| &label.series).cloned().collect()
    }
}

impl Label {
    fn in_class(&self, class: &str) -> Option<Arc<ModelSeries>> {
        self.series.iter().find(|series| series.class == class).cloned()
    }

    fn enter(&mut self, route: &str, class: &str, model: &str) -> Arc<ModelSeries> {
        self.in_class(class).unwrap_or_else(|| {
            let series = Arc::new(ModelSeries::new(route, class, model));
            self.series.push(series.clone());
            series
        })
    }
}
