//! Connections to upstreams, and the rule for when a request may be sent again.

mod connect;
mod http1;
mod http2;
mod pool;
mod wakes;

use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http::header::{SERVER, UPGRADE};
use http::{Request, Response};
use hyper::body::{Body, Frame, Incoming};

pub use connect::connect;
pub use pool::Pool;

use super::exchange::SharedExchange;
use super::failure::{Failure, causes};
use super::routing::Route;
use super::transport::Transport;
use super::upload::Upload;
use connect::Connected;
use http1::Http1;
use http2::Http2;

enum Connection {
    Http1(Box<Http1>),
    Http2(Rc<Http2>),
}

impl Connection {
    fn peer(&self) -> Option<SocketAddr> {
        match self {
            Self::Http1(connection) => connection.peer,
            Self::Http2(connection) => connection.peer,
        }
    }
}

struct SendError {
    cause: hyper::Error,
    /// The request, if not a byte of it has left.
    unsent: Option<Box<Request<Box<Upload>>>>,
}

/// The use of a connection, for as long as a response's body lasts. Dropping both hangs up.
pub struct Lease {
    connection: Connection,
    route: Rc<Route>,
}

impl Lease {
    pub fn poll_frame(
        &mut self,
        body: &mut Incoming,
        cx: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let mut body = Pin::new(body);
        match &mut self.connection {
            Connection::Http1(connection) => {
                connection.drive(cx, |_, cx| body.as_mut().poll_frame(cx))
            }
            Connection::Http2(_) => body.poll_frame(cx),
        }
    }

    /// Both bodies have ended, so the connection can serve another request.
    pub fn release(self) {
        self.route.pool.put(self.connection);
    }

    /// After a `101`, the connection and whatever has been read past that head.
    pub async fn upgrade(self) -> Option<(Transport, Bytes)> {
        match self.connection {
            Connection::Http1(connection) => Some(connection.upgrade().await),
            Connection::Http2(_) => None,
        }
    }
}

/// Sends a request once. It moves to another connection only if hyper hands it back unsent: a
/// completion that may have reached the upstream may have been billed.
pub async fn send(
    route: &Rc<Route>,
    mut request: Request<Box<Upload>>,
    exchange: &SharedExchange,
) -> Result<(Response<Incoming>, Lease), Failure> {
    let allow_http2 = route.config.http2 && !request.headers().contains_key(UPGRADE);
    loop {
        let (mut connection, took) = match route.pool.take(allow_http2) {
            Some(connection) => (connection, None),
            None => {
                let started = Instant::now();
                // Boxed, so that the usual request does not carry a handshake's state around.
                match Box::pin(open(route, allow_http2, request.body_mut())).await {
                    Ok(connection) => (connection, Some(started.elapsed())),
                    Err(failure) => {
                        Box::pin(request.into_body().skim()).await;
                        return Err(failure);
                    }
                }
            }
        };
        exchange.with(|exchange| {
            exchange.connected(connection.peer(), took);
            if request.body().is_end_stream() {
                exchange.sent(true);
            }
        });
        let answer = match &mut connection {
            Connection::Http1(connection) => connection.send(request).await,
            Connection::Http2(connection) => {
                Box::pin(connection.send(&route.config.upstream.origin, request)).await
            }
        };
        match answer {
            Ok(response) => {
                // It closes after every stream. The pool would learn that, but perhaps from a failure.
                if response.headers().get(SERVER).is_some_and(|server| server == "llama.cpp") {
                    route.pool.expect_closes();
                }
                return Ok((response, Lease { connection, route: route.clone() }));
            }
            Err(SendError { unsent: Some(unsent), .. }) if took.is_none() => request = *unsent,
            Err(SendError { cause, .. }) => {
                if took.is_none() {
                    route.pool.expect_closes();
                }
                return Err(Failure::UpstreamFailed(causes(&cause)));
            }
        }
    }
}

async fn open(
    route: &Route,
    allow_http2: bool,
    upload: &mut Upload,
) -> Result<Connection, Failure> {
    let limit = route.config.connect_timeout;
    let connecting = async {
        let Connected { transport, peer, is_http2 } = connect(&route.config, allow_http2).await?;
        let opened = if is_http2 {
            let opened = Box::pin(Http2::handshake(transport, peer)).await;
            opened.inspect(|connection| route.pool.share(connection.clone())).map(Connection::Http2)
        } else {
            Http1::handshake(transport, peer).await.map(Connection::Http1)
        };
        opened.map_err(|error| Failure::UpstreamUnreachable(causes(&error)))
    };
    let connecting = tokio::time::timeout(limit, connecting);
    tokio::select! {
        biased;
        () = upload.read_ahead() => Err(Failure::UploadFailed),
        opened = connecting => opened.unwrap_or(Err(Failure::ConnectTimeout(limit))),
    }
}
