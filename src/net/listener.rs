//! Listening sockets.

use std::io;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};

use super::transport::{TCP_KEEPALIVE_INTERVAL, TCP_KEEPALIVE_TIME};
use crate::export::Throttle;

/// The usual 128 drops connections when a load balancer shifts traffic. The kernel may cap this.
const BACKLOG: i32 = 8192;
/// Without it, an error that persists would keep the accepting thread busy.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error("{key}: cannot listen on {address}: {}", self.explanation())]
pub struct BindError {
    key: &'static str,
    address: SocketAddr,
    cause: io::Error,
}

impl BindError {
    pub fn is_in_use(&self) -> bool {
        self.cause.kind() == io::ErrorKind::AddrInUse
    }

    fn explanation(&self) -> String {
        let setting = format!("`{}` or `--{}`", self.key, self.key.replace('_', "-"));
        match self.cause.kind() {
            io::ErrorKind::AddrInUse => {
                format!(
                    "the port is already in use. Stop what holds it, or choose another with {setting}"
                )
            }
            _ => format!("{}. Choose another address with {setting}", self.cause),
        }
    }
}

/// Binds the address that the config has under `key`.
pub fn bind(key: &'static str, address: SocketAddr) -> Result<std::net::TcpListener, BindError> {
    let listen = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    listen().map_err(|cause| BindError { key, address, cause })
}

/// The next connection. After an error, such as running out of descriptors, it waits and retries.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    static WARNINGS: LazyLock<Throttle> = LazyLock::new(Throttle::default);
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return set_options(socket),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if WARNINGS.allows(Instant::now()) {
                    tracing::warn!("Cannot accept connections for now: {error}");
                }
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

/// Closes the listener, and returns the connections that the kernel had already accepted.
pub fn close_listener(listener: TcpListener) -> Vec<TcpStream> {
    let Ok(listener) = listener.into_std() else {
        return Vec::new();
    };
    let waiting = listener.incoming().take(BACKLOG as usize).map_while(Result::ok);
    let register = |socket: std::net::TcpStream| {
        socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket)).ok()
    };
    waiting.filter_map(register).map(set_options).collect()
}

fn set_options(socket: TcpStream) -> TcpStream {
    let keepalive =
        TcpKeepalive::new().with_time(TCP_KEEPALIVE_TIME).with_interval(TCP_KEEPALIVE_INTERVAL);
    // These fail only on a socket that is already dead, which its first read will show.
    let _ = socket.set_nodelay(true);
    let _ = SockRef::from(&socket).set_tcp_keepalive(&keepalive);
    socket
}
