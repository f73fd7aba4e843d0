//! Detects whether an upstream buffer is flushed when it is full, or on a timer.
//!
//! Behind a steady model, both give flushes of similar size at similar intervals. But with a full
//! buffer the size is constant and the model's jitter shows in the interval, and with a timer it is
//! the reverse.

use std::time::Duration;

use super::BufferingCause;

/// A read after this long starts a new flush. The reads of one flush are much closer together.
const MIN_FLUSH_INTERVAL: Duration = Duration::from_millis(50);
/// The most that a constant quantity may vary, as its standard deviation over its mean. It allows
/// for network jitter, and for a buffer that is flushed between events.
const MAX_VARIATION: f64 = 0.1;

#[derive(Default)]
pub struct FlushPattern {
    last_read: Duration,
    flushes: u64,
    flush_start: Duration,
    flush_bytes: u64,
    flush_tokens: u64,
    max_flush_bytes: u64,
    /// The interval before the current flush.
    interval: Duration,
    sizes: RunningVariance,
    intervals: RunningVariance,
}

impl FlushPattern {
    pub fn on_read(&mut self, at: Duration, bytes: usize) {
        if self.flushes == 0 || at.saturating_sub(self.last_read) >= MIN_FLUSH_INTERVAL {
            // The first flush shares its buffer with the headers, and the last is caused by the
            // end of the stream, so only those between are sampled. A small opening, such as a
            // role delta that came on time, does not count as the first.
            if self.flushes == 1 && self.flush_tokens < 2 {
                self.flushes = 0;
            } else if self.flushes > 1 {
                self.sizes.add(self.flush_bytes as f64);
                self.intervals.add(self.interval.as_secs_f64());
            }
            self.interval = at.saturating_sub(self.flush_start);
            self.flushes += 1;
            self.flush_start = at;
            self.flush_bytes = 0;
            self.flush_tokens = 0;
        }
        self.last_read = at;
        self.flush_bytes += bytes as u64;
        self.max_flush_bytes = self.max_flush_bytes.max(self.flush_bytes);
    }

    pub fn on_token(&mut self) {
        self.flush_tokens += 1;
    }

    /// Whether there were too few flushes to show a pattern, and none was larger than `bytes`.
    pub fn are_few_within(&self, bytes: u64) -> bool {
        self.sizes.variation().is_none() && self.max_flush_bytes <= bytes
    }

    pub fn cause(&self) -> Option<BufferingCause> {
        let (size, interval) = (self.sizes.variation()?, self.intervals.variation()?);
        let cause = if size <= interval {
            BufferingCause::FixedSize
        } else {
            BufferingCause::FixedInterval
        };
        (size.min(interval) <= MAX_VARIATION).then_some(cause)
    }
}

/// A mean and a variance in constant memory, by Welford's method.
#[derive(Default)]
struct RunningVariance {
    count: f64,
    mean: f64,
    squared_distances: f64,
}

impl RunningVariance {
    fn add(&mut self, value: f64) {
        let distance = value - self.mean;
        self.count += 1.0;
        self.mean += distance / self.count;
        self.squared_distances += distance * (value - self.mean);
    }

    /// The standard deviation over the mean.
    fn variation(&self) -> Option<f64> {
        (self.count >= 2.0).then(|| (self.squared_distances / self.count).sqrt() / self.mean)
    }
}
