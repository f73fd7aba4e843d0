//! An HTTP/2 connection to an upstream, which many requests share.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use http::header::{CONNECTION, HOST, TRANSFER_ENCODING};
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;

use super::SendError;
use super::request_body::RequestBody;
use crate::net::{MAX_BUFFER_BYTES, Transport};

/// One lost packet delays every stream on a connection, so no more than this share one.
const MAX_STREAMS: usize = 100;
/// The most that is held for a client that does not read.
const STREAM_WINDOW: u32 = 128 << 10;
/// Large enough that blocked streams cannot exhaust it, or the budget for small frames that h2
/// derives from it. It reserves no memory.
const CONNECTION_WINDOW: u32 = 1 << 30;

type Driver = Connection<TokioIo<Transport>, Box<RequestBody>, LocalExecutor>;

/// Lets hyper spawn a connection's tasks on the current worker.
#[derive(Clone, Copy)]
struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

pub struct Http2Connection {
    peer: Option<SocketAddr>,
    pub opened: Instant,
    open_streams: Cell<usize>,
    /// When its latest stream ended.
    last_used: Cell<Instant>,
    sender: SendRequest<Box<RequestBody>>,
    /// Shared with the task that runs it, to ask for the upstream's limit. `None` once closed.
    driver: Rc<RefCell<Option<Driver>>>,
}

impl Http2Connection {
    pub async fn handshake(
        transport: Transport,
        peer: Option<SocketAddr>,
    ) -> hyper::Result<Rc<Self>> {
        let (sender, driver) = Builder::new(LocalExecutor)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            // Until the upstream has stated its limit, a second stream might be refused.
            .initial_max_send_streams(1)
            .max_header_list_size(MAX_BUFFER_BYTES as u32)
            .max_send_buf_size(MAX_BUFFER_BYTES)
            .handshake(TokioIo::new(transport))
            .await?;
        let driver = Rc::new(RefCell::new(Some(driver)));
        let running = driver.clone();
        tokio::task::spawn_local(poll_fn(move |cx| {
            let mut slot = running.borrow_mut();
            if slot.as_mut().is_some_and(|driver| Pin::new(driver).poll(cx).is_pending()) {
                return Poll::Pending;
            }
            *slot = None;
            Poll::Ready(())
        }));
        let now = Instant::now();
        Ok(Rc::new(Self {
            peer,
            opened: now,
            open_streams: Cell::new(0),
            last_used: Cell::new(now),
            sender,
            driver,
        }))
    }

    /// Whether it can carry one more request. Beyond the upstream's limit, hyper would queue that.
    pub fn has_room(&self) -> bool {
        let limit = self.driver.borrow().as_ref().map_or(0, Driver::current_max_send_streams);
        self.open_streams.get() < limit.min(MAX_STREAMS)
    }

    /// `None` while it carries a request.
    pub fn idle_since(&self) -> Option<Instant> {
        (self.open_streams.get() == 0).then(|| self.last_used.get())
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }
}

/// One request's use of a connection. It counts towards the connection's limit until it is dropped.
pub struct Http2Stream(Rc<Http2Connection>);

impl Drop for Http2Stream {
    fn drop(&mut self) {
        self.0.open_streams.update(|open| open - 1);
        self.0.last_used.set(Instant::now());
    }
}

impl Http2Stream {
    pub fn new(connection: Rc<Http2Connection>) -> Self {
        connection.open_streams.update(|open| open + 1);
        Self(connection)
    }

    pub fn peer(&self) -> Option<SocketAddr> {
        self.0.peer
    }

    /// `request` is in HTTP/1.1's form, and so is one that comes back unsent.
    pub async fn send(
        &self,
        origin: &Uri,
        request: Request<Box<RequestBody>>,
    ) -> Result<Response<Incoming>, SendError> {
        let (original, body) = request.into_parts();
        let mut head = original.clone();
        let mut uri = origin.clone().into_parts();
        uri.path_and_query = head.uri.path_and_query().cloned();
        head.uri = Uri::from_parts(uri).unwrap_or(head.uri);
        for name in [HOST, CONNECTION, TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        let sent = self.0.sender.clone().try_send_request(Request::from_parts(head, body)).await;
        sent.map_err(|mut error| SendError {
            unsent: error
                .take_message()
                .map(|unsent| Box::new(Request::from_parts(original, unsent.into_body()))),
            cause: error.into_error(),
        })
    }
}
