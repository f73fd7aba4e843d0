//! An HTTP/1.1 connection to an upstream.
//!
//! It has no task of its own: the client's task drives it. So a token goes from one socket to the
//! other in a single wake-up, and is stamped as it is read.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, Connection, Parts, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::SendError;
use super::wakes::Wakes;
use crate::proxy::transport::{MAX_BUFFER, Transport};
use crate::proxy::upload::Upload;

pub struct Http1 {
    pub peer: Option<SocketAddr>,
    pub opened: Instant,
    sender: SendRequest<Box<Upload>>,
    /// `None` once it has failed or closed, which hands back any request that it has not sent.
    connection: Option<Connection<TokioIo<ReadFirst>, Box<Upload>>>,
    /// What is left of it once it has stopped speaking HTTP.
    remains: Option<(Transport, Bytes)>,
    wakes: Wakes,
}

impl Http1 {
    pub async fn handshake(
        transport: Transport,
        peer: Option<SocketAddr>,
    ) -> hyper::Result<Box<Self>> {
        let io = TokioIo::new(ReadFirst(transport));
        let (sender, connection) = Builder::new()
            .preserve_header_case(true)
            .max_buf_size(MAX_BUFFER)
            .handshake(io)
            .await?;
        Ok(Box::new(Self {
            peer,
            opened: Instant::now(),
            sender,
            connection: Some(connection),
            remains: None,
            wakes: Wakes::new(),
        }))
    }

    /// Runs the connection for the sake of `poll`, which waits on something that it produces.
    pub fn drive<T>(
        &mut self,
        cx: &mut Context,
        mut poll: impl FnMut(&mut SendRequest<Box<Upload>>, &mut Context) -> Poll<T>,
    ) -> Poll<T> {
        self.wakes.poll(cx, |cx| {
            // An error reaches the response or its body as well.
            let is_over =
                |connection: &mut Connection<_, _>| connection.poll_without_shutdown(cx).is_ready();
            if let Some(connection) = self.connection.take_if(is_over) {
                let Parts { io, read_buf, .. } = connection.into_parts();
                self.remains = Some((io.into_inner().0, read_buf));
            }
            poll(&mut self.sender, cx)
        })
    }

    /// Catches up on what happened while idle, such as the upstream closing its end.
    fn refresh(&mut self) {
        let _ = self.drive(&mut Context::from_waker(Waker::noop()), |_, _| Poll::Ready(()));
    }

    /// As of the last call of `is_closed`.
    pub fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }

    pub fn is_closed(&mut self) -> bool {
        self.refresh();
        self.connection.is_none()
    }

    pub async fn send(
        &mut self,
        request: Request<Box<Upload>>,
    ) -> Result<Response<Incoming>, SendError> {
        let mut response = pin!(self.sender.try_send_request(request));
        let answer = poll_fn(|cx| self.drive(cx, |_, cx| response.as_mut().poll(cx))).await;
        answer.map_err(|mut error| SendError {
            unsent: error.take_message().map(Box::new),
            cause: error.into_error(),
        })
    }

    /// After a `101`, waits for hyper to let go of the transport.
    pub async fn upgrade(mut self: Box<Self>) -> (Transport, Bytes) {
        poll_fn(|cx| {
            let _ = self.drive(cx, |_, _| Poll::<()>::Pending);
            self.remains.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Leaves a broken connection for the read side to report. An upstream that refuses a request in
/// mid-upload answers and closes, and its answer must win over the write that then fails.
struct ReadFirst(Transport);

fn hold_back<T>(result: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    match &result {
        Poll::Ready(Err(error))
            if matches!(
                error.kind(),
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
            ) =>
        {
            Poll::Pending
        }
        _ => result,
    }
}

impl AsyncRead for ReadFirst {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.0).poll_read(cx, buffer) {
            // Many servers close TLS without a farewell. HTTP's own framing shows a real cut.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Poll::Ready(Ok(()))
            }
            result => result,
        }
    }
}

impl AsyncWrite for ReadFirst {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        hold_back(Pin::new(&mut self.0).poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        hold_back(Pin::new(&mut self.0).poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        hold_back(Pin::new(&mut self.0).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
