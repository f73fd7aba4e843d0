//! The whole set of metrics, and its exposition.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::{IntCounter, TextEncoder};

use super::group::{About, Families, Group};
use super::route::{RouteSeries, RouteTelemetry};
use crate::config::{Config, Route};

/// The `route` label of requests that were refused before any route took them.
pub const UNMATCHED: &str = "_unmatched";

const BUILD_INFO: About = About("build_info", "Always 1, with the version as a label.");
const LOG_DROPPED: About =
    About("request_log_dropped_total", "Request log lines lost to a full queue or a failed write.");

pub struct Metrics {
    group: Group,
    pub(super) log_dropped: IntCounter,
    routes: Mutex<BTreeMap<String, Arc<RouteSeries>>>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let group = Group::default();
        group.gauge(BUILD_INFO, &[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        Self { log_dropped: group.counter(LOG_DROPPED, &[]), routes: Mutex::default(), group }
    }

    /// The telemetry for each of the config's routes, in order, and for requests that match none.
    pub fn configure(&self, config: &Config) -> (Vec<Arc<RouteTelemetry>>, Arc<RouteTelemetry>) {
        let mut known = self.routes.lock();
        let mut telemetry = |route: Option<&Route>| {
            let name = route.map_or(UNMATCHED, |route| &route.name);
            let series =
                known.entry(name.to_owned()).or_insert_with(|| Arc::new(RouteSeries::new(name)));
            Arc::new(RouteTelemetry::new(series.clone(), config.max_models))
        };
        (config.routes.iter().map(|route| telemetry(Some(route))).collect(), telemetry(None))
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
        let routes: Vec<_> = self.routes.lock().values().cloned().collect();
        for route in routes {
            route.collect(&mut families);
        }
        TextEncoder::new().encode_to_string(&families.into_sorted())
    }
}
