//! The series of one route, and the settings that say how its requests are counted.

use std::sync::Arc;

use enum_map::EnumMap;
use prometheus::{Histogram, IntCounter};

use super::buckets;
use super::diagnostics::Throttle;
use super::group::{About, Families, Group};
use super::labels::{ModelLabels, OTHER, UNKNOWN};
use super::model::ModelSeries;
use crate::measure::{Cause, Delivery, Summary, Unmeasured};

const CONNECT: About =
    About("connect_seconds", "Time to open an upstream connection: DNS, TCP and TLS.");
const BUFFERING: About =
    About("buffering_total", "Streams judged buffered or bursty, by likely cause.");
const UNMEASURED: About =
    About("unmeasured_total", "Responses that were not measured in full, by reason.");

pub struct RouteSeries {
    pub name: String,
    pub models: ModelLabels,
    pub connect: Histogram,
    group: Group,
    buffering: EnumMap<Cause, IntCounter>,
    unmeasured: EnumMap<Unmeasured, IntCounter>,
    buffering_warnings: EnumMap<Cause, Throttle>,
    failure_warnings: Throttle,
}

impl RouteSeries {
    pub fn new(name: &str) -> Self {
        let group = Group::new(&[("route", name)]);
        Self {
            name: name.to_owned(),
            models: ModelLabels::new(name),
            connect: group.histogram(CONNECT, &[], buckets::CONNECT),
            buffering: group.counters(BUFFERING, "cause"),
            unmeasured: group.counters(UNMEASURED, "reason"),
            buffering_warnings: EnumMap::default(),
            failure_warnings: Throttle::default(),
            group,
        }
    }

    /// Counts a request that has ended.
    pub fn count(&self, summary: &Summary) {
        if let Some(reason) = summary.unmeasured {
            self.unmeasured[reason].inc();
        }
        if let (Some(delivery), Some(cause)) = (summary.delivery, summary.cause) {
            self.buffering[cause].inc();
            if self.buffering_warnings[cause].allows() {
                let what = if delivery == Delivery::Buffered { "all at once" } else { "in bursts" };
                let name: &str = cause.into();
                tracing::warn!(
                    route = self.name,
                    cause = name,
                    "Tokens came {what}. {}",
                    cause.cure()
                );
            }
        }
    }

    pub fn collect(&self, families: &mut Families) {
        self.group.collect(families);
        for model in self.models.all() {
            model.group.collect(families);
        }
    }
}

/// A route under one config.
pub struct RouteTelemetry {
    pub(super) series: Arc<RouteSeries>,
    pub(super) max_models: usize,
    pub(super) unknown: Arc<ModelSeries>,
    pub(super) other: Arc<ModelSeries>,
}

impl RouteTelemetry {
    pub(super) fn new(series: Arc<RouteSeries>, max_models: usize) -> Self {
        let [unknown, other] = [UNKNOWN, OTHER].map(|model| series.models.pin("default", model));
        Self { series, max_models, unknown, other }
    }

    /// Reports a failure of the upstream, unless one was reported lately.
    pub fn warn(&self, failure: &dyn std::fmt::Display) {
        if self.series.failure_warnings.allows() {
            tracing::warn!(route = self.series.name, "{failure}");
        }
    }
}
