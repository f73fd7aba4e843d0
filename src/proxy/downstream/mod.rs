//! The client's side: its connections, their sockets and their timeouts.

mod handshake;
mod http2;
mod io;
mod timeouts;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

pub use handshake::handshake;
pub use http2::{current_stream, http2_builder};
pub use io::ClientIo;
pub use timeouts::CloseReason;

use http2::UnsentChunks;
use timeouts::{Action, ConnectionTimeouts};

/// The state of one client connection, which its socket, its requests and its worker share.
pub struct ClientConnection {
    timeouts: RefCell<ConnectionTimeouts>,
    /// The latest request's body has not all been read.
    pub has_unread_body: Cell<bool>,
    /// The latest response is to be the last, so that the descriptor is freed.
    pub is_closing: Cell<bool>,
    /// Only HTTP/2 counts them.
    pub unsent_chunks: UnsentChunks,
    close_reason: Cell<Option<CloseReason>>,
    is_shutdown_requested: Cell<bool>,
    should_free_buffers: Cell<bool>,
    /// The connection's task, which is woken to close, shut down or free buffers. With a `Notify`
    /// for each, every token would take a lock.
    task: RefCell<Waker>,
    /// While this is present, writes go here and not to the socket.
    held_writes: RefCell<Option<Vec<u8>>>,
}

impl ClientConnection {
    pub fn new() -> Self {
        Self {
            timeouts: RefCell::new(ConnectionTimeouts::new(Instant::now())),
            has_unread_body: Cell::new(false),
            is_closing: Cell::new(false),
            unsent_chunks: UnsentChunks::default(),
            close_reason: Cell::new(None),
            is_shutdown_requested: Cell::new(false),
            should_free_buffers: Cell::new(false),
            task: RefCell::new(Waker::noop().clone()),
            held_writes: RefCell::new(None),
        }
    }

    pub fn is_http2(&self) -> bool {
        self.timeouts.borrow().is_http2()
    }

    /// Whether bytes for the client are waiting for room in its socket.
    pub fn is_write_blocked(&self) -> bool {
        self.timeouts.borrow().is_write_blocked()
    }

    /// Keeps the head that hyper is about to write, so that a relay can send it with the body.
    pub fn hold_writes(&self) {
        self.held_writes.replace(Some(Vec::new()));
    }

    pub fn has_held_writes(&self) -> bool {
        self.held_writes.borrow().as_ref().is_some_and(|held| !held.is_empty())
    }

    /// Later writes go to the socket again.
    pub fn take_held_writes(&self) -> Vec<u8> {
        self.held_writes.take().unwrap_or_default()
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
        if !self.unsent_chunks.is_empty() {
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
        since.filter(|&since| since <= now && self.unsent_chunks.is_empty())
    }

    pub fn close(&self, reason: CloseReason) {
        self.close_reason.set(Some(reason));
        self.task.borrow().wake_by_ref();
    }

    /// Ready when the connection is to be dropped.
    pub fn poll_force_close(&self, cx: &Context) -> Poll<CloseReason> {
        match self.close_reason.take() {
            // A request has arrived since the connection was chosen.
            Some(CloseReason::Evicted) if self.evictable_since(Instant::now()).is_none() => {}
            Some(reason) => return Poll::Ready(reason),
            None => {}
        }
        self.wait(cx)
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
    /// In HTTP/2, notifying this resets the request's stream.
    stream_reset: Option<Rc<Notify>>,
}

impl Client {
    pub fn http1(connection: Rc<ClientConnection>) -> Self {
        Self { connection, stream_reset: None }
    }

    /// While its socket is full, the last time that it took any bytes. `None` in HTTP/2, where
    /// those may have been another stream's.
    pub fn last_read_while_blocked(&self) -> Option<Instant> {
        let timeouts = self.connection.timeouts.borrow();
        timeouts.write_blocked_since().filter(|_| !timeouts.is_http2())
    }

    /// Drops the response at once: in HTTP/2 its stream, and in HTTP/1 the whole connection.
    pub fn abort(&self) {
        match &self.stream_reset {
            Some(reset) => reset.notify_one(),
            None => self.connection.close(CloseReason::Aborted),
        }
    }
}
