//! The table of routes that `serve` and `check` print.

use std::net::SocketAddr;

use super::{connectable, table};
use crate::config::Config;

/// The routes, each with the base URL to give an SDK.
pub fn describe_routes(config: &Config, listen: SocketAddr) -> String {
    let listen = connectable(listen);
    let scheme = if config.tls.is_some() { "https" } else { "http" };
    let mut rows = vec![table::row(["ROUTE", "BASE URL", "UPSTREAM"])];
    for route in &config.routes {
        let authority = route
            .host
            .as_ref()
            .map_or_else(|| listen.to_string(), |host| format!("{host}:{}", listen.port()));
        rows.push(vec![
            route.name.clone(),
            format!("{scheme}://{authority}{}", route.path_prefix),
            route.upstream.to_string(),
        ]);
    }
    let advice = "Give an SDK the base URL in place of the upstream's, keeping what follows it, such as /v1.";
    format!("{}\n  {advice}\n", table::render(&rows, 0..0))
}
