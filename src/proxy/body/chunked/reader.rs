//! Reads a chunked body from an upstream that hyper no longer has, for a client that it still has.
//!
//! That is the usual stream to an HTTP/2 client. hyper's own reading would keep its buffers, and
//! would pass each chunk through a channel.

use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use hyper::body::Frame;
use tokio::io::{AsyncRead, ReadBuf};

use super::decoder::ChunkDecoder;
use crate::proxy::body::READ_BYTES;
use crate::proxy::upstream::{BrokenBody, DetachedConnection};

pub struct ChunkedReader {
    upstream: DetachedConnection,
    decoder: ChunkDecoder,
    /// The rest of a read that held several chunks.
    undecoded: Bytes,
}

impl ChunkedReader {
    pub fn new(upstream: DetachedConnection) -> Self {
        Self { upstream, decoder: ChunkDecoder::new(), undecoded: Bytes::new() }
    }

    pub fn poll_frame(
        &mut self,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BrokenBody>>> {
        loop {
            let mut rest = &self.undecoded[..];
            let data = self.decoder.next_data(&mut rest).map(|data| self.undecoded.slice_ref(data));
            self.undecoded.advance(self.undecoded.len() - rest.len());
            match data {
                Some(data) => return Poll::Ready(Some(Ok(Frame::data(data)))),
                None if self.decoder.is_complete() => return Poll::Ready(None),
                None if self.decoder.is_invalid() => return Poll::Ready(Some(Err(BrokenBody))),
                None => self.undecoded = Bytes::new(),
            }
            let mut storage = [MaybeUninit::uninit(); READ_BYTES];
            let mut buffer = ReadBuf::uninit(&mut storage);
            let result = ready!(Pin::new(self.upstream.transport()).poll_read(cx, &mut buffer));
            if result.is_err() || buffer.filled().is_empty() {
                return Poll::Ready(Some(Err(BrokenBody)));
            }
            self.undecoded = Bytes::copy_from_slice(buffer.filled());
        }
    }

    /// Returns the connection to the pool. The body must have been read to its end.
    pub fn release(self) {
        if self.undecoded.is_empty() {
            self.upstream.release();
        } else {
            self.upstream.close("bytes followed the end of its response");
        }
    }
}
