//! The table of routes that `serve` and `check` print.

use std::net::SocketAddr;

use super::table;
use crate::config::Config;

/// The routes, each with the base URL to give an SDK.
pub fn describe_routes(config: &Config, listen: SocketAddr) -> String {
    let mut rows = vec![table::row(["ROUTE", "BASE URL", "UPSTREAM"])];
    for route in &config.routes {
        rows.push(vec![
            route.name.clone(),
            config.base_url(route, listen),
            route.upstream.to_string(),
        ]);
    }
    let advice = "Give an SDK the base URL in place of the upstream's, keeping what follows it, such as /v1.";
    format!("{}\n  {advice}\n", table::render(&rows, 0..0))
}
