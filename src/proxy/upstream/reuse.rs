//! When a pooled connection may be used again. It reads no clock.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How long a connection must have been idle before it is reused, if its upstream may be about to
/// close it. It leaves time for a close that follows the response to cross a network.
const REUSE_DELAY: Duration = Duration::from_millis(100);
/// A close that is found this soon after a response was not the upstream's idle timeout. It is
/// longer than the 250 ms between two checks of the pool.
const EARLY_CLOSE_WINDOW: Duration = Duration::from_millis(500);

pub struct ReusePolicy {
    pool_idle_timeout: Duration,
    pool_max_age: Duration,
    reuse_delay: Cell<Duration>,
}

impl ReusePolicy {
    pub fn new(pool_idle_timeout: Duration, pool_max_age: Duration) -> Self {
        Self { pool_idle_timeout, pool_max_age, reuse_delay: Cell::new(Duration::ZERO) }
    }

    /// Whether a connection must take no new request. `idle_since` is `None` while it is in use.
    pub fn is_expired(&self, opened: Instant, idle_since: Option<Instant>, now: Instant) -> bool {
        now >= opened + self.pool_max_age
            || idle_since.is_some_and(|since| now >= since + self.pool_idle_timeout)
    }

    pub fn has_waited_for_reuse(&self, idle_since: Instant, now: Instant) -> bool {
        now >= idle_since + self.reuse_delay.get()
    }

    /// The upstream is known to close connections after a response, without saying so.
    pub fn delay_reuse(&self) {
        self.reuse_delay.set(REUSE_DELAY);
    }

    /// An idle connection was found closed.
    pub fn on_closed(&self, idle_since: Instant, now: Instant) {
        if now < idle_since + EARLY_CLOSE_WINDOW {
            self.delay_reuse();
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
        let is_expired = |now| policy.is_expired(at(0), Some(at(1000)), at(now));
        assert_eq!([4999, 5000].map(is_expired), [false, true]);
    }

    #[test]
    fn even_a_busy_connection_expires_at_the_max_age() {
        let (policy, at) = policy();
        let is_expired = |now| policy.is_expired(at(0), None, at(now));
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
}
