//! A response's body on its way through hyper. Each frame is passed on unchanged.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use crate::measure::Sender;
use crate::proxy::downstream::{StreamAborted, poll_stream_aborted};
use crate::proxy::open_requests::RequestGuard;
use crate::proxy::tap::FrameTap;
use crate::proxy::upstream::{PooledConnection, has_no_more_data};
use crate::request::Event;

type Polled = Poll<Option<Result<Frame<Bytes>, StreamAborted>>>;

enum State {
    Open(Incoming, PooledConnection),
    /// The request has failed. The upstream's connection is closed, and the client's is about to be.
    Failed,
    Complete,
}

pub struct HyperBody {
    state: State,
    frames: FrameTap,
    guard: RequestGuard,
}

impl HyperBody {
    pub fn new(incoming: Incoming, upstream: PooledConnection, guard: RequestGuard) -> Self {
        let is_empty = has_no_more_data(&incoming);
        let frames = FrameTap::new(guard.tap.clone(), Sender::Server);
        let mut body = Self { state: State::Open(incoming, upstream), frames, guard };
        if is_empty {
            body.complete();
        }
        body
    }

    fn complete(&mut self) {
        let is_uploaded = self.guard.tap.request().is_uploaded();
        if let State::Open(_, upstream) = std::mem::replace(&mut self.state, State::Complete)
            && is_uploaded
        {
            upstream.release();
        }
        self.guard.tap.notify(Event::ResponseEnd);
    }

    /// The body stays pending until it is aborted, since an error would make hyper discard what it
    /// has yet to write.
    fn fail(&mut self) -> Polled {
        self.guard.tap.notify(Event::ResponseBodyFailed);
        self.state = State::Failed;
        poll_stream_aborted().map(|error| Some(Err(error)))
    }
}

impl Body for HyperBody {
    type Data = Bytes;
    type Error = StreamAborted;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        let this = self.get_mut();
        let tap = &this.guard.tap;
        tap.on_client_ready();
        let (incoming, upstream) = match &mut this.state {
            State::Open(incoming, upstream) if tap.poll_ended(cx, Sender::Server).is_pending() => {
                (incoming, upstream)
            }
            State::Open(..) | State::Failed => return this.fail(),
            State::Complete => return Poll::Ready(None),
        };
        let frame = match ready!(this.frames.poll_frame(cx, |cx| upstream.poll_frame(incoming, cx)))
        {
            Some(Ok(frame)) => frame,
            Some(Err(_)) => return this.fail(),
            None => {
                this.complete();
                return Poll::Ready(None);
            }
        };
        if let Some(trailers) = frame.trailers_ref() {
            tap.notify(Event::ResponseTrailers(trailers));
        }
        // hyper drops a body that it knows to be over, without polling it again.
        if frame.is_trailers() || has_no_more_data(incoming) {
            this.complete();
        } else {
            tap.on_client_blocked();
        }
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.state, State::Complete)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.state {
            State::Open(incoming, _) => self.frames.size_hint(incoming.size_hint()),
            State::Failed => SizeHint::default(),
            State::Complete => SizeHint::with_exact(0),
        }
    }
}
