//! The whole set of metrics, and its exposition.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter, IntGauge, TextEncoder};

use super::group::{About, Families, Group};
use super::route::RouteSeries;
use super::scope::RouteTelemetry;
use crate::config::{Buckets, Config, Route};

/// The `route` label of requests that were refused before any route took them.
pub const UNMATCHED: &str = "_unmatched";

const BUILD_INFO: About = About("build_info", "Always 1, with the version as a label.");
const LOG_DROPPED: About =
    About("request_log_dropped_total", "Request log lines lost to a full queue or a failed write.");
const LAST_RELOAD: About = About(
    "config_last_reload_successful",
    "0 if the last reload failed, and an older config is running.",
);
const SCHEDULER_LAG: About = About(
    "scheduler_lag_seconds",
    "How late the forwarding threads run: the error bar of every time.",
);

pub struct Metrics {
    buckets: Arc<Buckets>,
    pub last_reload_successful: IntGauge,
    pub scheduler_lag: Histogram,
    group: Group,
    pub(super) log_dropped: IntCounter,
    routes: Mutex<BTreeMap<String, Arc<RouteSeries>>>,
}

impl Metrics {
    pub(super) fn new(buckets: &Buckets) -> Self {
        let group = Group::default();
        group.gauge(BUILD_INFO, &[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        let last_reload_successful = group.gauge(LAST_RELOAD, &[]);
        last_reload_successful.set(1);
        Self {
            last_reload_successful,
            buckets: Arc::new(buckets.clone()),
            scheduler_lag: group.histogram(SCHEDULER_LAG, &[], &buckets.scheduler_lag_seconds),
            log_dropped: group.counter(LOG_DROPPED, &[]),
            routes: Mutex::default(),
            group,
        }
    }

    /// The telemetry for each of the config's routes, in order, and for requests that match none.
    pub fn configure(&self, config: &Config) -> (Vec<Arc<RouteTelemetry>>, Arc<RouteTelemetry>) {
        let mut known = self.routes.lock();
        // A route that is gone keeps its counts, but has no SLO to be alerted on.
        for (name, series) in known.iter() {
            if config.routes.iter().all(|route| route.name != *name) {
                series.slos.set_targets(std::iter::empty());
            }
        }
        let mut telemetry = |route: Option<&Route>| {
            let name = route.map_or(UNMATCHED, |route| &route.name);
            let series = known
                .entry(name.to_owned())
                .or_insert_with(|| Arc::new(RouteSeries::new(name, &self.buckets)));
            Arc::new(RouteTelemetry::new(series.clone(), route, config.max_models))
        };
        (config.routes.iter().map(|route| telemetry(Some(route))).collect(), telemetry(None))
    }

    pub fn routes(&self) -> Vec<Arc<RouteSeries>> {
        self.routes.lock().values().cloned().collect()
    }

    /// Frees unused labels, and moves the live page's window on.
    pub fn keep_house(&self, now: Instant) {
        for route in self.routes() {
            route.models.expire(now);
            route.models.all().iter().for_each(|series| series.take_snapshot(now));
        }
    }

    /// Every series, in Prometheus's text format.
    pub fn render(&self) -> prometheus::Result<String> {
        let mut families = Families::default();
        self.group.collect(&mut families);
        #[cfg(target_os = "linux")]
        {
            use prometheus::core::Collector;
            families.extend(prometheus::process_collector::ProcessCollector::for_self().collect());
        }
        for route in self.routes() {
            route.collect(&mut families);
        }
        TextEncoder::new().encode_to_string(&families.into_sorted())
    }
}
