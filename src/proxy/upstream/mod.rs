//! The upstream's side: connections, their pool, and sending a request with its body.

mod http1;
mod http2;
mod inline_waker;
mod pool;
mod request_body;
mod reuse;

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::UPGRADE;
use http::{Request, Response};
use hyper::body::{Body, Frame, Incoming};

pub use pool::Pool;
pub use request_body::{RequestBody, has_no_more_data};

use super::driver::RequestHandle;
use crate::measure::dialect;
use crate::net::{self, Connected, Transport, describe_error};
use crate::request::{Event, RequestError};
use http1::Http1Connection;
use http2::Http2Connection;
use pool::Connection;

struct SendError {
    cause: hyper::Error,
    /// The request, if none of it was written.
    unsent: Option<Box<Request<Box<RequestBody>>>>,
}

/// A connection that is in use for one response. Dropping it and the body closes an HTTP/1.1
/// connection, and resets an HTTP/2 stream.
pub struct PooledConnection {
    connection: Connection,
    pool: Rc<Pool>,
}

impl PooledConnection {
    pub fn poll_frame(
        &mut self,
        body: &mut Incoming,
        cx: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let mut body = Pin::new(body);
        match &mut self.connection {
            Connection::Http1(connection) => {
                connection.drive(cx, |cx| body.as_mut().poll_frame(cx))
            }
            Connection::Http2(_) => body.poll_frame(cx),
        }
    }

    /// Returns the connection to the pool. Both bodies must have ended.
    pub fn release(self) {
        self.pool.put(self.connection);
    }

    /// After a `101`, returns the transport and whatever has been read after that head.
    pub async fn upgrade(self) -> Option<(Transport, Bytes)> {
        match self.connection {
            Connection::Http1(connection) => Some(connection.upgrade().await),
            Connection::Http2(_) => None,
        }
    }
}

/// Sends a request, and waits for the head of its response. `None` means that it failed, which has
/// been reported to `request`.
///
/// It is tried on another connection only if hyper returns it unsent. A request that may have
/// reached the upstream may have been billed.
pub async fn send(
    pool: &Rc<Pool>,
    mut message: Request<Box<RequestBody>>,
    request: &RequestHandle,
) -> Option<(Response<Incoming>, PooledConnection)> {
    let allow_http2 = pool.route().http2 && !message.headers().contains_key(UPGRADE);
    loop {
        let mut connection = pool.take(allow_http2);
        let is_reused = connection.is_some();
        if !is_reused {
            // Boxed, so that the usual request does not reserve memory for a handshake's state.
            connection = Box::pin(connect(pool, allow_http2, message.body_mut(), request)).await;
        }
        let Some(mut connection) = connection else {
            Box::pin(message.into_body().discard()).await;
            return None;
        };
        request.report(Event::Connected { peer: connection.peer(), is_reused });
        if message.body().is_end_stream() {
            request.report(Event::UploadProgress { is_last: true });
        }
        let result = match &mut connection {
            Connection::Http1(connection) => connection.send(message).await,
            Connection::Http2(stream) => {
                Box::pin(stream.send(&pool.route().upstream.origin, message)).await
            }
        };
        match result {
            Ok(response) => {
                if dialect::server_needs_reuse_delay(response.headers()) {
                    pool.delay_reuse();
                }
                return Some((response, PooledConnection { connection, pool: pool.clone() }));
            }
            Err(SendError { unsent: Some(unsent), .. }) if is_reused => message = *unsent,
            Err(SendError { cause, .. }) => {
                request.report(Event::Error(net::response_error(&cause)));
                // The upstream was probably closing this connection as the request went out.
                if is_reused && request.error().is_some_and(|error| !error.is_clients_fault()) {
                    pool.delay_reuse();
                }
                return None;
            }
        }
    }
}

/// Opens a connection, and reads the start of the body meanwhile. `None` means that it failed.
async fn connect(
    pool: &Pool,
    allow_http2: bool,
    body: &mut RequestBody,
    request: &RequestHandle,
) -> Option<Connection> {
    request.report(Event::ConnectStarted);
    let result = tokio::select! {
        biased;
        () = body.read_ahead() => return None,
        result = open_connection(pool, allow_http2) => result,
        () = request.tick_at_deadline() => return None,
    };
    let connection = result.map_err(|error| request.report(Event::Error(error))).ok();
    // The worker's own tick may have timed the request out just now, and it must then not be sent.
    connection.filter(|_| request.error().is_none())
}

async fn open_connection(pool: &Pool, allow_http2: bool) -> Result<Connection, RequestError> {
    let Connected { transport, peer, is_http2 } = net::connect(pool.route(), allow_http2).await?;
    let opened = if is_http2 {
        let opened = Box::pin(Http2Connection::handshake(transport, peer)).await;
        opened.map(|connection| pool.add_http2(connection))
    } else {
        Http1Connection::handshake(transport, peer).await.map(Connection::Http1)
    };
    opened.map_err(|error| RequestError::UpstreamUnreachable(describe_error(&error)))
}
