//! Opens a transport to an upstream: DNS, TCP and TLS.

use std::net::SocketAddr;

use hyper_util::client::legacy::connect::HttpConnector;
use tokio_rustls::TlsConnector;
use tower_service::Service;

use crate::config::Route;
use crate::proxy::failure::{Failure, causes};
use crate::proxy::transport::{KEEPALIVE_AFTER, KEEPALIVE_INTERVAL, Transport};

/// The transport, and the address at its other end.
pub async fn connect(route: &Route) -> Result<(Transport, Option<SocketAddr>), Failure> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE_AFTER));
    connector.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));

    let connected = connector.call(route.upstream.origin.clone()).await;
    let socket =
        connected.map_err(|error| Failure::UpstreamUnreachable(causes(&error)))?.into_inner();
    let peer = socket.peer_addr().ok();
    let Some(tls) = &route.tls else {
        return Ok((Transport::Plain(socket), peer));
    };
    let secured =
        TlsConnector::from(tls.clone()).connect(route.upstream.server_name.clone(), socket).await;
    let stream = secured.map_err(|error| Failure::UpstreamTls(causes(&error)))?;
    Ok((Transport::Tls(Box::new(stream.into())), peer))
}
