//! Reports a relayed body to its request, and defers the chunks of a stream that is flowing.
//!
//! A request's state has left the CPU's caches by the time of its next token, and loading it again
//! costs more than parsing the token. So such chunks are queued with their times, and measured
//! together at the request's next tick. The request gets the same events in the same order, so no
//! number depends on this. docs/performance.md has what it saves.

use std::time::Instant;

use tokio::task::yield_now;

use super::batch::Batch;
use crate::net::ROUND_LENGTH;
use crate::proxy::driver::RequestGuard;
use crate::request::Event;

/// A larger read has enough events of its own to share the cost of loading the state.
const MAX_DEFERRED_READ_BYTES: usize = 4 << 10;

pub struct BodyReporter {
    guard: RequestGuard,
    /// A read before this time is deferred. A slower stream would have one read for each tick, and
    /// gain nothing. While this is `None`, nothing of the request is in the queue.
    defer_until: Option<Instant>,
}

impl BodyReporter {
    pub fn new(guard: RequestGuard) -> Self {
        guard.handle.abort_client_on_timeout();
        Self { guard, defer_until: None }
    }

    /// A stream that is flowing has not been idle, so its state is not loaded to answer this.
    pub fn has_timed_out(&self, now: Instant) -> bool {
        !self.is_flowing(now) && self.guard.handle.is_done()
    }

    pub fn report(&mut self, event: Event) {
        let now = Instant::now();
        self.stop_deferring();
        self.guard.handle.report_at(event, now);
    }

    pub async fn report_chunks(&mut self, batch: &Batch, read_at: Instant) {
        if self.is_flowing(read_at) && batch.bytes.len() <= MAX_DEFERRED_READ_BYTES {
            batch.chunks().for_each(|chunk| self.guard.defer_chunk(chunk, read_at));
            self.defer_until = Some(read_at + ROUND_LENGTH);
            return;
        }
        self.stop_deferring();
        let request = &self.guard.handle;
        for chunk in batch.chunks() {
            request.report_at(Event::ResponseChunk(chunk), read_at);
            while request.has_backlog() {
                yield_now().await;
                request.report(Event::Resume);
            }
        }
        self.defer_until = request.may_defer_chunks().then(|| read_at + ROUND_LENGTH);
    }

    fn is_flowing(&self, now: Instant) -> bool {
        self.defer_until.is_some_and(|until| now < until)
    }

    fn stop_deferring(&mut self) {
        if self.defer_until.take().is_some() {
            self.guard.report_deferred_chunks();
        }
    }
}

impl Drop for BodyReporter {
    /// The guard's own drop then ends the request.
    fn drop(&mut self) {
        self.stop_deferring();
    }
}
