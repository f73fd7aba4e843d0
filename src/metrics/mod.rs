//! The Prometheus metrics.
//!
//! [`catalogue`] lists every series. Their values are in a [`store`], keyed by label set, and
//! [`limiter`] bounds the model names that become labels. Each request counts into the store
//! through a [`RequestMetrics`]. Scrapes and the live page read only a [`Snapshot`] of it.

mod catalogue;
mod exposition;
mod group;
mod limiter;
mod model;
mod registry;
mod request;
mod route;
mod snapshot;
mod store;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use catalogue::{Gauge, Histogram};
pub use exposition::render_text;
pub use group::{LabelSet, SeriesGroup};
pub use request::RequestMetrics;
pub use route::RouteMetrics;
pub use snapshot::Snapshot;

use crate::config::{Buckets, Class, Config};
use catalogue::Counter;
use registry::RouteRegistry;
use store::{SharedSeriesGroup, Store};

/// The `route` label of requests that were refused before any route took them.
pub const UNMATCHED_ROUTE: &str = "_unmatched";

pub struct Metrics {
    store: Arc<Store>,
    /// The series with no route.
    global: SharedSeriesGroup,
    registry: Mutex<RouteRegistry>,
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
        Self { store, global, registry: Mutex::default() }
    }

    /// Creates the series that a config calls for. The counts of earlier configs stay.
    pub fn configure(&self, config: &Config) -> ConfiguredRoutes {
        let mut registry = self.registry.lock();
        let mut configure = |name: &str, classes: &[&Class]| {
            registry.add(&self.store, name, classes, config.max_models)
        };
        let routes = config.routes.iter();
        let routes =
            routes.map(|route| configure(&route.name, &Vec::from_iter(route.all_classes())));
        let routes = routes.collect();
        let unmatched = configure(UNMATCHED_ROUTE, &[&Class::default()]);
        route::set_slo_gauges(&self.store, config);
        ConfiguredRoutes { routes, unmatched }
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

    pub fn set_last_reload_successful(&self, is_successful: bool) {
        self.global.lock().set(Gauge::LastReloadSuccessful, is_successful.into());
    }
}
