//! The settings of HTTP/2 client connections, and a way to reset one stream.
//!
//! hyper runs each stream in a task of its own. While flow control blocks the stream, that task
//! does not poll the response's body, so the body cannot end it. Dropping the task does, and so the
//! executor here runs each one beside a signal to stop.

use std::rc::Rc;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use hyper::server::conn::http2::Builder;
use tokio::sync::Notify;

use super::{Client, ClientConnection};
use crate::net::MAX_BUFFER_BYTES;

const MAX_STREAMS: u32 = 1000;
/// The most of a request's body that is held for an upstream that does not read.
const STREAM_WINDOW: u32 = 256 << 10;

tokio::task_local! {
    static STREAM_RESET: Rc<Notify>;
}

pub fn http2_builder() -> Builder<StreamExecutor> {
    let mut builder = Builder::new(StreamExecutor);
    builder
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        // With the default, a client that cancels a batch of requests loses the whole connection.
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .initial_stream_window_size(STREAM_WINDOW)
        // Room for all streams, so that an upstream that does not read blocks no other upload.
        .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW)
        .max_header_list_size(MAX_BUFFER_BYTES as u32)
        .max_send_buf_size(MAX_BUFFER_BYTES);
    builder
}

/// The client of the stream whose task is running.
pub fn current_stream(connection: Rc<ClientConnection>) -> Client {
    Client { connection, stream_reset: STREAM_RESET.try_get().ok() }
}

#[derive(Clone, Copy)]
pub struct StreamExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let reset = Rc::new(Notify::new());
        // Boxed, because the `async` block would otherwise reserve memory for two copies of it.
        let stream = Box::pin(STREAM_RESET.scope(reset.clone(), stream));
        tokio::task::spawn_local(async move {
            tokio::select! {
                biased;
                _ = stream => {}
                () = reset.notified() => {}
            }
        });
    }
}

/// Counts a connection's response chunks that h2 has taken and not yet written. A request ends with
/// its last chunk, which flow control may then hold back, and h2 does not say so.
#[derive(Clone, Default)]
pub struct UnsentChunks(Arc<()>);

impl UnsentChunks {
    pub fn track(&self, bytes: Bytes) -> TrackedChunk {
        TrackedChunk { bytes, _count: self.clone() }
    }

    pub fn is_empty(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

pub struct TrackedChunk {
    bytes: Bytes,
    _count: UnsentChunks,
}

impl Buf for TrackedChunk {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
