//! The client's side: its connections, their sockets and their timeouts.

mod handshake;
mod http2;
mod io;
mod timeouts;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;

pub use handshake::handshake;
pub use http2::{
    MAX_UNREAD_UPLOAD_BYTES, StreamAborted, TrackedChunk, current_stream, http2_builder,
    poll_stream_aborted,
};
pub use io::ClientIo;

use crate::net::has_unread_bytes;
use crate::usage::UseCount;
use http2::StreamAbort;
use timeouts::{Action, CloseReason, ConnectionTimeouts};

/// The state of one client connection, which its socket, its requests and its worker share.
pub struct ClientConnection {
    timeouts: RefCell<ConnectionTimeouts>,
    /// The latest request's body has not all been read.
    pub has_unread_body: Cell<bool>,
    /// The latest response is to be the last, so that its descriptor and memory are freed.
    pub is_closing: Cell<bool>,
    /// Each [`TrackedChunk`] is a user. Only HTTP/2 has them.
    unsent_chunks: UseCount,
    close_reason: Cell<Option<CloseReason>>,
    /// Present once an HTTP/1 response has been aborted. See [`Client::abort`].
    abort_deadline: Cell<Option<Instant>>,
    is_chosen_for_eviction: Cell<bool>,
    is_shutdown_requested: Cell<bool>,
    should_free_buffers: Cell<bool>,
    /// The connection's task, which is woken to close, shut down or free buffers. With a `Notify`
    /// for each, every token would take a lock.
    task: RefCell<Waker>,
}

impl ClientConnection {
    pub fn new() -> Self {
        Self {
            timeouts: RefCell::new(ConnectionTimeouts::new(Instant::now())),
            has_unread_body: Cell::new(false),
            is_closing: Cell::new(false),
            unsent_chunks: UseCount::default(),
            close_reason: Cell::new(None),
            abort_deadline: Cell::new(None),
            is_chosen_for_eviction: Cell::new(false),
            is_shutdown_requested: Cell::new(false),
            should_free_buffers: Cell::new(false),
            task: RefCell::new(Waker::noop().clone()),
        }
    }

    pub fn is_http2(&self) -> bool {
        self.timeouts.borrow().is_http2()
    }

    /// Whether bytes for the client are waiting for room in its socket.
    pub fn is_write_blocked(&self) -> bool {
        self.timeouts.borrow().is_write_blocked()
    }

    pub fn on_request_start(&self) {
        self.should_free_buffers.set(false);
        self.timeouts.borrow_mut().on_request_start();
    }

    pub fn on_request_end(&self, now: Instant) {
        self.timeouts.borrow_mut().on_request_end(now);
    }

    /// Closes the connection if one of its timeouts has expired. During a drain, it also starts the
    /// graceful shutdown of an HTTP/2 connection or a WebSocket.
    pub fn check_timeouts(&self, now: Instant, client_timeout: Duration, is_closing_idle: bool) {
        let mut timeouts = self.timeouts.borrow_mut();
        if self.unsent_chunks.is_in_use() {
            timeouts.on_still_reading(now);
        }
        match timeouts.check(now, client_timeout, is_closing_idle) {
            Some(Action::Close(reason)) => self.close(reason),
            Some(Action::SendGoAway) => self.signal(&self.is_shutdown_requested),
            None if is_closing_idle && !timeouts.is_http2() => {
                self.signal(&self.is_shutdown_requested)
            }
            None if timeouts.should_free_buffers(now) => self.signal(&self.should_free_buffers),
            None => {}
        }
    }

    fn signal(&self, flag: &Cell<bool>) {
        if !flag.replace(true) {
            self.task.borrow().wake_by_ref();
        }
    }

    /// Since when it may be closed to free its descriptor. `None` while it is in use.
    pub fn evictable_since(&self, now: Instant) -> Option<Instant> {
        let since = self.timeouts.borrow().evictable_from();
        since.filter(|&since| since <= now && !self.unsent_chunks.is_in_use())
    }

    /// Closes the connection the next time that a read finds nothing, if it is still idle then.
    pub fn evict(&self) {
        self.signal(&self.is_chosen_for_eviction);
    }

    /// The runtime's view of a socket is out of date after a pause, so an eviction asks the kernel
    /// whether a request is waiting there.
    fn on_read_pending(&self, socket: &TcpStream) {
        if self.is_chosen_for_eviction.take()
            && self.evictable_since(Instant::now()).is_some()
            && !has_unread_bytes(socket)
        {
            self.close(CloseReason::Evicted);
        }
    }

    fn close(&self, reason: CloseReason) {
        self.close_reason.set(Some(reason));
        self.task.borrow().wake_by_ref();
    }

    /// Ready when the connection is to be dropped. Poll this after whatever writes to it.
    pub fn poll_force_close(&self, cx: &Context) -> Poll<CloseReason> {
        if self.abort_deadline.get().is_some_and(|deadline| self.may_abort(deadline)) {
            return Poll::Ready(CloseReason::Aborted);
        }
        self.close_reason.take().map_or_else(|| self.wait(cx), Poll::Ready)
    }

    /// Whether the socket has taken all that was written, or has had until `deadline` to do so.
    fn may_abort(&self, deadline: Instant) -> bool {
        !self.is_write_blocked() || Instant::now() >= deadline
    }

    /// Ready when an HTTP/2 or WebSocket client is to be told to start no more requests.
    pub fn poll_graceful_shutdown(&self, cx: &Context) -> Poll<()> {
        if self.is_shutdown_requested.get() { Poll::Ready(()) } else { self.wait(cx) }
    }

    /// Ready when an HTTP/1 connection has been idle for long enough to free its buffers.
    pub fn poll_idle(&self, cx: &Context) -> Poll<()> {
        if self.should_free_buffers.get()
            && self.timeouts.borrow().should_free_buffers(Instant::now())
        {
            Poll::Ready(())
        } else {
            self.should_free_buffers.set(false);
            self.wait(cx)
        }
    }

    fn wait<T>(&self, cx: &Context) -> Poll<T> {
        self.task.borrow_mut().clone_from(cx.waker());
        Poll::Pending
    }
}

/// The client of one request.
#[derive(Clone)]
pub struct Client {
    pub connection: Rc<ClientConnection>,
    /// Present in HTTP/2.
    stream: Option<Rc<StreamAbort>>,
}

impl Client {
    pub fn http1(connection: Rc<ClientConnection>) -> Self {
        Self { connection, stream: None }
    }

    /// While its socket is full, the last time that it took any bytes. `None` in HTTP/2, where
    /// those may have been another stream's.
    pub fn last_read_while_blocked(&self) -> Option<Instant> {
        let timeouts = self.connection.timeouts.borrow();
        timeouts.write_blocked_since().filter(|_| !timeouts.is_http2())
    }

    /// This is the only way to end a response so that its client can tell that it is incomplete. It
    /// closes an HTTP/1 connection, and resets an HTTP/2 stream.
    ///
    /// The client first gets what has already been read, unless it has not taken that by `deadline`.
    /// Call this again once that has passed.
    pub fn abort(&self, deadline: Instant) {
        match &self.stream {
            Some(stream) => stream.begin(deadline),
            None => {
                self.connection.abort_deadline.set(Some(deadline));
                self.connection.task.borrow().wake_by_ref();
            }
        }
    }
}
