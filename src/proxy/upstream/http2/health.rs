//! Whether an HTTP/2 connection can be trusted with a new request. It reads no clock.
//!
//! hyper sends the pings, and closes the connection if one goes unanswered for [`PING_TIMEOUT`].
//! That ends every stream on it, so the timeout is long enough for an upstream that is only busy.
//! Keeping new requests away costs just another connection, and so is done much sooner.

use std::cell::Cell;
use std::time::{Duration, Instant};

pub const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// A ping's answer is overdue after this long.
const PING_GRACE: Duration = Duration::from_secs(2);

pub struct Health {
    ping_interval: Option<Duration>,
    /// Why it is to take no further request.
    retired: Cell<Option<&'static str>>,
}

impl Health {
    pub fn new(ping_interval: Option<Duration>) -> Self {
        Self { ping_interval, retired: Cell::new(None) }
    }

    /// Its open streams go on. The first reason is kept.
    pub fn retire(&self, reason: &'static str) {
        self.retired.update(|first| first.or(Some(reason)));
    }

    pub fn retirement_reason(&self) -> Option<&'static str> {
        self.retired.get()
    }

    /// Retires the connection if a ping is overdue, and returns whether it is still in service.
    pub fn check(&self, last_read: Instant, now: Instant) -> bool {
        if self.ping_interval.is_some_and(|interval| now >= last_read + interval + PING_GRACE) {
            self.retire("it did not answer a ping");
        }
        self.retired.get().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_retires_a_connection_for_good_once_a_ping_is_two_seconds_overdue() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let health = Health::new(Some(Duration::from_secs(10)));
        assert_eq!([11_999, 12_000].map(|now| health.check(at(0), at(now))), [true, false]);
        assert!(!health.check(at(13_000), at(13_000)));
        assert!(Health::new(None).check(at(0), at(3_600_000)));
    }
}
