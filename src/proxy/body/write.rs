//! Writes to a peer that may take only some of the bytes.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use tokio::io::AsyncWrite;

/// Ready once the socket has all of `unsent`, which is advanced past what has been written.
pub fn poll_write_all(
    cx: &mut Context,
    to: &mut (impl AsyncWrite + Unpin),
    unsent: &mut impl Buf,
) -> Poll<io::Result<()>> {
    while unsent.has_remaining() {
        match ready!(Pin::new(&mut *to).poll_write(cx, unsent.chunk()))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => unsent.advance(written),
        }
    }
    Pin::new(to).poll_flush(cx)
}
