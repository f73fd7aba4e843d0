//! A thread's periodic timer, which also measures how late that thread runs.
//!
//! A read is timestamped when the thread gets to it, which is later than its arrival if the thread
//! was busy, throttled or stopped. The kernel's receive timestamps do not help, since merged
//! segments all get the last one's. So the monitor sets a timer every 10 ms. While that timer is
//! overdue, or for one tick after it fired late, anything that is read may have been waiting since
//! the timer was due. [`LagMonitor::lag`] returns that time.
//!
//! The same ticks drive the checks for timeouts. Each tick covers a twenty-fifth of what is open,
//! so that none takes long enough to delay tokens. With nothing to time, the monitor is idle: it
//! ticks four times a second, and each tick covers everything.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// Short enough to notice any pause in which a burst of tokens could queue up.
const TICK_INTERVAL: Duration = Duration::from_millis(10);
/// Everything is checked once in a round, so a timeout is noticed at most 250 ms late.
const TICKS_PER_ROUND: usize = 25;
/// Less than this is the ordinary imprecision of timers.
const MIN_LAG: Duration = Duration::from_millis(10);

pub struct LagMonitor {
    next_due: Cell<Instant>,
    /// When the last tick was due, if it came late.
    late_since: Cell<Option<Instant>>,
    tick_in_round: Cell<usize>,
    is_idle: Cell<bool>,
    woken: Notify,
}

pub struct Tick {
    /// When it should have come. Deadlines are checked against this time, so that a pause of the
    /// proxy itself does not time its peers out.
    pub due: Instant,
    first_slot: usize,
    slot_step: usize,
}

impl LagMonitor {
    pub fn new(now: Instant) -> Self {
        Self {
            next_due: Cell::new(now),
            late_since: Cell::new(None),
            tick_in_round: Cell::new(0),
            is_idle: Cell::new(false),
            woken: Notify::new(),
        }
    }

    /// Waits for the next tick. `is_idle` says that there is no request to time.
    pub async fn next_tick(&self, is_idle: bool) -> Tick {
        self.schedule(is_idle, Instant::now());
        // `wake` brings the tick forward, so the timer is set again after each.
        while tokio::time::timeout_at(self.next_due.get().into(), self.woken.notified())
            .await
            .is_ok()
        {}
        self.fire(Instant::now())
    }

    fn schedule(&self, is_idle: bool, now: Instant) {
        let ticks = if is_idle { TICKS_PER_ROUND as u32 } else { 1 };
        self.is_idle.set(is_idle);
        self.next_due.set(now + TICK_INTERVAL * ticks);
    }

    fn fire(&self, now: Instant) -> Tick {
        let due = self.next_due.get();
        self.late_since.set((now >= due + MIN_LAG).then_some(due));
        if self.is_idle.get() {
            return Tick { due, first_slot: 0, slot_step: 1 };
        }
        self.tick_in_round.update(|tick| (tick + 1) % TICKS_PER_ROUND);
        Tick { due, first_slot: self.tick_in_round.get(), slot_step: TICKS_PER_ROUND }
    }

    /// Stops being idle, because a request has arrived.
    pub fn wake(&self, now: Instant) {
        if self.is_idle.get() {
            self.schedule(false, now);
            self.late_since.set(None);
            self.woken.notify_one();
        }
    }

    /// How long something that is read `now` may have been waiting for this thread.
    pub fn lag(&self, now: Instant) -> Duration {
        let since = self.late_since.get().unwrap_or(self.next_due.get());
        if now <= since {
            return Duration::ZERO;
        }
        Some(now - since).filter(|lag| *lag >= MIN_LAG).unwrap_or_default()
    }
}

impl Tick {
    /// The indices that this tick is to check, in a table of `end` slots.
    pub fn slots_to_check(&self, end: usize) -> impl Iterator<Item = usize> {
        (self.first_slot..end).step_by(self.slot_step)
    }

    pub fn starts_round(&self) -> bool {
        self.first_slot == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn monitor() -> (LagMonitor, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        (LagMonitor::new(start), move |ms| start + Duration::from_millis(ms))
    }

    #[test]
    fn lag_runs_from_when_a_tick_was_due_until_the_next_one_is_on_time() {
        let (monitor, at) = monitor();
        let lag = |ms| monitor.lag(at(ms)).as_millis();
        monitor.schedule(false, at(0));
        assert_eq!([lag(5), lag(19), lag(500)], [0, 0, 490]);

        assert_eq!(monitor.fire(at(501)).due, at(10));
        monitor.schedule(false, at(501));
        assert_eq!(lag(502), 492);
        monitor.fire(at(512));
        monitor.schedule(false, at(512));
        assert_eq!(lag(513), 0);
    }

    #[test]
    fn a_round_checks_each_slot_once() {
        let (monitor, at) = monitor();
        let ticks = Vec::from_iter((0..TICKS_PER_ROUND).map(|_| monitor.fire(at(0))));
        let mut slots = Vec::from_iter(ticks.iter().flat_map(|tick| tick.slots_to_check(60)));
        slots.sort_unstable();
        assert_eq!(slots, Vec::from_iter(0..60));
        assert_eq!(ticks.iter().filter(|tick| tick.starts_round()).count(), 1);
    }

    #[test]
    fn an_idle_monitor_ticks_slowly_until_it_is_woken() {
        let (monitor, at) = monitor();
        monitor.schedule(true, at(0));
        let tick = monitor.fire(at(250));
        assert_eq!((tick.due, tick.slots_to_check(60).count()), (at(250), 60));
        monitor.schedule(true, at(250));
        monitor.wake(at(300));
        assert_eq!(monitor.fire(at(310)).due, at(310));
    }
}
