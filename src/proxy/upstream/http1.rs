//! An HTTP/1.1 connection to an upstream.
//!
//! It has no task of its own: the client's task drives it. So a token goes from one socket to the
//! other in a single wake-up, and is timestamped as it is read.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use http::Response;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, Connection, Parts, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::inline_waker::InlineWaker;
use super::request_body::RequestBody;
use super::{Message, SendError};
use crate::net::{Connected, MAX_BUFFER_BYTES, Transport, is_reset};

pub struct Http1Connection {
    pub peer: Option<SocketAddr>,
    pub opened: Instant,
    /// Why the pool is closing it, for the debug log.
    pub close_reason: Option<&'static str>,
    sender: SendRequest<Box<RequestBody>>,
    /// `None` once it has failed or closed. Dropping it returns any request that it has not sent.
    connection: Option<Connection<TokioIo<UpstreamIo>, Box<RequestBody>>>,
    /// The transport and any unparsed bytes, once hyper is done with the connection.
    released_io: Option<(Transport, Bytes)>,
    waker: InlineWaker,
}

impl Http1Connection {
    pub async fn handshake(
        Connected { transport, peer, .. }: Connected,
    ) -> hyper::Result<Box<Self>> {
        let io = TokioIo::new(UpstreamIo(transport));
        let (sender, connection) = Builder::new()
            .preserve_header_case(true)
            .max_buf_size(MAX_BUFFER_BYTES)
            .handshake(io)
            .await?;
        Ok(Box::new(Self {
            peer,
            opened: Instant::now(),
            close_reason: None,
            sender,
            connection: Some(connection),
            released_io: None,
            waker: InlineWaker::new(),
        }))
    }

    /// Polls the connection and then `poll`, which waits for that connection's output.
    pub fn drive<T>(
        &mut self,
        cx: &mut Context,
        mut poll: impl FnMut(&mut Context) -> Poll<T>,
    ) -> Poll<T> {
        self.waker.poll(cx, |cx| {
            // An error reaches the response or its body as well.
            let is_over =
                |connection: &mut Connection<_, _>| connection.poll_without_shutdown(cx).is_ready();
            if let Some(connection) = self.connection.take_if(is_over) {
                let Parts { io, read_buf, .. } = connection.into_parts();
                self.released_io = Some((io.into_inner().0, read_buf));
            }
            poll(cx)
        })
    }

    /// As of the last call of `poll_is_closed`.
    pub fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }

    /// Polls an idle connection once, without waiting, to see whether the upstream has closed it.
    pub fn poll_is_closed(&mut self) -> bool {
        let _ = self.drive(&mut Context::from_waker(Waker::noop()), |_| Poll::Ready(()));
        self.connection.is_none()
    }

    pub async fn send(&mut self, request: Message) -> Result<Response<Incoming>, SendError> {
        let mut response = pin!(self.sender.try_send_request(request));
        let result = poll_fn(|cx| self.drive(cx, |cx| response.as_mut().poll(cx))).await;
        result.map_err(|mut error| match error.take_message() {
            Some(unsent) => SendError::Unsent(Box::new(unsent), error.into_error()),
            None => SendError::Failed(error.into_error()),
        })
    }

    pub fn close(mut self: Box<Self>, reason: &'static str) {
        self.close_reason = Some(reason);
    }

    /// After a `101`, waits for hyper to release the transport.
    pub async fn upgrade(mut self: Box<Self>) -> (Transport, Bytes) {
        self.close_reason = Some("it became a WebSocket");
        poll_fn(|cx| {
            let _ = self.drive(cx, |_| Poll::<()>::Pending);
            self.released_io.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Drop for Http1Connection {
    fn drop(&mut self) {
        let reason = self.close_reason.unwrap_or(match self.connection {
            Some(_) => "its request did not complete",
            None => "the upstream closed it, or it failed",
        });
        let upstream = self.peer.map(tracing::field::display);
        tracing::debug!(upstream, reason, "Closed an HTTP/1.1 upstream connection");
    }
}

/// An upstream's transport, on which only reads report a closed connection. An upstream that
/// refuses a request during its upload responds and closes. The next write then fails, and hyper
/// would report that error in place of the response.
struct UpstreamIo(Transport);

fn suppress_reset<T>(result: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    match &result {
        Poll::Ready(Err(error)) if is_reset(error) => Poll::Pending,
        _ => result,
    }
}

impl AsyncRead for UpstreamIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.0).poll_read(cx, buffer) {
            // Many servers omit TLS's `close_notify`. HTTP's own framing detects a truncated body.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Poll::Ready(Ok(()))
            }
            result => result,
        }
    }
}

impl AsyncWrite for UpstreamIo {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        suppress_reset(Pin::new(&mut self.0).poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        suppress_reset(Pin::new(&mut self.0).poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        suppress_reset(Pin::new(&mut self.0).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
