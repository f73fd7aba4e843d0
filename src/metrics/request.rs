//! Keeps the metrics up to date with one request, from its head to its record.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::catalogue::{Counter, Gauge, Histogram, TokenPhase};
use super::model;
use super::route::RouteMetrics;
use super::series::Series;
use super::store::SeriesHandle;
use crate::record::{BucketCounts, RequestRecord};
use crate::request::{SloResult, Update};

pub struct RequestMetrics {
    route: Arc<RouteMetrics>,
    /// An index into the route's classes.
    class: usize,
    model: InFlightGuard,
    /// ITL samples since the last flush. Collecting them here spares each token a lock.
    gaps: Option<BucketCounts>,
}

impl RequestMetrics {
    /// Counts the request as in flight, with an unknown model.
    pub fn new(route: Arc<RouteMetrics>) -> Self {
        let series = route.classes[0].unknown_model.clone();
        let model = InFlightGuard::new(series, TokenPhase::Waiting, false);
        Self { route, class: 0, model, gaps: None }
    }

    #[inline]
    pub fn apply(&mut self, update: &Update) {
        match *update {
            Update::Gap(gap) => {
                let create = || BucketCounts::new(self.route.itl_bounds.clone());
                self.gaps.get_or_insert_with(create).observe(gap.as_secs_f64());
            }
            Update::Model { class, model, is_accepted } => {
                self.set_model(class, model, is_accepted)
            }
            Update::FirstToken(ttft) => {
                self.model.set_state(TokenPhase::Streaming, false);
                self.model_series().observe(Histogram::Ttft, ttft.as_secs_f64());
            }
            Update::FirstAnswer(time) => {
                self.model_series().observe(Histogram::TimeToAnswer, time.as_secs_f64());
            }
            Update::Stalled(is_stalled) => self.model.set_state(self.model.phase, is_stalled),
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
            Update::OutputText(_) => {}
        }
    }

    fn set_model(&mut self, class: &str, model: &str, is_accepted: bool) {
        self.flush();
        self.class = self.route.classes.iter().position(|it| it.name == class).unwrap_or(0);
        let own = self.route.model(class, model, is_accepted);
        self.model
            .move_to(own.unwrap_or_else(|| self.route.classes[self.class].other_model.clone()));
        if is_accepted {
            model::create_histograms(&mut self.model.series.lock());
        }
    }

    fn model_series(&self) -> MutexGuard<'_, Series> {
        let mut series = self.model.series.lock();
        model::create_histograms(&mut series);
        series
    }

    fn class_series(&self) -> MutexGuard<'_, Series> {
        self.route.classes[self.class].series.lock()
    }

    /// Makes the ITL samples so far visible to scrapes.
    pub fn flush(&mut self) {
        if let Some(gaps) = self.gaps.as_mut().filter(|gaps| gaps.count() > 0) {
            self.model.series.lock().histogram_mut(Histogram::Itl).append(gaps);
        }
    }

    /// Takes the request out of the gauges. Its record may follow later.
    pub fn end(&mut self) {
        self.flush();
        self.model.release();
    }

    pub fn count_record(self, record: &RequestRecord) {
        model::count_record(&mut self.model_series(), record);
        self.route.count_record(record);
    }
}

/// Counts one request in a model's `in_flight` and `stalled` gauges, until released or dropped.
struct InFlightGuard {
    series: SeriesHandle,
    phase: TokenPhase,
    is_stalled: bool,
    is_released: bool,
}

impl InFlightGuard {
    fn new(series: SeriesHandle, phase: TokenPhase, is_stalled: bool) -> Self {
        count(&mut series.lock(), phase, is_stalled, 1.0);
        Self { series, phase, is_stalled, is_released: false }
    }

    fn move_to(&mut self, series: SeriesHandle) {
        if !Arc::ptr_eq(&series, &self.series) {
            *self = Self::new(series, self.phase, self.is_stalled);
        }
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

fn count(series: &mut Series, phase: TokenPhase, is_stalled: bool, change: f64) {
    series.add(Gauge::InFlight(phase), change);
    if is_stalled {
        series.add(Gauge::Stalled(phase), change);
    }
}
