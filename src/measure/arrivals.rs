//! When a stream's token events arrived, in constant memory, for drawing its timeline.

use std::time::Duration;

const MAX_SLOTS: usize = 128;
const FIRST_WIDTH_MICROS: u64 = 1000;

/// Counts of events in slots of equal width. When they run out, the width doubles.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArrivalHistogram {
    start: Duration,
    doublings: u32,
    counts: Vec<u16>,
}

impl ArrivalHistogram {
    pub(super) fn add(&mut self, at: Duration) {
        if self.counts.is_empty() {
            self.start = at;
        }
        let mut slot =
            (at.saturating_sub(self.start).as_micros() as u64 / self.width_micros()) as usize;
        while slot >= MAX_SLOTS {
            let merge = |pair: &[u16]| pair.iter().copied().fold(0, u16::saturating_add);
            self.counts = self.counts.chunks(2).map(merge).collect();
            self.doublings += 1;
            slot /= 2;
        }
        if slot >= self.counts.len() {
            self.counts.resize(slot + 1, 0);
        }
        self.counts[slot] = self.counts[slot].saturating_add(1);
    }

    fn width_micros(&self) -> u64 {
        FIRST_WIDTH_MICROS << self.doublings
    }

    /// When the first event arrived, which is the start of the first slot.
    pub fn start(&self) -> Duration {
        self.start
    }

    pub fn slot_width(&self) -> Duration {
        Duration::from_micros(self.width_micros())
    }

    /// The number of events in each slot, up to the last slot that has any.
    pub fn counts(&self) -> &[u16] {
        &self.counts
    }

    /// The start of each slot that holds events, and how many it holds.
    pub fn slots(&self) -> impl Iterator<Item = (Duration, u16)> {
        let start_of = |slot: u64| self.start + Duration::from_micros(slot * self.width_micros());
        (0..).map(start_of).zip(self.counts.iter().copied()).filter(|&(_, count)| count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_keeps_every_event_and_its_silences_in_few_slots() {
        let mut histogram = ArrivalHistogram::default();
        (500..30_000).chain(60_000..70_000).for_each(|at| histogram.add(Duration::from_millis(at)));
        let arrivals: Vec<_> =
            histogram.slots().map(|(at, count)| (at.as_millis(), count)).collect();
        assert!(histogram.counts.len() <= MAX_SLOTS && arrivals[0].0 == 500);
        assert_eq!(arrivals.iter().map(|&(_, count)| u32::from(count)).sum::<u32>(), 39_500);
        assert!(arrivals.iter().all(|(at, _)| !(30_000..58_000).contains(at)));
    }
}
