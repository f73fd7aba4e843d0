//! Keeps the metrics up to date with one request, from its head to its end.

use std::sync::Arc;

use prometheus::local::LocalHistogram;

use super::model::{ModelSeries, Phase};
use super::route::RouteTelemetry;
use super::{Record, Telemetry, Trip};
use crate::measure::{Asked, Observation, Summary};

/// A request's place in the gauges, given up on drop.
struct Presence {
    series: Arc<ModelSeries>,
    phase: Phase,
}

impl Presence {
    fn new(series: Arc<ModelSeries>, phase: Phase) -> Self {
        series.in_flight[phase].inc();
        Self { series, phase }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.series.in_flight[self.phase].dec();
    }
}

pub struct Tracker {
    route: Arc<RouteTelemetry>,
    asked: Asked,
    presence: Presence,
    /// The model is counted as `other` until an upstream accepts it.
    awaits_label: bool,
    /// Spares each token the atomic updates of a histogram that all threads share.
    gaps: Option<LocalHistogram>,
    pub trip: Trip,
}

impl Tracker {
    pub fn new(route: Arc<RouteTelemetry>, trip: Trip) -> Self {
        let presence = Presence::new(route.unknown.clone(), Phase::Waiting);
        Self { route, asked: Asked::default(), presence, awaits_label: false, gaps: None, trip }
    }

    pub fn asked(&self) -> &Asked {
        &self.asked
    }

    /// Takes in what is known of the request so far.
    pub fn learn(&mut self, asked: Asked) {
        if asked.model != self.asked.model
            && let Some(model) = &asked.model
        {
            let labelled = self.route.series.models.find("default", model);
            self.awaits_label = labelled.is_none();
            self.move_to(labelled.unwrap_or_else(|| self.route.other.clone()));
        }
        self.asked = asked;
    }

    /// The upstream has answered with a 2xx, so the model is a real one.
    pub fn accepted(&mut self) {
        if std::mem::take(&mut self.awaits_label)
            && let Some(model) = &self.asked.model
        {
            self.move_to(self.admit(model));
        }
    }

    fn admit(&self, model: &str) -> Arc<ModelSeries> {
        let labels = &self.route.series.models;
        let labelled = labels
            .find("default", model)
            .or_else(|| labels.admit("default", model, self.route.max_models));
        labelled.unwrap_or_else(|| self.route.other.clone())
    }

    fn move_to(&mut self, series: Arc<ModelSeries>) {
        self.gaps = None;
        self.presence = Presence::new(series, self.presence.phase);
    }

    pub fn observe(&mut self, observation: Observation) {
        let series = &self.presence.series;
        match observation {
            Observation::Gap(gap) => {
                self.gaps.get_or_insert_with(|| series.itl.local()).observe(gap.as_secs_f64())
            }
            Observation::FirstToken(ttft) => {
                series.ttft.observe(ttft.as_secs_f64());
                self.presence = Presence::new(series.clone(), Phase::Streaming);
            }
            Observation::FirstAnswer(wait) => series.time_to_answer.observe(wait.as_secs_f64()),
            Observation::Text(_) => {}
            Observation::Model(model) => self.move_to(self.admit(&model)),
        }
    }

    /// To be called a few times a second, while the request lasts.
    pub fn tick(&mut self) {
        if let Some(gaps) = &self.gaps {
            gaps.flush();
        }
    }

    pub fn finish(self, summary: Summary, telemetry: &Telemetry) {
        let Self { route, asked, presence, gaps, trip, .. } = self;
        let series = presence.series.clone();
        drop((presence, gaps));
        series.count(trip.status, &summary);
        route.series.count(&summary);
        if let Some(connect) = trip.connect {
            route.series.connect.observe(connect.as_secs_f64());
        }
        telemetry.publish(Record { route, asked, trip, summary });
    }
}
