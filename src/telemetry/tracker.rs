//! Keeps the metrics up to date with one request, from its head to its end.

use std::sync::Arc;
use std::time::Duration;

use prometheus::local::LocalHistogram;

use super::counting::Tally;
use super::model::{ModelSeries, Phase};
use super::scope::{ClassTelemetry, RouteTelemetry};
use super::scorecard::{Ending, Scorecard};
use super::{Record, Telemetry, Trip};
use crate::config::Slo;
use crate::measure::{Asked, Budget, Observation, Settings, Summary, TokenSource};

/// A request's place in the gauges, given up on drop.
struct Presence {
    series: Arc<ModelSeries>,
    phase: Phase,
    is_stalled: bool,
}

impl Presence {
    fn new(series: Arc<ModelSeries>, phase: Phase) -> Self {
        series.in_flight[phase].inc();
        Self { series, phase, is_stalled: false }
    }

    fn set_stalled(&mut self, is_stalled: bool) {
        if std::mem::replace(&mut self.is_stalled, is_stalled) != is_stalled {
            self.series.stalled[self.phase].add(if is_stalled { 1 } else { -1 });
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.set_stalled(false);
        self.series.in_flight[self.phase].dec();
    }
}

/// How long a stream has kept its client waiting, less any time that the client itself took.
#[derive(Clone, Copy)]
pub struct Wait {
    pub since_start: Duration,
    pub since_last_token: Duration,
}

pub struct Tracker {
    telemetry: Arc<Telemetry>,
    route: Arc<RouteTelemetry>,
    class: Arc<ClassTelemetry>,
    asked: Asked,
    presence: Presence,
    /// The model is counted as `other` until an upstream accepts it.
    awaits_label: bool,
    is_accepted: bool,
    /// Spares each token the atomic updates of a histogram that all threads share.
    gaps: Option<LocalHistogram>,
    scorecard: Scorecard,
    tally: Option<Tally>,
    pub trip: Trip,
}

impl Tracker {
    pub fn new(telemetry: Arc<Telemetry>, route: Arc<RouteTelemetry>, trip: Trip) -> Self {
        Self {
            telemetry,
            class: route.default_class.clone(),
            asked: Asked::default(),
            presence: Presence::new(route.default_class.unknown.clone(), Phase::Waiting),
            awaits_label: false,
            is_accepted: false,
            gaps: None,
            scorecard: Scorecard::default(),
            tally: route.tokenizer.clone().map(Tally::new),
            trip,
            route,
        }
    }

    pub fn asked(&self) -> &Asked {
        &self.asked
    }

    /// How this request's response is to be measured.
    pub fn settings(&self, budget: Budget) -> Settings {
        let flag_buffering = self.class.config.flag_buffering;
        Settings { flag_buffering, keep_text: self.tally.is_some(), budget }
    }

    /// Takes in what is known of the request so far.
    pub fn learn(&mut self, asked: Asked) {
        if asked.model != self.asked.model
            && let Some(model) = &asked.model
        {
            self.class = self.route.class_of(model).clone();
            let labelled = self.route.series.models.find(&self.class.config.name, model);
            self.awaits_label = labelled.is_none();
            self.move_to(labelled.unwrap_or_else(|| self.class.other.clone()));
        }
        self.asked = asked;
        if self.is_accepted {
            self.accepted();
        }
    }

    /// The upstream has answered with a 2xx, so the model is a real one.
    pub fn accepted(&mut self) {
        self.is_accepted = true;
        if std::mem::take(&mut self.awaits_label)
            && let Some(model) = &self.asked.model
        {
            self.move_to(self.route.admit(&self.class, model));
        }
    }

    fn move_to(&mut self, series: Arc<ModelSeries>) {
        self.gaps = None;
        let was_stalled = self.presence.is_stalled;
        self.presence = Presence::new(series, self.presence.phase);
        self.presence.set_stalled(was_stalled);
    }

    pub fn observe(&mut self, observation: Observation) {
        let series = &self.presence.series;
        match observation {
            Observation::Gap(gap) => {
                self.gaps.get_or_insert_with(|| series.itl.local()).observe(gap.as_secs_f64());
                self.presence.set_stalled(false);
            }
            Observation::FirstToken(ttft) => {
                series.ttft.observe(ttft.as_secs_f64());
                self.presence = Presence::new(series.clone(), Phase::Streaming);
                self.grade(Slo::Ttft, ttft);
            }
            Observation::FirstAnswer(wait) => {
                series.time_to_answer.observe(wait.as_secs_f64());
                self.grade(Slo::TimeToAnswer, wait);
            }
            Observation::Model(model) => self.move_to(self.route.admit(&self.class, &model)),
            Observation::Text(batch) => {
                if let Some(tally) = &self.tally {
                    self.telemetry.counting.count(tally, batch);
                }
            }
        }
    }

    fn grade(&mut self, slo: Slo, value: Duration) {
        let ClassTelemetry { config, slos, .. } = &*self.class;
        self.scorecard.measured(&config.slos, slo, value, &|slo, grade| slos.count(slo, grade));
    }

    /// To be called a few times a second. `wait` is `None` while no token event is owed.
    pub fn tick(&mut self, wait: Option<Wait>) {
        if let Some(gaps) = &self.gaps {
            gaps.flush();
        }
        let ClassTelemetry { config, slos, .. } = &*self.class;
        self.presence
            .set_stalled(wait.is_some_and(|wait| wait.since_last_token >= config.stall_after));
        if let Some(Wait { since_start, .. }) = wait {
            self.scorecard.waiting(&config.slos, since_start, &|slo, grade| slos.count(slo, grade));
        }
    }

    pub fn finish(self, mut summary: Summary) {
        let Self { telemetry, route, class, asked, presence, gaps, scorecard, tally, trip, .. } =
            self;
        let series = presence.series.clone();
        drop((presence, gaps));
        let uncounted = tally.zip(summary.uncounted_text.take());
        let mut record = Record { route, class, asked, trip, summary, slo_missed: Vec::new() };
        let Some((tally, text)) = uncounted else {
            return account(record, &series, scorecard, &telemetry);
        };
        telemetry.counting.count(&tally, text);
        telemetry.clone().counting.then(move |is_complete| {
            // Audio and images are output with no text.
            if let Some(total @ 1..) = tally.total().filter(|_| is_complete) {
                record.summary.usage.output = Some(total);
                record.summary.token_source = Some(TokenSource::Tokenizer);
            }
            account(record, &series, scorecard, &telemetry);
        });
    }
}

/// Counts and logs a request of which all is known.
fn account(
    mut record: Record,
    series: &ModelSeries,
    mut scorecard: Scorecard,
    telemetry: &Telemetry,
) {
    let Record { route, class, trip, summary, .. } = &record;
    let ending = Ending { status: trip.status, may_stream: record.may_stream(), summary };
    let count = |slo, grade| class.slos.count(slo, grade);
    if !record.is_tunnel()
        && let Some(grade) = scorecard.close(&class.config.slos, ending, &count)
    {
        class.slos.count_all(grade, summary.usage.output.unwrap_or(0));
    }
    series.count(&record);
    route.series.count(summary);
    if let Some(connect) = trip.connect {
        route.series.connect.observe(connect.as_secs_f64());
    }
    record.slo_missed = scorecard.missed();
    telemetry.publish(record);
}
