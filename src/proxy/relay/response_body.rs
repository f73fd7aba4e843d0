//! A response's body on its way through hyper. Each frame is reported, and passed on unchanged.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::Sleep;

use crate::proxy::downstream::ClientConnection;
use crate::proxy::driver::RequestGuard;
use crate::proxy::upstream::{PooledConnection, has_no_more_data};
use crate::proxy::work_limit::WorkLimit;
use crate::request::Event;

/// In HTTP/1, one turn of the event loop is enough for hyper to write what it has queued.
const HTTP1_ABORT_DELAY: Duration = Duration::from_millis(1);
/// hyper does not show what HTTP/2 flow control is holding back, so allow it one round trip.
const HTTP2_ABORT_DELAY: Duration = Duration::from_millis(100);
/// While the client's socket is full, the delay doubles up to this.
const MAX_ABORT_DELAY: Duration = Duration::from_millis(250);

/// Makes hyper abort the response, so that the client can tell that it is incomplete.
#[derive(Debug, thiserror::Error)]
#[error("the response was aborted")]
pub struct Aborted;

enum State {
    Relaying(Incoming, PooledConnection),
    Aborting(AbortDelay, Pin<Box<Sleep>>),
    Ended,
}

pub struct ResponseBody {
    state: State,
    /// hyper has taken a chunk, and has not asked for the next.
    has_queued_chunk: bool,
    work_limit: WorkLimit,
    client: Rc<ClientConnection>,
    guard: RequestGuard,
}

impl ResponseBody {
    pub fn new(
        incoming: Incoming,
        upstream: PooledConnection,
        client: Rc<ClientConnection>,
        guard: RequestGuard,
    ) -> Self {
        let is_empty = has_no_more_data(&incoming);
        let state = State::Relaying(incoming, upstream);
        let mut body = Self {
            state,
            has_queued_chunk: false,
            work_limit: WorkLimit::default(),
            client,
            guard,
        };
        if is_empty {
            body.end();
        }
        body
    }

    fn on_frame(&mut self, frame: &Frame<Bytes>, is_last: bool) {
        if let Some(trailers) = frame.trailers_ref() {
            self.guard.handle.report(Event::ResponseTrailers(trailers));
        }
        // hyper drops a body that it knows to be over, without polling it again.
        if is_last {
            return self.end();
        }
        self.has_queued_chunk = true;
        self.guard.handle.report(Event::ChunkQueued);
    }

    fn end(&mut self) {
        if let State::Relaying(_, upstream) = std::mem::replace(&mut self.state, State::Ended)
            && self.guard.handle.is_uploaded()
        {
            upstream.release();
        }
        self.guard.handle.report(Event::ResponseEnd);
    }

    /// Closes the upstream connection at once, and the client's once it has what was read so far.
    fn abort(&mut self) {
        let delay = AbortDelay::new(self.client.is_http2(), Instant::now());
        self.state = State::Aborting(delay, Box::pin(tokio::time::sleep_until(delay.until.into())));
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        let this = self.get_mut();
        if std::mem::take(&mut this.has_queued_chunk) {
            this.guard.handle.report(Event::ClientReady);
        }
        loop {
            match &mut this.state {
                State::Relaying(..) if this.guard.poll_done(cx).is_ready() => this.abort(),
                State::Relaying(incoming, upstream) => {
                    let next = this.work_limit.poll_frame(
                        cx,
                        &this.guard.handle,
                        |chunk| Event::ResponseChunk(chunk),
                        |cx| upstream.poll_frame(incoming, cx),
                    );
                    match ready!(next) {
                        Some(Ok(frame)) => {
                            let is_last = frame.is_trailers() || has_no_more_data(incoming);
                            this.on_frame(&frame, is_last);
                            return Poll::Ready(Some(Ok(frame)));
                        }
                        Some(Err(_)) => {
                            this.guard.handle.report(Event::ResponseBodyFailed);
                            this.abort();
                        }
                        None => this.end(),
                    }
                }
                State::Aborting(delay, sleep) => {
                    ready!(sleep.as_mut().poll(cx));
                    if !this.client.is_write_blocked() {
                        return Poll::Ready(Some(Err(Aborted)));
                    }
                    delay.extend(Instant::now());
                    sleep.as_mut().reset(delay.until.into());
                }
                State::Ended => return Poll::Ready(None),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.state {
            State::Relaying(incoming, _) => self.work_limit.size_hint(incoming.size_hint()),
            State::Aborting(..) => SizeHint::default(),
            State::Ended => SizeHint::with_exact(0),
        }
    }
}

/// hyper discards what it has queued when a body fails, so the failure waits for a flush.
#[derive(Clone, Copy)]
struct AbortDelay {
    until: Instant,
    length: Duration,
}

impl AbortDelay {
    fn new(is_http2: bool, now: Instant) -> Self {
        let length = if is_http2 { HTTP2_ABORT_DELAY } else { HTTP1_ABORT_DELAY };
        Self { until: now + length, length }
    }

    fn extend(&mut self, now: Instant) {
        self.length = (self.length * 2).min(MAX_ABORT_DELAY);
        self.until = now + self.length;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abort_waits_a_round_trip_in_http2_and_longer_while_the_client_is_blocked() {
        let now = Instant::now();
        assert_eq!(AbortDelay::new(false, now).until - now, Duration::from_millis(1));
        let mut delay = AbortDelay::new(true, now);
        let waits = [(); 4].map(|()| {
            let wait = delay.until - now;
            delay.extend(now);
            wait.as_millis()
        });
        assert_eq!(waits, [100, 200, 250, 250]);
    }
}
