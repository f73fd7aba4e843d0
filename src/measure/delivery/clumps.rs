//! Counts the token events that came in clumps: closer together than any model writes.

use std::time::Duration;

use crate::measure::Arrival;

/// Events no further apart than this are one run.
pub const MAX_STEP: Duration = Duration::from_millis(2);
/// A run is a clump if its events are this close on average.
pub const CLUMP_SPACING: Duration = Duration::from_micros(250);
/// A silence that a reader notices.
pub const PAUSE: Duration = Duration::from_millis(100);
const MIN_CLUMP: u64 = 3;
/// More than speculative decoding or a network hiccup delivers at once.
const LARGE_CLUMP: u64 = 32;

/// Whether `events` that took `span` were `spacing` or less apart on average.
pub fn spaced_within(span: Duration, events: u64, spacing: Duration) -> bool {
    span.as_nanos() <= spacing.as_nanos() * u128::from(events.saturating_sub(1))
}

#[derive(Default)]
struct Run {
    start: Arrival,
    end: Duration,
    events: u64,
    prose: u64,
    after_pause: bool,
    held_up: bool,
}

/// "Prose" is answer and reasoning. Providers hold tool arguments back on purpose.
#[derive(Default)]
pub struct Clumps {
    run: Run,
    /// Prose events that are evidence either way.
    pub prose: u64,
    /// Those of them in a clump that followed a pause.
    pub prose_after_pauses: u64,
    /// Events of any kind in a large clump.
    pub in_large: u64,
    /// Events of any kind that came in no clump, before the first large one.
    pub paced_opening: u64,
}

impl Clumps {
    pub fn token(&mut self, arrival: Arrival, is_prose: bool, held_up: bool) {
        let gap = arrival.at.saturating_sub(self.run.end);
        if self.run.events == 0 || gap > MAX_STEP {
            self.close_run();
            self.run = Run { start: arrival, after_pause: gap >= PAUSE, held_up, ..Run::default() };
        }
        self.run.end = arrival.at;
        self.run.events += 1;
        self.run.prose += u64::from(is_prose);
    }

    pub fn close_run(&mut self) {
        let run = std::mem::take(&mut self.run);
        let span = run.end.saturating_sub(run.start.at);
        let is_clump =
            |span| run.events >= MIN_CLUMP && spaced_within(span, run.events, CLUMP_SPACING);
        if !is_clump(span) {
            self.paced_opening += if self.in_large == 0 { run.events } else { 0 };
            self.prose += run.prose;
            return;
        }
        // A backlog that built up on our side of the socket says nothing about the upstream.
        if run.held_up || !is_clump(span + run.start.lag) {
            return;
        }
        self.prose += run.prose;
        if run.after_pause {
            self.prose_after_pauses += run.prose;
        }
        if run.events >= LARGE_CLUMP {
            self.in_large += run.events;
        }
    }
}
