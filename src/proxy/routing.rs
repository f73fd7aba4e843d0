//! Chooses a request's route, and works out the target to send upstream.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use http::Method;
use http::header::HOST;
use http::request::Parts;
use http::uri::PathAndQuery;
use percent_encoding::percent_decode;

use super::Generation;
use super::failure::Failure;
use super::upstream::Pool;
use crate::config;
use crate::telemetry::RouteTelemetry;

/// One worker's copy of a route.
pub struct Route {
    pub config: config::Route,
    pub telemetry: Arc<RouteTelemetry>,
    pub pool: Pool,
}

pub struct Router {
    /// The most particular first.
    routes: Vec<Rc<Route>>,
    pub(super) generation: Arc<Generation>,
}

impl Router {
    pub(super) fn new(generation: Arc<Generation>) -> Self {
        let configured = generation.config.routes.iter().zip(&generation.routes);
        let mut routes: Vec<_> = configured
            .map(|(config, telemetry)| {
                Rc::new(Route {
                    config: config.clone(),
                    telemetry: telemetry.clone(),
                    pool: Pool::new(config),
                })
            })
            .collect();
        routes.sort_by_key(|route| {
            Reverse((route.config.path_prefix.len(), route.config.host.is_some()))
        });
        Self { routes, generation }
    }

    /// The route, and the path and query to send to its upstream. Whatever authority the request
    /// names only helps to choose among the routes.
    pub fn find(&self, request: &Parts) -> Result<(Rc<Route>, PathAndQuery), Failure> {
        let path = request.uri.path();
        if request.method == Method::CONNECT {
            return Err(Failure::ConnectMethod);
        }
        if !path.starts_with('/') || climbs(path) {
            return Err(Failure::BadPath);
        }
        let matching = self.routes.iter().find_map(|route| {
            let rest = path.strip_prefix(&route.config.path_prefix)?;
            let is_for_host = route
                .config
                .host
                .as_ref()
                .is_none_or(|wanted| host(request).eq_ignore_ascii_case(wanted));
            (is_for_host && (rest.is_empty() || rest.starts_with('/'))).then_some((route, rest))
        });
        let (route, rest) = matching.ok_or(Failure::NoRoute)?;

        let base = route.config.upstream.base_path.as_str();
        let root = if base.is_empty() && rest.is_empty() { "/" } else { "" };
        let (mark, query) = request.uri.query().map_or(("", ""), |query| ("?", query));
        let target = [base, rest, root, mark, query].concat();
        Ok((route.clone(), target.try_into().map_err(|_| Failure::BadPath)?))
    }

    pub fn retire(&self) {
        self.routes.iter().for_each(|route| route.pool.retire());
    }

    pub fn sweep(&self, now: Instant) {
        for route in &self.routes {
            route.pool.sweep(now);
        }
    }
}

/// The host that a request names, with no port.
fn host(request: &Parts) -> &str {
    let from_header = || {
        let value = request.headers.get(HOST)?.to_str().ok()?;
        Some(
            value
                .rsplit_once(':')
                .filter(|(_, port)| !port.contains(']'))
                .map_or(value, |(host, _)| host),
        )
    };
    request.uri.host().or_else(from_header).unwrap_or_default().trim_end_matches('.')
}

/// Whether some server might read a `..` segment into this path, and so leave the base path.
fn climbs(path: &str) -> bool {
    /// Each server on the way may decode once more.
    const MAX_DECODINGS: usize = 4;

    let mut path = Cow::Borrowed(path.as_bytes());
    for _ in 0..=MAX_DECODINGS {
        // Servers end a segment's name at path parameters, at a NUL or at a decoded `?` or `#`.
        let mut names = path
            .split(|byte| b"/\\".contains(byte))
            .filter_map(|segment| segment.split(|byte| b";\0?#".contains(byte)).next());
        if names.any(|name| name.trim_ascii() == b"..") {
            return true;
        }
        match percent_decode(&path).into() {
            Cow::Borrowed(_) => return false,
            Cow::Owned(decoded) => path = decoded.into(),
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::climbs;

    #[test]
    fn a_parent_segment_is_seen_in_any_spelling() {
        for path in [
            "/..",
            "/a/../b",
            "/%2e%2E/a",
            "/.%2e/a",
            "/a%2f..%2fb",
            "/a\\..\\b",
            "/..;x/a",
            "/%252e%252e/a",
            "/..%00/a",
        ] {
            assert!(climbs(path), "{path}");
        }
    }

    #[test]
    fn dots_in_a_name_are_harmless() {
        for path in ["/v1/models/llama-3.1", "/a..b", "/.../a", "/./a", "/a%2Fb%3A0", "/100%"] {
            assert!(!climbs(path), "{path}");
        }
    }
}
