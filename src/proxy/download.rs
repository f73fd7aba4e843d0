//! The response's body on its way to the client: each frame is stamped, measured and passed on as is.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::Sleep;

use super::exchange::Exchange;
use super::ticket::Ticket;
use super::transport::is_spent;
use super::upstream::Lease;
use crate::measure::Outcome;

/// Tells hyper to break the response off, so that the client sees what the upstream did.
#[derive(Debug, thiserror::Error)]
#[error("the response was cut")]
pub struct Cut;

enum State {
    Relaying(Incoming, Lease),
    /// hyper discards what it has queued when a body fails, so the failure waits for that to be
    /// written. This is how long the last wait was.
    Cutting(Pin<Box<Sleep>>, Duration),
    Ended,
}

pub struct Download {
    state: State,
    ticket: Ticket,
}

impl Download {
    pub fn new(incoming: Incoming, lease: Lease, ticket: Ticket) -> Self {
        let is_empty = is_spent(&incoming);
        let mut download = Self { state: State::Relaying(incoming, lease), ticket };
        if is_empty {
            download.end();
        }
        download
    }

    fn end(&mut self) {
        let is_uploaded = self.ticket.exchange.with(|exchange| exchange.is_uploaded);
        if let State::Relaying(_, lease) = std::mem::replace(&mut self.state, State::Ended)
            && is_uploaded == Some(true)
        {
            lease.release();
        }
        self.ticket.finish(Outcome::Ok);
    }

    fn cut(&mut self, ending: Outcome) {
        // hyper does not show what HTTP/2 flow control holds back, so that gets a round trip.
        let wait = Duration::from_millis(if self.ticket.client.is_http2() { 100 } else { 1 });
        self.state = State::Cutting(Box::pin(tokio::time::sleep(wait)), wait);
        let has_client_failed =
            self.ticket.exchange.with(|exchange| exchange.has_upload_failed) == Some(true);
        self.ticket.finish(if has_client_failed { Outcome::ClientCancelled } else { ending });
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Cut;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Cut>>> {
        let this = self.get_mut();
        this.ticket.exchange.with(Exchange::resume);
        loop {
            match &mut this.state {
                State::Relaying(incoming, lease) => match lease.poll_frame(incoming, cx) {
                    Poll::Ready(Some(Ok(frame))) => {
                        if let Some(data) = frame.data_ref() {
                            let now = Instant::now();
                            let lag = this.ticket.worker.pulse.lag(now);
                            this.ticket.exchange.with(|exchange| exchange.read(data, now, lag));
                        }
                        // hyper drops a body that it knows to be over, without polling it again.
                        if frame.is_trailers() || is_spent(incoming) {
                            this.end();
                        }
                        return Poll::Ready(Some(Ok(frame)));
                    }
                    Poll::Ready(None) => this.end(),
                    Poll::Ready(Some(Err(_))) => this.cut(Outcome::Truncated),
                    Poll::Pending => {
                        let timeout = ready!(this.ticket.poll_timeout(cx));
                        this.cut(timeout.outcome());
                    }
                },
                State::Cutting(sleep, wait) => {
                    ready!(sleep.as_mut().poll(cx));
                    if !this.ticket.client.is_blocked() {
                        return Poll::Ready(Some(Err(Cut)));
                    }
                    *wait = (*wait * 2).min(Duration::from_millis(250));
                    sleep.as_mut().reset((Instant::now() + *wait).into());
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
            State::Relaying(incoming, _) => incoming.size_hint(),
            State::Cutting(..) => SizeHint::default(),
            State::Ended => SizeHint::with_exact(0),
        }
    }
}
