//! A thread's periodic timer, which also measures how late that thread runs.
//!
//! A read is timestamped when the thread gets to it, which is later than its arrival if the thread
//! was busy, throttled or stopped. The kernel's receive timestamps do not help, since merged
//! segments all get the last one's. So the monitor sets a timer every 10 ms. While that timer is
//! overdue, and after that until the thread has caught up, anything that is read may have been
//! waiting since the last tick before the pause. [`LagMonitor::at`] returns that time.
//!
//! The same ticks drive the checks for timeouts. Each tick covers a twenty-fifth of what is open,
//! so that none takes long enough to delay tokens. With nothing to time, the monitor is idle: it
//! ticks four times a second, and each tick covers everything.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::request::{MIN_LAG, Now};

/// Short enough to notice any pause in which a burst of tokens could queue up.
const TICK_INTERVAL: Duration = Duration::from_millis(10);
/// Everything is checked once in a round, so a timeout is noticed at most 250 ms late.
pub const TICKS_PER_ROUND: usize = 25;
pub const ROUND_LENGTH: Duration = TICK_INTERVAL.saturating_mul(TICKS_PER_ROUND as u32);
/// After a pause, a tick that is less late than this shows that no backlog is left.
const CAUGHT_UP: Duration = Duration::from_millis(3);

/// The time between two ticks, of which the second was late.
#[derive(Clone, Copy)]
struct Pause {
    start: Instant,
    end: Instant,
}

pub struct LagMonitor {
    /// When the last tick began, or when the monitor was woken. The next tick is due an interval
    /// after this, so a pause during a tick's own work makes the next one late.
    last_tick: Cell<Instant>,
    /// The pause whose backlog the thread may still be working on.
    pause: Cell<Option<Pause>>,
    /// All pauses that have ended, added up.
    total_lag: Cell<Duration>,
    tick_in_round: Cell<usize>,
    is_idle: Cell<bool>,
    woken: Notify,
}

pub struct Tick {
    /// When it should have come. Deadlines are checked against this time, so that a pause of the
    /// proxy itself does not time its peers out.
    pub due: Instant,
    /// How late it came.
    pub lateness: Duration,
    first_slot: usize,
    slot_step: usize,
}

impl LagMonitor {
    pub fn new(now: Instant) -> Self {
        Self {
            last_tick: Cell::new(now),
            pause: Cell::new(None),
            total_lag: Cell::default(),
            tick_in_round: Cell::new(0),
            is_idle: Cell::new(true),
            woken: Notify::new(),
        }
    }

    /// Waits for the next tick. `is_idle` says that there is no request to time.
    pub async fn next_tick(&self, is_idle: bool) -> Tick {
        self.schedule(is_idle, Instant::now());
        // `wake` brings the tick forward, so the timer is set again after each.
        while tokio::time::timeout_at(self.next_due().into(), self.woken.notified()).await.is_ok() {
        }
        self.fire(Instant::now())
    }

    fn schedule(&self, is_idle: bool, now: Instant) {
        if is_idle {
            self.is_idle.set(true);
        } else {
            self.wake(now);
        }
    }

    fn next_due(&self) -> Instant {
        self.last_tick.get() + if self.is_idle.get() { ROUND_LENGTH } else { TICK_INTERVAL }
    }

    fn fire(&self, now: Instant) -> Tick {
        let due = self.next_due();
        let lateness = now.saturating_duration_since(due);
        let new_pause = self.overdue_since(now).map(|start| Pause { start, end: now });
        self.last_tick.set(now);
        // A thread that takes longer to catch up than it was paused is overloaded instead.
        let is_catching_up =
            |pause: &Pause| lateness >= CAUGHT_UP && now - pause.end < pause.end - pause.start;
        self.pause.set(self.pause.get().filter(is_catching_up).or(new_pause));
        if let Some(Pause { start, end }) = new_pause {
            self.total_lag.update(|total| total + (end - start));
        }
        if self.is_idle.get() {
            return Tick { due, lateness, first_slot: 0, slot_step: 1 };
        }
        self.tick_in_round.update(|tick| (tick + 1) % TICKS_PER_ROUND);
        Tick { due, lateness, first_slot: self.tick_in_round.get(), slot_step: TICKS_PER_ROUND }
    }

    /// Stops being idle, because a request has arrived.
    pub fn wake(&self, now: Instant) {
        if self.is_idle.replace(false) {
            self.last_tick.set(now);
            self.pause.set(None);
            self.woken.notify_one();
        }
    }

    /// When the thread last ran on time, if its next tick is overdue.
    fn overdue_since(&self, now: Instant) -> Option<Instant> {
        let due = self.next_due();
        (now > due && now - due >= MIN_LAG).then(|| due - TICK_INTERVAL)
    }

    /// An instant, with how long something that is read then may have been waiting for this thread.
    pub fn at(&self, instant: Instant) -> Now {
        let until_now = |start: Option<Instant>| {
            start.map_or(Duration::ZERO, |start| instant.saturating_duration_since(start))
        };
        let overdue_since = self.overdue_since(instant);
        Now {
            instant,
            lag: until_now(self.pause.get().map(|pause| pause.start).or(overdue_since)),
            total_lag: self.total_lag.get() + until_now(overdue_since),
        }
    }

    pub fn now(&self) -> Now {
        self.at(Instant::now())
    }
}

impl Tick {
    /// The indices that this tick is to check, in a table of `end` slots.
    pub fn slots_to_check(&self, end: usize) -> impl Iterator<Item = usize> {
        (self.first_slot..end).step_by(self.slot_step)
    }

    /// Its lateness, if that is more than the ordinary imprecision of timers.
    pub fn pause(&self) -> Option<Duration> {
        (self.lateness >= MIN_LAG).then_some(self.lateness)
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

    /// Fires a tick, schedules the next, and returns the lag of a read a millisecond later.
    fn lag_after_tick(monitor: &LagMonitor, now: Instant) -> u128 {
        monitor.fire(now);
        monitor.schedule(false, now);
        monitor.at(now + Duration::from_millis(1)).lag.as_millis()
    }

    #[test]
    fn lag_runs_from_the_tick_before_a_pause_until_the_thread_has_caught_up() {
        let (monitor, at) = monitor();
        monitor.schedule(false, at(0));
        assert_eq!([5, 19, 500].map(|ms| monitor.at(at(ms)).lag.as_millis()), [0, 0, 500]);
        assert_eq!(monitor.at(at(500)).total_lag, Duration::from_millis(500));

        assert_eq!([501, 516, 527].map(|ms| lag_after_tick(&monitor, at(ms))), [502, 517, 0]);
        assert_eq!(monitor.at(at(530)).total_lag, Duration::from_millis(501));
    }

    #[test]
    fn a_pause_during_the_work_of_a_tick_is_lag() {
        let (monitor, at) = monitor();
        monitor.schedule(false, at(0));
        monitor.fire(at(10));
        monitor.schedule(false, at(810));
        assert_eq!(monitor.at(at(811)).lag.as_millis(), 801);
        assert_eq!(monitor.fire(at(812)).pause(), Some(Duration::from_millis(792)));
        assert_eq!(monitor.at(at(813)).total_lag.as_millis(), 802);
    }

    #[test]
    fn steady_overload_does_not_add_up_to_one_long_lag() {
        let (monitor, at) = monitor();
        monitor.schedule(false, at(0));
        assert!((1..100).all(|tick| lag_after_tick(&monitor, at(25 * tick)) <= 51));
    }

    #[test]
    fn a_round_checks_each_slot_once() {
        let (monitor, at) = monitor();
        monitor.schedule(false, at(0));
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
