//! Relays a chunked body from an HTTP/1.1 upstream to an HTTP/1.1 client, without hyper.
//!
//! hyper parses the response's head and encodes it for the client. Then both connections are taken
//! from it, which frees its buffers. Each read from the upstream is timestamped, framed again as a
//! [`Batch`], written to the client, and only then measured. A stream holds a batch only while its
//! client is not reading. docs/performance.md has what this saves.

mod batch;
mod decoder;
mod reporter;

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::mem::{MaybeUninit, take};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::task::yield_now;

use super::READ_BYTES;
use super::write::poll_write_all;
use crate::measure::MAX_BYTES_PER_TURN;
use crate::proxy::downstream::ClientIo;
use crate::proxy::driver::RequestGuard;
use crate::proxy::upstream::DetachedConnection;
use crate::request::Event;
use batch::{Batch, Progress};
use decoder::ChunkDecoder;
use reporter::BodyReporter;

/// Why the client did not get the whole response. Its connection must be dropped.
#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    #[error("the response was aborted")]
    Aborted,
    #[error("the client disconnected during a response")]
    Disconnected,
    #[error("a write to the client failed")]
    Write(#[from] io::Error),
}

pub struct ChunkedRelay {
    reporter: BodyReporter,
    upstream: DetachedConnection,
    /// The upstream has not said that it will close the connection.
    may_reuse_upstream: bool,
    decoder: ChunkDecoder,
    /// What has been read since the task last waited.
    bytes_this_turn: usize,
}

impl ChunkedRelay {
    pub fn new(
        upstream: DetachedConnection,
        may_reuse_upstream: bool,
        guard: RequestGuard,
    ) -> Self {
        let (reporter, decoder) = (BodyReporter::new(guard), ChunkDecoder::new());
        Self { reporter, upstream, may_reuse_upstream, decoder, bytes_this_turn: 0 }
    }

    /// Sends the response: first `head`, as hyper has encoded it, and then the body.
    #[expect(clippy::manual_async_fn, reason = "an `async fn` would hold its arguments twice")]
    pub fn run(
        mut self,
        client: &mut ClientIo,
        mut head: Vec<u8>,
    ) -> impl Future<Output = Result<(), RelayError>> {
        async move {
            loop {
                let batch = poll_fn(|cx| self.poll_batch(cx, client, &mut head)).await?;
                let read_at = Instant::now();
                // A response that is logged as timed out must not reach its client as complete.
                if self.reporter.has_timed_out(read_at) {
                    return Err(RelayError::Aborted);
                }
                if batch.progress != Progress::Open {
                    return Box::pin(self.finish(client, batch, read_at)).await;
                }
                let (transport, mut unsent) = (client.transport(), &batch.bytes[..]);
                let written =
                    poll_fn(|cx| Poll::Ready(poll_write_all(cx, transport, &mut unsent))).await;
                self.reporter.report_chunks(&batch, read_at).await;
                if written?.is_pending() {
                    self.reporter.report(Event::ChunkQueued);
                    send(client, unsent).await?;
                    self.reporter.report(Event::ClientReady);
                }
                if self.bytes_this_turn >= MAX_BYTES_PER_TURN {
                    self.bytes_this_turn = 0;
                    yield_now().await;
                }
            }
        }
    }

    /// Reads once. A `head` that is not empty goes into the batch, and waits for no data.
    fn poll_batch(
        &mut self,
        cx: &mut Context,
        client: &mut ClientIo,
        head: &mut Vec<u8>,
    ) -> Poll<Result<Batch, RelayError>> {
        let mut storage = [MaybeUninit::uninit(); READ_BYTES];
        let mut buffer = ReadBuf::uninit(&mut storage);
        Poll::Ready(Ok(match Pin::new(self.upstream.transport()).poll_read(cx, &mut buffer) {
            Poll::Ready(Ok(())) if !buffer.filled().is_empty() => {
                self.bytes_this_turn += buffer.filled().len();
                Batch::new(take(head), &mut self.decoder, buffer.filled())
            }
            Poll::Ready(_) => Batch::without_data(take(head), Progress::Broken),
            Poll::Pending if !head.is_empty() => Batch::without_data(take(head), Progress::Open),
            Poll::Pending => {
                self.bytes_this_turn = 0;
                return client.poll_disconnected(cx).map(|()| Err(RelayError::Disconnected));
            }
        }))
    }

    /// The last batch is measured before it is written. So by the time that a client has its whole
    /// response, the request is counted, and the upstream connection is free for the next one.
    async fn finish(
        mut self,
        client: &mut ClientIo,
        batch: Batch,
        read_at: Instant,
    ) -> Result<(), RelayError> {
        self.reporter.report_chunks(&batch, read_at).await;
        match batch.progress {
            Progress::Complete if self.may_reuse_upstream => self.upstream.release(),
            Progress::Complete => self.upstream.close("the upstream said that it would close it"),
            Progress::Overrun => self.upstream.close("bytes followed the end of its response"),
            _ => self.upstream.close("its response broke off, or had invalid framing"),
        }
        let is_broken = batch.progress == Progress::Broken;
        self.reporter.report(if is_broken {
            Event::ResponseBodyFailed
        } else {
            Event::ResponseEnd
        });
        send(client, &batch.bytes).await?;
        if is_broken { Err(RelayError::Aborted) } else { Ok(()) }
    }
}

/// If the client never reads, `client_timeout` closes its connection, which drops this future.
fn send(client: &mut ClientIo, mut unsent: &[u8]) -> impl Future<Output = Result<(), RelayError>> {
    poll_fn(move |cx| match poll_write_all(cx, client, &mut unsent)? {
        Poll::Ready(()) => Poll::Ready(Ok(())),
        Poll::Pending => client.poll_disconnected(cx).map(|()| Err(RelayError::Disconnected)),
    })
}

/// What hyper gets in place of a relayed body. Its length is unknown, so hyper encodes the head of
/// a chunked response, and it never yields a frame.
pub struct RelayedBody;

impl Body for RelayedBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Pending
    }
}
