//! Opens a transport to an upstream: DNS, TCP, any egress proxy, and TLS.

use std::error::Error;
use std::io;
use std::net::SocketAddr;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::transport::{TCP_KEEPALIVE_INTERVAL, TCP_KEEPALIVE_TIME, Transport};
use crate::config::Route;
use crate::request::RequestError;

/// `ENFILE` and `EMFILE`, for which `io::ErrorKind` has no name.
const OUT_OF_DESCRIPTORS: [i32; 2] = [23, 24];

pub struct Connected {
    pub transport: Transport,
    /// The upstream's address; unknown behind an egress proxy.
    pub peer: Option<SocketAddr>,
    pub is_http2: bool,
}

/// Without TLS there is no negotiation, so `prefer_http2` then means that HTTP/2 is used.
pub async fn connect(route: &Route, prefer_http2: bool) -> Result<Connected, RequestError> {
    let socket = connect_tcp(route).await?;
    let peer = socket.peer_addr().ok().filter(|_| route.egress_proxy.is_none());
    let Some(tls) = &route.tls else {
        return Ok(Connected { transport: Transport::Plain(socket), peer, is_http2: prefer_http2 });
    };
    let protocols = prefer_http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]);
    let connector = TlsConnector::from(tls.clone());
    let name = route.upstream.server_name.clone();
    let handshake = Box::pin(connector.with_alpn(protocols.collect()).connect(name, socket));
    let stream =
        handshake.await.map_err(|error| RequestError::UpstreamTls(describe_error(&error)))?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok(Connected { transport: Transport::Tls(Box::new(stream.into())), peer, is_http2 })
}

async fn connect_tcp(route: &Route) -> Result<TcpStream, RequestError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(TCP_KEEPALIVE_TIME));
    connector.set_keepalive_interval(Some(TCP_KEEPALIVE_INTERVAL));

    let origin = route.upstream.origin.clone();
    let io = match &route.egress_proxy {
        None => connector.call(origin).await.map_err(|error| connect_error("", &error))?,
        Some(egress) => {
            let mut tunnel = Tunnel::new(egress.uri.clone(), connector);
            if let Some(authorization) = &egress.authorization {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            tunnel
                .call(origin)
                .await
                .map_err(|error| connect_error("through HTTPS_PROXY: ", &error))?
        }
    };
    Ok(io.into_inner())
}

fn connect_error(prefix: &str, error: &(dyn Error + 'static)) -> RequestError {
    let code = sources(error).find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    if code.is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code)) {
        return RequestError::OutOfDescriptors;
    }
    let message = format!("{prefix}{}", describe_error(error));
    // hyper-util's error has no kind, and so only its message tells.
    if sources(error).any(|cause| cause.to_string() == "dns error") {
        return RequestError::UpstreamUnresolved(message);
    }
    RequestError::UpstreamUnreachable(message)
}

/// Why a request that was sent got no response.
pub fn response_error(error: &hyper::Error) -> RequestError {
    if error.is_parse() {
        return RequestError::InvalidResponse(describe_error(error));
    }
    RequestError::UpstreamFailed(describe_error(error))
}

/// An error with its causes, since the outermost one seldom says what went wrong.
pub fn describe_error(error: &(dyn Error + 'static)) -> String {
    sources(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn sources<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use socket2::SockRef;

    use super::*;
    use crate::net::listener::{accept, bind};

    /// A label over 63 bytes cannot be put in a query, so no name server is asked.
    #[tokio::test]
    async fn a_name_that_does_not_resolve_is_told_from_a_refused_connection() {
        let url = format!("http://{}.invalid", "a".repeat(64));
        let error = HttpConnector::new().call(url.parse().unwrap()).await.unwrap_err();
        assert_eq!(connect_error("", &error).cause(), "dns");
    }

    /// The kernel runs this timer, so only its setting can be checked.
    #[tokio::test]
    async fn both_sides_use_tcp_keepalive_after_thirty_seconds() {
        let listener = bind("listen", "127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let route = Route::with_defaults(url.parse().unwrap(), None).unwrap();
        let connected = connect_tcp(&route).await.unwrap();
        let accepted = accept(&listener.try_into().unwrap()).await;
        for socket in [SockRef::from(&connected), SockRef::from(&accepted)] {
            assert!(socket.keepalive().unwrap() && socket.tcp_nodelay().unwrap());
            assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(30));
        }
    }
}
