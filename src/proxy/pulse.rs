//! A worker's heartbeat, which drives its sweeps and shows when the worker itself runs late.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// Short enough to notice any pause in which a clump of tokens could pile up.
const INTERVAL: Duration = Duration::from_millis(10);
/// Beats in a round, in which everything is swept once. With no request open, one beat is a round.
const ROUND: usize = 25;
/// Less than this is the ordinary imprecision of timers.
const MIN_LAG: Duration = Duration::from_millis(10);

pub struct Pulse {
    due: Cell<Instant>,
    /// When the last beat was due, if it came late: reads since then may be of a backlog.
    behind_since: Cell<Option<Instant>>,
    turn: Cell<usize>,
    is_resting: Cell<bool>,
    roused: Notify,
}

pub struct Beat {
    /// When it should have come. Deadlines are judged at this time, so that a pause of the proxy
    /// is never taken for a silence of its peers.
    pub due: Instant,
    turn: usize,
    stride: usize,
}

impl Default for Pulse {
    fn default() -> Self {
        Self {
            due: Cell::new(Instant::now()),
            behind_since: Cell::new(None),
            turn: Cell::new(0),
            is_resting: Cell::new(false),
            roused: Notify::new(),
        }
    }
}

impl Pulse {
    /// Waits for the next beat, which is far off if there is nothing to time.
    pub async fn next(&self, may_rest: bool) -> Beat {
        self.is_resting.set(may_rest);
        self.due.set(Instant::now() + if may_rest { INTERVAL * ROUND as u32 } else { INTERVAL });
        while tokio::time::timeout_at(self.due.get().into(), self.roused.notified()).await.is_ok() {
        }

        let due = self.due.get();
        self.behind_since.set((due.elapsed() >= MIN_LAG).then_some(due));
        if self.is_resting.get() {
            return Beat { due, turn: 0, stride: 1 };
        }
        self.turn.set((self.turn.get() + 1) % ROUND);
        Beat { due, turn: self.turn.get(), stride: ROUND }
    }

    /// Ends a rest, because a request has come.
    pub fn rouse(&self, now: Instant) {
        if self.is_resting.replace(false) {
            self.due.set(now + INTERVAL);
            self.behind_since.set(None);
            self.roused.notify_one();
        }
    }

    /// How long something read `now` may have lain unread, because this worker was not running.
    pub fn lag(&self, now: Instant) -> Duration {
        let lag = now.saturating_duration_since(self.behind_since.get().unwrap_or(self.due.get()));
        if lag < MIN_LAG { Duration::ZERO } else { lag }
    }
}

impl Beat {
    /// This beat's share of the keys below `end`.
    pub fn slice(&self, end: usize) -> impl Iterator<Item = usize> {
        (self.turn..end).step_by(self.stride)
    }

    pub fn starts_round(&self) -> bool {
        self.turn == 0
    }
}
