//! When a pooled connection may be used again. It reads no clock.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How long a connection must have been idle before it is reused, if its upstream may be about to
/// close it. It leaves time for a close that follows the response to cross a network.
const REUSE_DELAY: Duration = Duration::from_millis(100);
/// A close that is found this soon after a response was not the upstream's idle timeout. It is
/// longer than the 250 ms between two checks of the pool.
const EARLY_CLOSE_WINDOW: Duration = Duration::from_millis(500);
/// The delay ends this long after the last early close, which may have been only a restart.
const DELAY_PERIOD: Duration = Duration::from_mins(5);

pub struct ReusePolicy {
    pool_idle_timeout: Duration,
    pool_max_age: Duration,
    last_early_close: Cell<Option<Instant>>,
}

impl ReusePolicy {
    pub fn new(pool_idle_timeout: Duration, pool_max_age: Duration) -> Self {
        Self { pool_idle_timeout, pool_max_age, last_early_close: Cell::new(None) }
    }

    /// Why a connection must take no new request, if so. `idle_since` is `None` while it is in use.
    pub fn expiry(
        &self,
        opened: Instant,
        idle_since: Option<Instant>,
        now: Instant,
    ) -> Option<&'static str> {
        if now >= opened + self.pool_max_age {
            return Some("it reached pool_max_age");
        }
        (now >= idle_since? + self.pool_idle_timeout).then_some("it reached pool_idle_timeout")
    }

    pub fn has_waited_for_reuse(&self, idle_since: Instant, now: Instant) -> bool {
        let is_delayed = self.last_early_close.get().is_some_and(|at| now < at + DELAY_PERIOD);
        !is_delayed || now >= idle_since + REUSE_DELAY
    }

    /// The upstream is known to close connections after a response, without saying so.
    pub fn delay_reuse(&self, now: Instant) {
        self.last_early_close.set(Some(now));
    }

    /// An idle connection was found closed.
    pub fn on_closed(&self, idle_since: Instant, now: Instant) {
        if now < idle_since + EARLY_CLOSE_WINDOW {
            self.delay_reuse(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> (ReusePolicy, impl Fn(u64) -> Instant) {
        let (policy, start) =
            (ReusePolicy::new(Duration::from_secs(4), Duration::from_secs(300)), Instant::now());
        (policy, move |ms| start + Duration::from_millis(ms))
    }

    #[test]
    fn a_connection_expires_at_the_idle_timeout() {
        let (policy, at) = policy();
        let is_expired = |now| policy.expiry(at(0), Some(at(1000)), at(now)).is_some();
        assert_eq!([4999, 5000].map(is_expired), [false, true]);
    }

    #[test]
    fn even_a_busy_connection_expires_at_the_max_age() {
        let (policy, at) = policy();
        let is_expired = |now| policy.expiry(at(0), None, at(now)).is_some();
        assert_eq!([299_999, 300_000].map(is_expired), [false, true]);
    }

    #[test]
    fn reuse_waits_100_ms_only_once_the_upstream_has_closed_a_connection_early() {
        let (policy, at) = policy();
        let may_reuse = |now| policy.has_waited_for_reuse(at(0), at(now));
        policy.on_closed(at(0), at(500));
        assert!(may_reuse(0));
        policy.on_closed(at(0), at(499));
        assert_eq!([99, 100].map(may_reuse), [false, true]);
    }

    #[test]
    fn the_delay_ends_five_minutes_after_the_last_early_close() {
        let (policy, at) = policy();
        policy.delay_reuse(at(0));
        let may_reuse_at_once = |now| policy.has_waited_for_reuse(at(now), at(now));
        assert_eq!([299_999, 300_000].map(may_reuse_at_once), [false, true]);
    }
}
