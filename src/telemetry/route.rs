//! The series of one route, which outlive any one config.

use std::sync::Arc;

use enum_map::EnumMap;
use prometheus::{Histogram, IntCounter};

use super::diagnostics::Throttle;
use super::group::{About, Families, Group};
use super::labels::ModelLabels;
use super::slo::SloSeries;
use crate::config::Buckets;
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
    pub slos: SloSeries,
    pub connect: Histogram,
    group: Group,
    buffering: EnumMap<Cause, IntCounter>,
    unmeasured: EnumMap<Unmeasured, IntCounter>,
    buffering_warnings: EnumMap<Cause, Throttle>,
    pub failure_warnings: Throttle,
}

impl RouteSeries {
    pub fn new(name: &str, buckets: &Arc<Buckets>) -> Self {
        let group = Group::new(&[("route", name)]);
        Self {
            name: name.to_owned(),
            models: ModelLabels::new(name, buckets.clone()),
            slos: SloSeries::new(name),
            connect: group.histogram(CONNECT, &[], &buckets.connect_seconds),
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
        self.slos.collect(families);
        for model in self.models.all() {
            model.group.collect(families);
        }
    }
}
