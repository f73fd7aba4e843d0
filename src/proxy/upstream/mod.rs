//! Connections to upstreams, and the rule for when a request may be sent again.

mod connect;
mod http1;
mod pool;
mod wakes;

use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Body, Frame, Incoming};

pub use pool::Pool;

use super::exchange::SharedExchange;
use super::failure::{Failure, causes};
use super::routing::Route;
use super::upload::Upload;
use http1::Http1;

/// The use of a connection, for as long as a response's body lasts. Dropping it hangs up.
pub struct Lease {
    connection: Box<Http1>,
    route: Rc<Route>,
}

impl Lease {
    pub fn poll_frame(
        &mut self,
        body: &mut Incoming,
        cx: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.connection.drive(cx, |_, cx| std::pin::Pin::new(&mut *body).poll_frame(cx))
    }

    /// Both bodies have ended, so the connection can serve another request.
    pub fn release(self) {
        self.route.pool.put(self.connection);
    }
}

/// Sends a request once. It moves to another connection only if hyper hands it back unsent: a
/// completion that may have reached the upstream may have been billed.
pub async fn send(
    route: &Rc<Route>,
    mut request: Request<Upload>,
    exchange: &SharedExchange,
) -> Result<(Response<Incoming>, Lease), Failure> {
    loop {
        let (mut connection, took) = match route.pool.take() {
            Some(connection) => (connection, None),
            None => {
                let started = Instant::now();
                // Boxed, so that the usual request does not carry a handshake's state around.
                match Box::pin(open(route, request.body_mut())).await {
                    Ok(connection) => (connection, Some(started.elapsed())),
                    Err(failure) => {
                        Box::pin(request.into_body().skim()).await;
                        return Err(failure);
                    }
                }
            }
        };
        exchange.with(|exchange| {
            exchange.connected(connection.peer, took);
            if request.body().is_end_stream() {
                exchange.sent(true);
            }
        });
        match connection.send(request).await {
            Ok(response) => return Ok((response, Lease { connection, route: route.clone() })),
            Err(mut error) => match error.take_message() {
                Some(unsent) if took.is_none() => request = unsent,
                _ => return Err(Failure::UpstreamFailed(causes(error.error()))),
            },
        }
    }
}

async fn open(route: &Route, upload: &mut Upload) -> Result<Box<Http1>, Failure> {
    let limit = route.config.connect_timeout;
    let connecting = async {
        let (transport, peer) = connect::connect(&route.config).await?;
        Http1::handshake(transport, peer)
            .await
            .map_err(|error| Failure::UpstreamUnreachable(causes(&error)))
    };
    tokio::select! {
        biased;
        () = upload.read_ahead() => Err(Failure::UploadFailed),
        opened = tokio::time::timeout(limit, connecting) => opened.unwrap_or(Err(Failure::ConnectTimeout(limit))),
    }
}
