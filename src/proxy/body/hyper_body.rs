//! A response's body on its way through hyper. Each frame is passed on unchanged.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::chunked::ChunkedReader;
use crate::measure::Sender;
use crate::proxy::downstream::{StreamReset, poll_stream_reset};
use crate::proxy::open_requests::RequestGuard;
use crate::proxy::tap::FrameTap;
use crate::proxy::upstream::{BrokenBody, PooledConnection, has_no_more_data};
use crate::request::Event;

type Polled = Poll<Option<Result<Frame<Bytes>, StreamReset>>>;

/// Where the body's frames come from.
pub enum BodySource {
    Hyper(Incoming, PooledConnection),
    Detached(ChunkedReader),
}

impl BodySource {
    fn poll_frame(&mut self, cx: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BrokenBody>>> {
        match self {
            Self::Hyper(incoming, upstream) => {
                upstream.poll_frame(incoming, cx).map_err(|_| BrokenBody)
            }
            Self::Detached(reader) => reader.poll_frame(cx),
        }
    }

    fn has_no_more_data(&self) -> bool {
        matches!(self, Self::Hyper(incoming, _) if has_no_more_data(incoming))
    }

    fn release(self) {
        match self {
            Self::Hyper(_, upstream) => upstream.release(),
            Self::Detached(reader) => reader.release(),
        }
    }
}

enum State {
    Open(BodySource),
    /// The request has failed. The upstream's connection is closed, and the client's is about to be.
    Failed,
    Complete,
}

pub struct HyperBody {
    state: State,
    /// hyper has taken a chunk, and has not asked for the next.
    has_queued_chunk: bool,
    frames: FrameTap,
    guard: RequestGuard,
}

impl HyperBody {
    pub fn new(source: BodySource, guard: RequestGuard) -> Self {
        let is_empty = source.has_no_more_data();
        let frames = FrameTap::new(guard.tap.clone(), Sender::Server);
        let mut body = Self { state: State::Open(source), has_queued_chunk: false, frames, guard };
        if is_empty {
            body.complete();
        }
        body
    }

    fn complete(&mut self) {
        let is_uploaded = self.guard.tap.request().is_uploaded();
        if let State::Open(source) = std::mem::replace(&mut self.state, State::Complete)
            && is_uploaded
        {
            source.release();
        }
        self.guard.tap.notify(Event::ResponseEnd);
    }

    /// The body stays pending until it is aborted, since an error would make hyper discard what it
    /// has yet to write.
    fn fail(&mut self, cx: &Context) -> Polled {
        self.guard.tap.notify(Event::ResponseBodyFailed);
        self.state = State::Failed;
        poll_stream_reset(cx).map(|error| Some(Err(error)))
    }
}

impl Body for HyperBody {
    type Data = Bytes;
    type Error = StreamReset;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        let this = self.get_mut();
        let tap = &this.guard.tap;
        if std::mem::take(&mut this.has_queued_chunk) {
            tap.notify(Event::ClientReady);
        }
        let source = match &mut this.state {
            State::Open(source) if tap.poll_ended(cx, Sender::Server).is_pending() => source,
            State::Open(_) | State::Failed => return this.fail(cx),
            State::Complete => return Poll::Ready(None),
        };
        let frame = match ready!(this.frames.poll_frame(cx, |cx| source.poll_frame(cx))) {
            Some(Ok(frame)) => frame,
            Some(Err(_)) => return this.fail(cx),
            None => {
                this.complete();
                return Poll::Ready(None);
            }
        };
        if let Some(trailers) = frame.trailers_ref() {
            tap.notify(Event::ResponseTrailers(trailers));
        }
        // hyper drops a body that it knows to be over, without polling it again.
        if frame.is_trailers() || source.has_no_more_data() {
            this.complete();
        } else {
            this.has_queued_chunk = true;
            tap.notify(Event::ChunkQueued);
        }
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.state, State::Complete)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.state {
            State::Open(BodySource::Hyper(incoming, _)) => {
                self.frames.size_hint(incoming.size_hint())
            }
            State::Open(BodySource::Detached(_)) | State::Failed => SizeHint::default(),
            State::Complete => SizeHint::with_exact(0),
        }
    }
}
