//! Tells a buffer that fills from a timer that fires.
//!
//! Behind a steady model both give bursts of similar size at similar intervals. But a buffer fixes
//! the size and lets the model's jitter show in the interval, and a timer does the reverse.

use std::time::Duration;

use super::Cause;

/// A read after this much silence starts a burst.
const SILENCE: Duration = Duration::from_millis(50);
/// The most that a "fixed" quantity may vary: its standard deviation over its mean.
const MAX_VARIATION: f64 = 0.1;

#[derive(Default)]
pub struct Rhythm {
    last_read: Duration,
    bursts: u64,
    burst_start: Duration,
    burst_bytes: u64,
    burst_tokens: u64,
    sizes: Spread,
    intervals: Spread,
    /// The interval before the current burst.
    interval: Duration,
}

impl Rhythm {
    pub fn read(&mut self, at: Duration, bytes: usize) {
        if self.bursts == 0 || at.saturating_sub(self.last_read) >= SILENCE {
            // The first burst shares its buffer with the headers, and the last is released by the
            // end of the stream, so only those between are sampled. A small opening, such as a
            // role delta that came on time, does not count as the first.
            if self.bursts == 1 && self.burst_tokens < 2 {
                self.bursts = 0;
            } else if self.bursts > 1 {
                self.sizes.add(self.burst_bytes as f64);
                self.intervals.add(self.interval.as_secs_f64());
            }
            self.interval = at.saturating_sub(self.burst_start);
            self.bursts += 1;
            self.burst_start = at;
            self.burst_bytes = 0;
            self.burst_tokens = 0;
        }
        self.last_read = at;
        self.burst_bytes += bytes as u64;
    }

    pub fn token(&mut self) {
        self.burst_tokens += 1;
    }

    pub fn cause(&self) -> Option<Cause> {
        let (size, interval) = (self.sizes.variation()?, self.intervals.variation()?);
        let cause = if size <= interval { Cause::FixedSize } else { Cause::FixedInterval };
        (size.min(interval) <= MAX_VARIATION).then_some(cause)
    }
}

/// A running mean and variance, by Welford's method.
#[derive(Default)]
struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Spread {
    fn add(&mut self, value: f64) {
        let distance = value - self.mean;
        self.count += 1.0;
        self.mean += distance / self.count;
        self.squares += distance * (value - self.mean);
    }

    fn variation(&self) -> Option<f64> {
        (self.count >= 2.0).then(|| (self.squares / self.count).sqrt() / self.mean)
    }
}
