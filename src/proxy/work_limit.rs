//! Reports a body's chunks to its request, without letting that work delay other streams.
//!
//! The task yields after each [`MAX_BYTES_PER_TURN`] that it reads or decodes. A chunk that takes
//! several turns is held back until it is measured, since hyper drops a body after its last chunk.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use super::driver::RequestHandle;
use crate::measure::MAX_BYTES_PER_TURN;
use crate::net::poll_yield;
use crate::request::Event;

type Polled<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

#[derive(Default)]
pub struct WorkLimit {
    held: Option<Box<Bytes>>,
    /// What has been read since the task last yielded.
    bytes: usize,
    /// The last poll was pending by choice, and not for want of data.
    pub is_yielding: bool,
}

impl WorkLimit {
    /// The next frame from `read`. If it is a chunk, `request` has had it as an `event`.
    #[inline]
    pub fn poll_frame<E>(
        &mut self,
        cx: &mut Context,
        request: &RequestHandle,
        event: impl FnOnce(&[u8]) -> Event,
        read: impl FnOnce(&mut Context) -> Polled<E>,
    ) -> Polled<E> {
        self.is_yielding = false;
        let chunk = match self.held.take() {
            Some(chunk) => {
                request.report(Event::Resume);
                *chunk
            }
            None if self.bytes >= MAX_BYTES_PER_TURN => return self.yield_now(cx),
            None => match ready!(read(cx)).map(|result| result.map(Frame::into_data)) {
                Some(Ok(Ok(chunk))) => {
                    self.bytes += chunk.len();
                    request.report(event(&chunk));
                    chunk
                }
                Some(Ok(Err(trailers))) => return Poll::Ready(Some(Ok(trailers))),
                Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                None => return Poll::Ready(None),
            },
        };
        if request.has_backlog() {
            self.held = Some(Box::new(chunk));
            return self.yield_now(cx);
        }
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }

    fn yield_now<T>(&mut self, cx: &mut Context) -> Poll<T> {
        (self.bytes, self.is_yielding) = (0, true);
        let _ = poll_yield(cx);
        Poll::Pending
    }

    /// The length of the rest of a body, of which `unread` has yet to be read.
    pub fn size_hint(&self, unread: SizeHint) -> SizeHint {
        let held = self.held.as_ref().map_or(0, |chunk| chunk.len() as u64);
        let exact = unread.exact().map(|unread| unread.saturating_add(held));
        exact.map(SizeHint::with_exact).unwrap_or_default()
    }
}
