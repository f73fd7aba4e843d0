//! The state of one client connection, and the socket wrapper that keeps it current.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

use super::transport::Transport;

/// Outlasts the idle timeouts of load balancers (60 s, or 600 s at Google), so that they close first.
const KEEP_ALIVE: Duration = Duration::from_mins(11);
const HEAD_DEADLINE: Duration = Duration::from_secs(30);
/// How long a client may hold a request up, by not sending its body or not reading the response.
pub const PATIENCE: Duration = Duration::from_mins(15);
/// During a drain, how long a connection with no request is kept: one that is between requests,
/// one whose request may be on its way, and one that has yet to acknowledge a GOAWAY.
const CLOSING_IDLE: Duration = Duration::from_millis(100);
const CLOSING_HEAD: Duration = Duration::from_secs(1);
const CLOSING_HTTP2: Duration = Duration::from_secs(30);

/// The GOAWAY with which an HTTP/2 connection's drain begins.
#[derive(Clone, Copy, PartialEq)]
enum Farewell {
    NotSaid,
    Unanswered(Instant),
    Answered,
}

pub struct Client {
    is_http2: Cell<bool>,
    open_requests: Cell<usize>,
    idle_since: Cell<Instant>,
    /// Since when a request's head has been awaited.
    head_since: Cell<Option<Instant>>,
    /// Since when the socket has taken no more bytes.
    blocked_since: Cell<Option<Instant>>,
    /// A request was answered before all of its body had been read.
    pub has_unread_upload: Cell<bool>,
    dismissed: Notify,
    last_call: Notify,
    farewell: Cell<Farewell>,
}

impl Client {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            open_requests: Cell::new(0),
            idle_since: Cell::new(now),
            head_since: Cell::new(Some(now)),
            blocked_since: Cell::new(None),
            has_unread_upload: Cell::new(false),
            dismissed: Notify::new(),
            last_call: Notify::new(),
            farewell: Cell::new(Farewell::NotSaid),
            is_http2: Cell::new(false),
        }
    }

    /// Reads between its requests are then no sign of a head on its way.
    pub fn speaks_http2(&self) {
        self.is_http2.set(true);
        self.head_since.set(None);
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2.get()
    }

    pub fn begin_request(&self) {
        self.open_requests.update(|open| open + 1);
        self.head_since.set(None);
    }

    pub fn end_request(&self) {
        self.open_requests.update(|open| open - 1);
        self.idle_since.set(Instant::now());
    }

    /// Whether bytes for the client are waiting for room in its socket.
    pub fn is_blocked(&self) -> bool {
        self.blocked_since.get().is_some()
    }

    /// Dismisses a client that has overstayed.
    pub fn sweep(&self, now: Instant, is_closing: bool) {
        let exceeds = |since: Option<Instant>, limit| {
            since.is_some_and(|since| now.saturating_duration_since(since) >= limit)
        };
        let is_idle = self.open_requests.get() == 0 && !self.is_blocked();
        let (head_limit, idle_limit) = match (is_closing, self.head_since.get()) {
            (false, _) => (HEAD_DEADLINE, KEEP_ALIVE),
            (true, None) if !self.is_http2() => (CLOSING_HEAD, CLOSING_IDLE),
            (true, _) => (CLOSING_HEAD, KEEP_ALIVE),
        };
        if is_closing && self.is_http2() && self.farewell.get() == Farewell::NotSaid {
            self.farewell.set(Farewell::Unanswered(now));
            self.last_call.notify_one();
        }
        // One that answers is left to hyper, which alone knows what flow control still holds back.
        let ignored_since = match self.farewell.get() {
            Farewell::Unanswered(since) if is_idle => Some(since),
            _ => None,
        };
        if exceeds(ignored_since, CLOSING_HTTP2)
            || exceeds(self.blocked_since.get(), PATIENCE)
            || exceeds(self.head_since.get(), head_limit)
            || exceeds(is_idle.then(|| self.idle_since.get()), idle_limit)
        {
            self.dismissed.notify_one();
        }
    }

    /// Completes when the client is to be told to start no more requests.
    pub async fn last_call(&self) {
        self.last_call.notified().await;
    }

    /// Completes when the connection is to be dropped.
    pub async fn dismissal(&self) {
        self.dismissed.notified().await;
    }
}

pub struct ClientIo {
    pub transport: Transport,
    pub client: Rc<Client>,
}

impl ClientIo {
    fn note_write<T>(&self, result: Poll<T>) -> Poll<T> {
        let blocked_since = &self.client.blocked_since;
        blocked_since
            .set(result.is_pending().then(|| blocked_since.get().unwrap_or_else(Instant::now)));
        result
    }
}

impl AsyncRead for ClientIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.transport).poll_read(cx, buffer);
        let client = &self.client;
        if result.is_ready() && client.farewell.get() != Farewell::NotSaid {
            client.farewell.set(Farewell::Answered);
        }
        let is_between_requests = client.open_requests.get() == 0 && !client.is_http2();
        if result.is_ready() && is_between_requests && client.head_since.get().is_none() {
            client.head_since.set(Some(Instant::now()));
        }
        result
    }
}

impl AsyncWrite for ClientIo {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.transport).poll_write(cx, bytes);
        self.note_write(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.transport).poll_write_vectored(cx, slices);
        self.note_write(result)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.transport).poll_flush(cx);
        self.note_write(result)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
