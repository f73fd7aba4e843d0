//! A WebSocket after its handshake.
//!
//! Each [`Direction`] copies bytes unchanged, and then shows them to the [`Observer`]. That reads
//! them, and reports what it finds to [`OpenTurns`], which has a request for each turn. The only
//! bytes that the proxy adds are the close frames with which a drain ends an idle socket.

mod direction;
mod observer;
mod turns;

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use crate::measure::{Sender, SocketReader};
use crate::net::Transport;
use crate::proxy::downstream::ClientIo;
use crate::proxy::driver::{RequestGuard, RouteContext};
use crate::request::Event;
use direction::Direction;
use observer::Observer;
use turns::OpenTurns;

/// A close frame with the code 1001, "going away".
const CLOSE_TO_CLIENT: &[u8] = &[0x88, 2, 0x03, 0xe9];
/// The same from a client, whose frames must be masked. The payload is ours, so any key will do.
const CLOSE_TO_UPSTREAM: &[u8] = &[0x88, 0x82, 0, 0, 0, 0, 0x03, 0xe9];
/// How long the peers have to answer those. Many clients read only during a turn, and never do.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Tunnel {
    pub upstream: Transport,
    pub reader: SocketReader,
    pub guard: RequestGuard,
}

impl Tunnel {
    /// `current_route` gives the socket's route under the latest config, since a socket may outlast
    /// many reloads.
    pub async fn run(
        self,
        mut client: ClientIo,
        current_route: &dyn Fn(&str) -> Option<Rc<RouteContext>>,
    ) {
        let Self { mut upstream, reader, guard } = self;
        let mut observer = Observer::new(reader, OpenTurns::new(&guard, current_route));
        let mut to_upstream = Direction::new(Sender::Client);
        let mut to_client = Direction::new(Sender::Server);
        let connection = guard.client().connection;

        let needs_close_frames = poll_fn(|cx| {
            observer.resume();
            let up = to_upstream.poll(cx, &mut client, &mut upstream, &mut observer);
            let down = to_client.poll(cx, &mut upstream, &mut client, &mut observer);
            let measured = observer.poll_caught_up(cx);
            if guard.poll_done(cx).is_ready() || [up, down, measured].iter().all(Poll::is_ready) {
                return Poll::Ready(false);
            }
            let is_draining = connection.poll_graceful_shutdown(cx).is_ready();
            let is_idle =
                || to_upstream.is_idle() && to_client.is_idle() && observer.can_close_now();
            if is_draining && is_idle() { Poll::Ready(true) } else { Poll::Pending }
        })
        .await;

        // Its turns are logged before the socket is.
        drop(observer);
        if needs_close_frames {
            let closing = async {
                tokio::join!(close(client, CLOSE_TO_CLIENT), close(upstream, CLOSE_TO_UPSTREAM))
            };
            // Once the socket is dropped, a ping from the client would discard the rest of its answer.
            let soonest = Instant::now() + CLOSE_TIMEOUT;
            let deadline = to_client.may_be_sending_until().map_or(soonest, |it| it.max(soonest));
            let _ = Box::pin(tokio::time::timeout_at(deadline.into(), closing)).await;
        }
        guard.handle.report(Event::ResponseEnd);
    }
}

/// Reads on after the close frame, since unread bytes would make the kernel reset the connection.
async fn close(
    mut peer: impl AsyncRead + AsyncWrite + Unpin,
    frame: &[u8],
) -> std::io::Result<u64> {
    peer.write_all(frame).await?;
    peer.shutdown().await?;
    tokio::io::copy(&mut peer, &mut tokio::io::sink()).await
}
