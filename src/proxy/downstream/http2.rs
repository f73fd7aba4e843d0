//! The settings of HTTP/2 client connections, and how one stream is aborted.
//!
//! hyper runs each stream in a task of its own. While flow control blocks the stream, that task
//! does not poll the response's body, so the body cannot end it. Dropping the task does, and so the
//! executor here runs each one beside its [`StreamAbort`].

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use hyper::server::conn::http2::Builder;

use super::{Client, ClientConnection};
use crate::net::MAX_BUFFER_BYTES;
use crate::usage::UseGuard;

const MAX_STREAMS: u32 = 1000;
/// A stream's flow-control window, which is the most of a request's body that is held for an
/// upstream that does not read. An upload takes a round trip for each such part.
pub const MAX_UNREAD_UPLOAD_BYTES: u32 = 112 << 10;
/// hyper does not show what flow control is holding back, so an abort allows it this round trip.
const ABORT_DELAY: Duration = Duration::from_millis(100);

tokio::task_local! {
    static STREAM: Rc<StreamAbort>;
}

pub fn http2_builder(connection: Rc<ClientConnection>) -> Builder<StreamExecutor> {
    let mut builder = Builder::new(StreamExecutor(connection));
    builder
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        // With the default, a client that cancels a batch of requests loses the whole connection.
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .initial_stream_window_size(MAX_UNREAD_UPLOAD_BYTES)
        // There is room for all streams, so that an upstream that does not read blocks no other upload.
        .initial_connection_window_size(MAX_STREAMS * MAX_UNREAD_UPLOAD_BYTES)
        .max_header_list_size(MAX_BUFFER_BYTES as u32)
        .max_send_buf_size(MAX_BUFFER_BYTES);
    builder
}

/// Returns the client of the stream whose task is running.
pub fn current_stream(connection: Rc<ClientConnection>) -> Client {
    Client { connection, stream: STREAM.try_get().ok() }
}

#[derive(Debug, thiserror::Error)]
#[error("the response was aborted")]
pub struct StreamAborted;

/// Ready in the last poll of an aborted stream's task, and never in HTTP/1. A body that fails with
/// this gives the reset the code `INTERNAL_ERROR`, where a dropped task has `CANCEL`.
pub fn poll_stream_aborted() -> Poll<StreamAborted> {
    let is_due = STREAM.try_with(|abort| abort.is_due.get()).unwrap_or(false);
    if is_due { Poll::Ready(StreamAborted) } else { Poll::Pending }
}

#[derive(Default)]
pub struct StreamAbort {
    deadline: Cell<Option<Instant>>,
    is_due: Cell<bool>,
    task: RefCell<Option<Waker>>,
}

impl StreamAbort {
    pub fn begin(&self, deadline: Instant) {
        self.deadline.set(Some(deadline));
        self.task.take().into_iter().for_each(Waker::wake);
    }

    /// Completes when the stream is to be reset.
    async fn wait_until_due(&self, connection: &ClientConnection) {
        let deadline = poll_fn(|cx| {
            self.task.borrow_mut().get_or_insert_with(|| cx.waker().clone());
            self.deadline.get().map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        while !self.is_due.get() {
            // The timer is boxed, so that a stream which is not aborted reserves no memory for it.
            Box::pin(tokio::time::sleep(ABORT_DELAY)).await;
            self.is_due.set(connection.may_abort(deadline));
        }
    }
}

#[derive(Clone)]
pub struct StreamExecutor(Rc<ClientConnection>);

impl<F: Future + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let (abort, connection) = (Rc::<StreamAbort>::default(), self.0.clone());
        // It is boxed, because the `async` block would otherwise reserve memory for two copies of it.
        let mut stream = Box::pin(STREAM.scope(abort.clone(), stream));
        tokio::task::spawn_local(async move {
            tokio::select! {
                biased;
                _ = &mut stream => return,
                () = abort.wait_until_due(&connection) => {}
            }
            poll_fn(|cx| Poll::Ready(stream.as_mut().poll(cx).is_ready())).await;
        });
    }
}

/// A chunk of a response, which counts as unsent until h2 has written it. A request ends with its
/// last chunk, which flow control may then hold back, and h2 does not say so.
pub struct TrackedChunk {
    bytes: Bytes,
    _unsent: UseGuard,
}

impl TrackedChunk {
    pub fn new(bytes: Bytes, connection: &ClientConnection) -> Self {
        Self { bytes, _unsent: connection.unsent_chunks.add_user() }
    }
}

impl Buf for TrackedChunk {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
