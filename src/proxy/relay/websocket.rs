//! A WebSocket after its handshake: bytes are copied in both directions, and are not parsed.

use std::future::poll_fn;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::net::Transport;
use crate::proxy::downstream::ClientIo;
use crate::proxy::driver::RequestGuard;
use crate::request::Event;

pub struct Tunnel {
    pub upstream: Transport,
    /// What was read from the upstream after its head.
    pub from_upstream: Bytes,
    pub guard: RequestGuard,
}

impl Tunnel {
    /// `from_client` is what was read from the client after its head.
    pub async fn run(self, client: ClientIo, from_client: Bytes) {
        let Self { upstream, from_upstream, guard } = self;
        let (client_reader, client_writer) = tokio::io::split(client);
        let (upstream_reader, upstream_writer) = tokio::io::split(upstream);
        let to_client = copy(from_upstream.as_ref().chain(upstream_reader), client_writer, &guard);
        let to_upstream = copy(from_client.as_ref().chain(client_reader), upstream_writer, &guard);
        tokio::select! {
            _ = async { tokio::join!(to_client, to_upstream) } => guard.handle.report(Event::ResponseEnd),
            () = poll_fn(|cx| guard.poll_done(cx)) => {}
        }
    }
}

/// Copies one direction until either of its sides closes, and passes that close on.
async fn copy(
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    guard: &RequestGuard,
) {
    let _ = tokio::io::copy(&mut reader, &mut writer).await;
    let _ = writer.shutdown().await;
    guard.handle.report(Event::TunnelHalfClosed);
}
