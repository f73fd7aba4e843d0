//! The gauges of open requests.

use super::catalogue::Gauge;
use super::group::SeriesGroup;
use super::label_values::TokenPhase;
use super::store::SharedSeriesGroup;
use crate::measure::Operation;

#[derive(Clone, Copy)]
pub struct InFlightState {
    pub operation: Operation,
    pub phase: TokenPhase,
    pub is_stalled: bool,
}

impl InFlightState {
    pub fn waiting(operation: Operation) -> Self {
        Self { operation, phase: TokenPhase::Waiting, is_stalled: false }
    }

    fn count(self, series: &mut SeriesGroup, change: f64) {
        series.add(Gauge::InFlight(self.operation, self.phase), change);
        if self.is_stalled {
            series.add(Gauge::Stalled(self.phase), change);
        }
    }
}

/// Counts one request in a model's `in_flight` and `stalled` gauges, until released or dropped.
pub struct InFlightGuard {
    pub series: SharedSeriesGroup,
    pub state: InFlightState,
    is_released: bool,
}

impl InFlightGuard {
    pub fn new(series: SharedSeriesGroup, state: InFlightState) -> Self {
        state.count(&mut series.lock(), 1.0);
        Self { series, state, is_released: false }
    }

    /// A request that has been released stays out of the gauges.
    pub fn move_to(&mut self, series: SharedSeriesGroup) {
        if self.is_released {
            self.series = series;
        } else {
            *self = Self::new(series, self.state);
        }
    }

    pub fn set_state(&mut self, state: InFlightState) {
        let mut series = self.series.lock();
        std::mem::replace(&mut self.state, state).count(&mut series, -1.0);
        state.count(&mut series, 1.0);
    }

    pub fn release(&mut self) {
        if !std::mem::replace(&mut self.is_released, true) {
            self.state.count(&mut self.series.lock(), -1.0);
        }
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.release();
    }
}
