//! The gauge of how much of each model's rate limits is left.
//!
//! The ratio jumps with every response, so the latest one alone would hide most dips from a scrape.
//! The gauge is therefore the lowest of about a minute. A request only notes its ratios in its own
//! label set, and [`Headroom::update`] collects them, so that requests need no clock and no further
//! lock. The gauge has a series for each route and model that has a label, and for no other name.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::catalogue::Gauge;
use super::family::Series;
use super::label_set::LabelSet;
use super::store::Store;
use crate::measure::LimitKind;

const WINDOW: Duration = Duration::from_mins(1);
/// Updates this close together share a slot, so that frequent scrapes cannot lengthen a window.
const SLOT_WIDTH: Duration = Duration::from_secs(10);
/// A ratio that no response has stated for this long says nothing about the present.
const EXPIRY: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Headroom(BTreeMap<(Arc<LabelSet>, LimitKind), Window>);

/// The slots of the last minute, oldest first. If there are none, it keeps the latest before that.
#[derive(Default)]
struct Window(VecDeque<Slot>);

struct Slot {
    start: Instant,
    last_update: Instant,
    lowest: f64,
}

impl Headroom {
    /// Takes the ratios that responses have stated since the last call.
    pub fn update(&mut self, store: &Store, now: Instant) {
        for (labels, series) in store.handles() {
            let stated = std::mem::take(&mut series.lock().rate_limits);
            for (kind, ratio) in stated.by_kind {
                if let (Some(ratio), Some(route), Some(model)) =
                    (ratio, labels.get("route"), labels.get("model"))
                {
                    let labels = LabelSet::for_route(route).with_model(model);
                    self.0.entry((labels.into(), kind)).or_default().add(ratio, now);
                }
            }
        }
        self.0.retain(|_, window| window.advance(now));
    }

    pub fn series(&self, start: SystemTime) -> Vec<Series> {
        let series = self.0.iter().map(|((labels, kind), window)| {
            Series::gauge(labels, Gauge::RateLimitRemaining(*kind), window.lowest(), start)
        });
        series.collect()
    }
}

impl Window {
    fn add(&mut self, ratio: f64, now: Instant) {
        match self.0.back_mut() {
            Some(slot) if now < slot.start + SLOT_WIDTH => {
                (slot.last_update, slot.lowest) = (now, slot.lowest.min(ratio));
            }
            _ => self.0.push_back(Slot { start: now, last_update: now, lowest: ratio }),
        }
    }

    /// Drops the slots that are too old. Returns false if the whole window has expired.
    fn advance(&mut self, now: Instant) -> bool {
        while self.0.len() > 1 && now >= self.0[0].last_update + WINDOW {
            self.0.pop_front();
        }
        self.0.back().is_some_and(|latest| now < latest.last_update + EXPIRY)
    }

    fn lowest(&self) -> f64 {
        self.0.iter().map(|slot| slot.lowest).fold(1.0, f64::min)
    }
}
