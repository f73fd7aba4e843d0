//! Keeps the metrics up to date with one request, from its head to its record.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::catalogue::{Counter, Gauge, Histogram, TokenPhase};
use super::group::SeriesGroup;
use super::model;
use super::route::RouteMetrics;
use super::store::SharedSeriesGroup;
use crate::record::{BucketCounts, RequestRecord};
use crate::request::{SloResult, Update};

pub struct RequestMetrics {
    route: Arc<RouteMetrics>,
    /// An index into the route's classes.
    class: usize,
    has_model_label: bool,
    in_flight: InFlightGuard,
    /// ITL samples since the last flush. Collecting them here spares each token a lock.
    gaps: Option<BucketCounts>,
}

impl RequestMetrics {
    /// Counts the request as in flight, with an unknown model.
    pub fn new(route: Arc<RouteMetrics>) -> Self {
        let series = route.classes[0].unknown_model.clone();
        let in_flight = InFlightGuard::new(series, TokenPhase::Waiting, false);
        Self { route, class: 0, has_model_label: false, in_flight, gaps: None }
    }

    #[inline]
    pub fn apply(&mut self, update: &Update) {
        match *update {
            Update::Gap(gap) => {
                let create = || BucketCounts::new(self.route.itl_bounds.clone());
                self.gaps.get_or_insert_with(create).observe(gap.as_secs_f64());
            }
            Update::Model { class, model } => {
                self.class = class;
                self.set_model(self.route.find_model(class, model));
            }
            Update::ModelAccepted(model) if !self.has_model_label => {
                self.set_model(self.route.assign_model_label(self.class, model));
            }
            Update::FirstToken(ttft) => {
                self.in_flight.set_state(TokenPhase::Streaming, false);
                self.model_series().observe(Histogram::Ttft, ttft.as_secs_f64());
            }
            Update::FirstAnswer(time) => {
                self.model_series().observe(Histogram::TimeToAnswer, time.as_secs_f64());
            }
            Update::Stalled(is_stalled) => {
                self.in_flight.set_state(self.in_flight.phase, is_stalled)
            }
            Update::Slo(slo, result) => {
                self.class_series().increment(Counter::SloRequests(Some(slo), result), 1);
            }
            Update::Goodput { result, output_tokens } => {
                let mut series = self.class_series();
                series.increment(Counter::SloRequests(None, result), 1);
                if result == SloResult::Met {
                    series.increment(Counter::GoodOutputTokens, output_tokens);
                }
            }
            Update::ModelAccepted(_) | Update::OutputText(_) => {}
        }
    }

    /// `own` is `None` for a model that has no label.
    fn set_model(&mut self, own: Option<SharedSeriesGroup>) {
        self.flush();
        self.has_model_label = own.is_some();
        let series = own.unwrap_or_else(|| self.route.classes[self.class].other_model.clone());
        model::create_histograms(&mut series.lock());
        self.in_flight =
            InFlightGuard::new(series, self.in_flight.phase, self.in_flight.is_stalled);
    }

    fn model_series(&self) -> MutexGuard<'_, SeriesGroup> {
        let mut series = self.in_flight.series.lock();
        model::create_histograms(&mut series);
        series
    }

    fn class_series(&self) -> MutexGuard<'_, SeriesGroup> {
        self.route.classes[self.class].series.lock()
    }

    /// Makes the ITL samples so far visible to scrapes.
    pub fn flush(&mut self) {
        if let Some(gaps) = self.gaps.as_mut().filter(|gaps| gaps.count() > 0) {
            self.in_flight.series.lock().histogram_mut(Histogram::Itl).append(gaps);
        }
    }

    /// Takes the request out of the gauges. Its record may follow later.
    pub fn end(&mut self) {
        self.flush();
        self.in_flight.release();
    }

    pub fn count_record(self, record: &RequestRecord) {
        model::count_record(&mut self.model_series(), record);
        self.route.count_record(record);
    }
}

/// Counts one request in a model's `in_flight` and `stalled` gauges, until released or dropped.
struct InFlightGuard {
    series: SharedSeriesGroup,
    phase: TokenPhase,
    is_stalled: bool,
    is_released: bool,
}

impl InFlightGuard {
    fn new(series: SharedSeriesGroup, phase: TokenPhase, is_stalled: bool) -> Self {
        count(&mut series.lock(), phase, is_stalled, 1.0);
        Self { series, phase, is_stalled, is_released: false }
    }

    fn set_state(&mut self, phase: TokenPhase, is_stalled: bool) {
        let mut series = self.series.lock();
        count(&mut series, self.phase, self.is_stalled, -1.0);
        count(&mut series, phase, is_stalled, 1.0);
        (self.phase, self.is_stalled) = (phase, is_stalled);
    }

    fn release(&mut self) {
        if !std::mem::replace(&mut self.is_released, true) {
            count(&mut self.series.lock(), self.phase, self.is_stalled, -1.0);
        }
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.release();
    }
}

fn count(series: &mut SeriesGroup, phase: TokenPhase, is_stalled: bool, change: f64) {
    series.add(Gauge::InFlight(phase), change);
    if is_stalled {
        series.add(Gauge::Stalled(phase), change);
    }
}
