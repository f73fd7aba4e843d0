//! A WebSocket, once its handshake is through: bytes are copied both ways, and not looked at.

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::client::ClientIo;
use super::connection::LINGER;
use super::ticket::Ticket;
use super::transport::Transport;
use crate::measure::Outcome;

pub struct Tunnel {
    pub upstream: Transport,
    /// What the upstream sent right behind its head.
    pub from_upstream: Bytes,
    pub ticket: Ticket,
}

impl Tunnel {
    /// `from_client` is what the client sent right behind its head.
    pub async fn run(self, client: ClientIo, from_client: Bytes) {
        let Self { upstream, from_upstream, ticket } = self;
        let (client_reader, mut client_writer) = tokio::io::split(client);
        let (upstream_reader, mut upstream_writer) = tokio::io::split(upstream);
        let down = async {
            let mut source = from_upstream.as_ref().chain(upstream_reader);
            let _ = tokio::io::copy(&mut source, &mut client_writer).await;
            let _ = client_writer.shutdown().await;
        };
        let up = async {
            let mut source = from_client.as_ref().chain(client_reader);
            let _ = tokio::io::copy(&mut source, &mut upstream_writer).await;
            let _ = upstream_writer.shutdown().await;
        };
        let (mut down, mut up) = (std::pin::pin!(down), std::pin::pin!(up));
        // WebSocket has no half-open state, so a peer that ignores the other's close is cut off.
        let _ = tokio::select! {
            () = &mut down => timeout(LINGER, up).await,
            () = &mut up => timeout(LINGER, down).await,
        };
        ticket.finish(Outcome::Ok);
    }
}
