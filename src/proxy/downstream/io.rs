//! A client's socket, which reports its reads and blocked writes to the connection's timeouts.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::ClientConnection;
use crate::net::Transport;

pub struct ClientIo {
    transport: Transport,
    connection: Rc<ClientConnection>,
}

impl ClientIo {
    pub(super) fn new(transport: Transport, connection: Rc<ClientConnection>) -> Self {
        Self { transport, connection }
    }

    /// A write to this is not reported, which saves each token a cache miss on the timeouts. So one
    /// that is pending must be tried again through `self`.
    pub fn transport(&mut self) -> &mut Transport {
        &mut self.transport
    }

    /// Makes these bytes the next to be read.
    pub fn put_back(&mut self, bytes: &[u8]) {
        self.transport.put_back(bytes);
    }

    /// Waits for the first bytes of a request. `false` if the client closes the connection instead.
    pub fn poll_has_request(&mut self, cx: &mut Context) -> Poll<io::Result<bool>> {
        self.transport.poll_has_bytes(cx)
    }

    /// Ready if the client leaves during a response. Once it has sent the start of another request,
    /// nothing more is read and nothing will wake this, so only a failed write can show that.
    pub fn poll_disconnected(&mut self, cx: &mut Context) -> Poll<()> {
        match ready!(self.transport.poll_has_bytes(cx)) {
            Ok(true) => Poll::Pending,
            Ok(false) | Err(_) => Poll::Ready(()),
        }
    }

    /// Closing a socket that has unread bytes resets it, and the client may then lose the response.
    /// So while the client `is_still_sending`, its bytes are discarded until the linger timeout.
    pub async fn close(mut self, is_still_sending: bool) {
        self.connection.timeouts.borrow_mut().on_linger_start(Instant::now());
        if self.shutdown().await.is_ok() && is_still_sending {
            let _ = tokio::io::copy(&mut self, &mut tokio::io::sink()).await;
        }
    }

    fn report_write(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let (Poll::Ready(Ok(bytes)), true) = (&result, self.connection.is_http2()) {
            self.connection.timeouts.borrow_mut().on_http2_write(*bytes, Instant::now());
        }
        self.report_readiness(result)
    }

    fn report_readiness<T>(&self, result: Poll<T>) -> Poll<T> {
        let mut timeouts = self.connection.timeouts.borrow_mut();
        match result {
            Poll::Ready(_) => timeouts.on_write(),
            Poll::Pending => timeouts.on_write_blocked(Instant::now()),
        }
        result
    }
}

impl AsyncRead for ClientIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.transport).poll_read(cx, buffer));
        self.connection.timeouts.borrow_mut().on_read(Instant::now());
        Poll::Ready(result)
    }
}

impl AsyncWrite for ClientIo {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Some(held) = &mut *self.connection.held_writes.borrow_mut() {
            return Poll::Ready(io::Write::write(held, bytes));
        }
        let result = Pin::new(&mut self.transport).poll_write(cx, bytes);
        self.report_write(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if let Some(held) = &mut *self.connection.held_writes.borrow_mut() {
            return Poll::Ready(io::Write::write_vectored(held, slices));
        }
        let result = Pin::new(&mut self.transport).poll_write_vectored(cx, slices);
        self.report_write(result)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.transport).poll_flush(cx);
        self.report_readiness(result)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
