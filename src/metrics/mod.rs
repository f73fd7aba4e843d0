//! The Prometheus metrics.
//!
//! [`catalogue`] lists every series. Their values are in a [`store`], keyed by label set, and
//! [`model_limiter`] and [`label_limiter`] bound the peers' text that becomes labels. Each request
//! counts into the store through a [`RequestMetrics`]. Scrapes and the live page read only a
//! [`Snapshot`] of it.

mod catalogue;
mod concurrency;
mod expiry;
mod exposition;
mod group;
mod in_flight;
mod label_limiter;
mod label_set;
mod label_values;
mod model;
mod model_limiter;
mod registry;
mod request;
mod route;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use strum::VariantArray;

pub use catalogue::{Counter, Gauge, Histogram};
pub use exposition::{render_open_metrics, render_text};
pub use group::SeriesGroup;
pub use label_set::{LabelSet, OTHER_VALUE};
pub use label_values::{CacheUse, CancelPhase, PromptLength, SpanDropReason};
pub use request::RequestMetrics;
pub use route::RouteMetrics;
pub use snapshot::Snapshot;

use crate::config::{Buckets, Class, Config, Label};
use label_limiter::LabelLimits;
use label_set::BUILT_IN_LABELS;
use registry::RouteRegistry;
use route::RouteSettings;
use store::{SharedSeriesGroup, Store};

/// The `route` label of requests that were refused before any route took them.
pub const UNMATCHED_ROUTE: &str = "_unmatched";

pub struct Metrics {
    store: Arc<Store>,
    /// The series with no route.
    global: SharedSeriesGroup,
    registry: Mutex<RouteRegistry>,
    has_exemplars: AtomicBool,
}

/// The metrics of each route of one config.
pub struct ConfiguredRoutes {
    /// In the config's order.
    pub routes: Vec<Arc<RouteMetrics>>,
    pub unmatched: Arc<RouteMetrics>,
}

impl Metrics {
    pub fn new(buckets: &Buckets) -> Self {
        let store = Arc::new(Store::new(buckets.clone()));
        let global = store.get_or_create(LabelSet::default());
        let mut series = global.lock();
        series.set(Gauge::BuildInfo, 1.0);
        series.set(Gauge::LastReloadSuccessful, 1.0);
        series.increment(Counter::RequestLogDropped, 0);
        series.increment(Counter::Paused, 0);
        series.histogram_mut(Histogram::SchedulerLag);
        drop(series);
        Self { store, global, registry: Mutex::default(), has_exemplars: AtomicBool::new(false) }
    }

    /// Creates the series that a config calls for. The counts of earlier configs stay.
    pub fn configure(&self, config: &Config) -> ConfiguredRoutes {
        let mut registry = self.registry.lock();
        let labels = Vec::from_iter(config.labels.iter().filter(|label| !label.log_only).cloned());
        let mut configure = |name: &str, classes: &[&Class], max_label_sets: Option<usize>| {
            let max_label_sets = max_label_sets.unwrap_or(config.max_label_sets);
            let settings = RouteSettings {
                max_models: config.max_models,
                label_limits: LabelLimits { labels: labels.clone(), max_label_sets },
                exemplars: config.exemplars,
            };
            registry.add(&self.store, name, classes, settings)
        };
        let routes = config.routes.iter().map(|route| {
            configure(&route.name, &Vec::from_iter(route.all_classes()), route.max_label_sets)
        });
        let routes = routes.collect();
        let unmatched = configure(UNMATCHED_ROUTE, &[&Class::default()], None);
        route::set_slo_gauges(&self.store, config);
        self.set_label_info(&labels);
        self.has_exemplars.store(config.exemplars, Relaxed);
        if config.otlp.is_some() {
            SpanDropReason::VARIANTS.iter().for_each(|&reason| self.count_dropped_spans(reason, 0));
        }
        ConfiguredRoutes { routes, unmatched }
    }

    /// Lists the labels of a model's series, so that a dashboard can offer them.
    fn set_label_info(&self, header_labels: &[Label]) {
        let names = header_labels.iter().map(|label| label.name.as_str()).chain(BUILT_IN_LABELS);
        let is_info =
            |labels: &LabelSet| labels.get("route").is_none() && labels.get("label").is_some();
        let current = Vec::from_iter(names.map(|name| LabelSet::default().with("label", name)));
        self.store.retain(|labels| !is_info(labels) || current.contains(labels));
        for labels in current {
            self.store.get_or_create(labels).lock().set(Gauge::LabelInfo, 1.0);
        }
    }

    pub fn has_exemplars(&self) -> bool {
        self.has_exemplars.load(Relaxed)
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::from_iter(self.store.copy_all())
    }

    /// Removes the series of unused models, and of removed routes and classes. Call it every few seconds.
    pub fn expire_labels(&self, now: Instant) {
        self.registry.lock().expire(&self.store, now);
    }

    pub fn observe_scheduler_lag(&self, lag: Duration) {
        self.global.lock().observe(Histogram::SchedulerLag, lag.as_secs_f64());
    }

    pub fn count_pause(&self, pause: Duration) {
        self.global.lock().increment(Counter::Paused, pause.as_micros() as u64);
    }

    pub fn set_workers(&self, workers: usize) {
        self.global.lock().set(Gauge::Workers, workers as f64);
    }

    pub fn count_dropped_log_lines(&self, lines: u64) {
        self.global.lock().increment(Counter::RequestLogDropped, lines);
    }

    pub fn count_dropped_spans(&self, reason: SpanDropReason, spans: usize) {
        self.global.lock().increment(Counter::SpansDropped(reason), spans as u64);
    }

    pub fn set_last_reload_successful(&self, is_successful: bool) {
        self.global.lock().set(Gauge::LastReloadSuccessful, is_successful.into());
    }
}
