//! A WebSocket after its handshake.
//!
//! Each [`Direction`] copies bytes unchanged, and then shows them to the tap. The only bytes that the
//! proxy adds are the close frames with which a drain ends an idle socket.

mod direction;

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use crate::measure::{Sender, SocketReader};
use crate::net::Transport;
use crate::proxy::downstream::ClientIo;
use crate::proxy::driver::CurrentRoute;
use crate::proxy::open_requests::RequestGuard;
use crate::request::Event;
use direction::Direction;

/// The first byte of a close frame.
const CLOSE: u8 = 0x88;
const MASKED: u8 = 0x80;
/// The close code 1001.
const GOING_AWAY: [u8; 2] = 1001_u16.to_be_bytes();
/// How long the peers have to answer a close frame. Many clients read only during a turn, and never do.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Tunnel {
    pub upstream: Transport,
    pub reader: SocketReader,
    pub guard: RequestGuard,
}

impl Tunnel {
    pub async fn run(self, mut client: ClientIo, current_route: CurrentRoute) {
        let Self { mut upstream, reader, guard } = self;
        let tap = &guard.tap;
        tap.with_driver(|driver, _| driver.open_socket(reader, current_route));
        let mut to_upstream = Direction::new(Sender::Client);
        let mut to_client = Direction::new(Sender::Server);

        let needs_close_frames = poll_fn(|cx| {
            let up = to_upstream.poll(cx, &mut client, &mut upstream, tap);
            let down = to_client.poll(cx, &mut upstream, &mut client, tap);
            if tap.poll_ended(cx, Sender::Server).is_ready() || (up.is_ready() && down.is_ready()) {
                return Poll::Ready(false);
            }
            let should_close = guard.connection.should_shut_down()
                && to_upstream.is_idle()
                && to_client.is_idle()
                && tap.poll_ready(cx).is_ready()
                && tap.with_driver(|driver, _| driver.can_close_socket());
            if should_close { Poll::Ready(true) } else { Poll::Pending }
        })
        .await;

        if needs_close_frames {
            let closing = async {
                let frames = (close_frame(), masked_close_frame());
                tokio::join!(close(client, &frames.0), close(upstream, &frames.1))
            };
            // Once the socket is dropped, a ping from the client would discard the rest of its answer.
            let soonest = Instant::now() + CLOSE_TIMEOUT;
            let deadline =
                to_client.may_be_sending_until().map_or(soonest, |until| until.max(soonest));
            let _ = Box::pin(tokio::time::timeout_at(deadline.into(), closing)).await;
        }
        tap.notify(Event::ResponseEnd);
    }
}

fn close_frame() -> [u8; 4] {
    [CLOSE, 2, GOING_AWAY[0], GOING_AWAY[1]]
}

/// The upstream's frames come from a client, which must mask each with a new key (RFC 6455, 5.3).
fn masked_close_frame() -> [u8; 8] {
    let [a, b, c, d] = fastrand::u32(..).to_ne_bytes();
    [CLOSE, MASKED | 2, a, b, c, d, GOING_AWAY[0] ^ a, GOING_AWAY[1] ^ b]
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
