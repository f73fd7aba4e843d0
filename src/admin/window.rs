//! What was counted in the last few minutes, from the difference between two snapshots.
//!
//! So the live page costs a request nothing, and agrees with what Prometheus would say.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::metrics::{Histogram, LabelSet, SeriesGroup, Snapshot};

pub const WINDOW: Duration = Duration::from_mins(5);
/// The window's start moves in steps of this length.
pub const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(15);

/// The histograms that the page shows. Keeping the others would double the history's memory.
const HISTOGRAMS: [Histogram; 5] =
    [Histogram::Ttft, Histogram::Itl, Histogram::MaxGap, Histogram::Tpot, Histogram::AbandonedWait];

/// The snapshots within the window, oldest first. There is always one.
pub struct History(VecDeque<(Instant, Snapshot)>);

/// What one label set has counted within the window.
pub struct Windowed {
    pub series: SeriesGroup,
    /// Shorter than the window if the label set is newer than that.
    pub period: Duration,
}

impl History {
    pub fn new(now: Instant, snapshot: Snapshot) -> Self {
        let mut history = Self(VecDeque::new());
        history.push(now, snapshot);
        history
    }

    pub fn push(&mut self, now: Instant, mut snapshot: Snapshot) {
        snapshot.retain_counts(&HISTOGRAMS);
        self.0.retain(|(taken, _)| now.saturating_duration_since(*taken) < WINDOW);
        // If a label set that has expired comes back, it counts from zero again.
        for (_, earlier) in &mut self.0 {
            earlier.retain_label_sets(|labels| snapshot.get(labels).is_some());
        }
        self.0.push_back((now, snapshot));
    }

    /// `current` is the label set's series at time `now`. The window begins at the latest snapshot
    /// that is `length` old, or else at the oldest. It never spans a change of an SLO's threshold.
    pub fn window(
        &self,
        labels: &LabelSet,
        current: &SeriesGroup,
        now: Instant,
        length: Duration,
    ) -> Windowed {
        let is_comparable = |(_, snapshot): &&(Instant, Snapshot)| {
            snapshot
                .get(labels)
                .is_none_or(|earlier| earlier.slo_thresholds().eq(current.slo_thresholds()))
        };
        let comparable = || self.0.iter().rev().take_while(is_comparable);
        let start = comparable().find(|(taken, _)| *taken + length <= now).or(comparable().last());
        let (taken, earlier) =
            start.map_or((now, Some(current)), |(taken, snapshot)| (*taken, snapshot.get(labels)));
        let mut series = current.clone();
        series.retain_counts(&HISTOGRAMS);
        if let Some(earlier) = earlier {
            series.subtract(earlier);
        }
        let period = now.saturating_duration_since(current.created.max(taken));
        Windowed { series, period }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::measure::{Operation, Sample};
    use crate::metrics::{Metrics, RequestMetrics};
    use crate::request::Update;

    #[test]
    fn samples_leave_the_percentiles_once_they_are_older_than_the_window() {
        let yaml =
            b"{buckets: {ttft_seconds: [1, 2, 9]}, routes: [{name: r, upstream: 'http://a'}]}";
        let config = Config::parse(yaml, "".as_ref()).unwrap();
        let metrics = Metrics::new(&config.buckets);
        let route = metrics.configure(&config).routes.remove(0);
        let observe = |seconds| {
            let ttft = Sample { value: Duration::from_secs_f64(seconds), ..Sample::default() };
            RequestMetrics::new(route.clone(), Operation::Generate)
                .apply(&Update::FirstToken(ttft));
        };
        let start = Instant::now();
        let window = |history: &History, now| {
            let labels = LabelSet::for_class("r", "default").with_model("unknown");
            history.window(&labels, metrics.snapshot().get(&labels).unwrap(), start + now, WINDOW)
        };
        let mut history = History::new(start, metrics.snapshot());

        observe(8.0);
        history.push(start + SNAPSHOT_INTERVAL, metrics.snapshot());
        assert_eq!(
            window(&history, SNAPSHOT_INTERVAL).series.statistics().ttft.quantile(1.0),
            Some(9.0)
        );
        history.push(start + WINDOW, metrics.snapshot());
        assert_eq!(window(&history, WINDOW).series.statistics().ttft.quantile(1.0), None);
        observe(1.2);
        let Windowed { series, period } = window(&history, WINDOW);
        assert_eq!(
            (series.statistics().ttft.median(), period),
            (Some(1.5), WINDOW - SNAPSHOT_INTERVAL)
        );
    }
}
