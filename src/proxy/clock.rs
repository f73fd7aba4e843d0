//! A request's clock: it starts with the head, and stands still while the client is slow to upload.

use std::time::{Duration, Instant};

pub struct Clock {
    start: Instant,
    stopped_since: Option<Instant>,
    stopped_for: Duration,
}

impl Clock {
    pub fn new(start: Instant) -> Self {
        Self { start, stopped_since: None, stopped_for: Duration::ZERO }
    }

    pub fn read(&self, now: Instant) -> Duration {
        self.stopped_since.unwrap_or(now).saturating_duration_since(self.start + self.stopped_for)
    }

    pub fn stop(&mut self, now: Instant) {
        self.stopped_since.get_or_insert(now);
    }

    /// The present stop, if any, was a mistake: the upstream was at work, and not waiting.
    pub fn disown_stop(&mut self) {
        self.stopped_since = None;
    }

    pub fn resume(&mut self, now: Instant) {
        if let Some(since) = self.stopped_since.take() {
            self.stopped_for += now.saturating_duration_since(since);
        }
    }

    pub fn stopped_since(&self) -> Option<Instant> {
        self.stopped_since
    }

    /// The total of the stops that have ended.
    pub fn stopped_for(&self) -> Duration {
        self.stopped_for
    }
}
