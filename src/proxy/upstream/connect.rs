//! Opens a transport to an upstream: DNS, TCP, any egress proxy, and TLS.

use std::error::Error;
use std::io;
use std::net::SocketAddr;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower_service::Service;

use crate::config::Route;
use crate::proxy::failure::{Failure, causes, chain};
use crate::proxy::transport::{KEEPALIVE_AFTER, KEEPALIVE_INTERVAL, Transport};

/// `ENFILE` and `EMFILE`, for which `io::ErrorKind` has no name.
const OUT_OF_DESCRIPTORS: [i32; 2] = [23, 24];

pub struct Connected {
    pub transport: Transport,
    /// The upstream's address; unknown behind an egress proxy.
    pub peer: Option<SocketAddr>,
    pub is_http2: bool,
}

/// Without TLS there is no negotiation, so `prefer_http2` is then taken as knowledge.
pub async fn connect(route: &Route, prefer_http2: bool) -> Result<Connected, Failure> {
    let socket = dial(route).await?;
    let peer = socket.peer_addr().ok().filter(|_| route.egress.is_none());
    let Some(tls) = &route.tls else {
        return Ok(Connected { transport: Transport::Plain(socket), peer, is_http2: prefer_http2 });
    };
    let protocols = prefer_http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]);
    let connector = TlsConnector::from(tls.clone());
    let name = route.upstream.server_name.clone();
    let handshake = Box::pin(connector.with_alpn(protocols.collect()).connect(name, socket));
    let stream = handshake.await.map_err(|error| Failure::UpstreamTls(causes(&error)))?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok(Connected { transport: Transport::Tls(Box::new(stream.into())), peer, is_http2 })
}

async fn dial(route: &Route) -> Result<TcpStream, Failure> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE_AFTER));
    connector.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));

    let origin = route.upstream.origin.clone();
    let io = match &route.egress {
        None => connector.call(origin).await.map_err(|error| unreachable("", &error))?,
        Some(egress) => {
            let mut tunnel = Tunnel::new(egress.uri.clone(), connector);
            if let Some(authorization) = &egress.authorization {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            tunnel
                .call(origin)
                .await
                .map_err(|error| unreachable("through HTTPS_PROXY: ", &error))?
        }
    };
    Ok(io.into_inner())
}

fn unreachable(way: &str, error: &(dyn Error + 'static)) -> Failure {
    let code = chain(error).find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    if code.is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code)) {
        return Failure::OutOfDescriptors;
    }
    Failure::UpstreamUnreachable(format!("{way}{}", causes(error)))
}
