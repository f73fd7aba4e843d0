//! A reading of the clock, together with how late the thread that took it was running.

use std::time::{Duration, Instant};

/// A delay below this is the ordinary imprecision of timers, and does not count as lag.
pub const MIN_LAG: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    /// What is read at this instant may have arrived up to this much earlier.
    pub lag: Duration,
    /// All the lag so far, added up. The difference of two readings is the lag between them.
    pub total_lag: Duration,
}
