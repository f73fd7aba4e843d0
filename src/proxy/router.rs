//! Chooses a request's route, and works out the target to send upstream.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

use http::header::HOST;
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderValue, Method, Version};
use percent_encoding::percent_decode;

use super::deferred_drop::DeferredDrop;
use super::driver::RouteContext;
use super::shared::Shared;
use super::snapshot::{ConfigSnapshot, SharedRoute};
use super::upstream::Pool;
use crate::config::Config;
use crate::metrics::UNMATCHED_ROUTE;
use crate::request::{Policy, RequestError};

/// One worker's part of a route.
pub struct WorkerRoute {
    pub shared_route: SharedRoute,
    pub context: Rc<RouteContext>,
    pub pool: Rc<Pool>,
}

/// One worker's routes under one config.
pub struct Router {
    /// The most specific first.
    routes: Vec<Rc<WorkerRoute>>,
    /// For the requests that match no route.
    pub unmatched: Rc<RouteContext>,
    snapshot: Arc<DeferredDrop<ConfigSnapshot>>,
}

impl Router {
    /// It takes over those of the `previous` router's pools that still fit their routes.
    pub fn new(
        snapshot: Arc<DeferredDrop<ConfigSnapshot>>,
        shared: &Arc<Shared>,
        previous: Option<&Self>,
    ) -> Self {
        let context = |policy, metrics, route| {
            Rc::new(RouteContext {
                shared: shared.clone(),
                policy: Rc::new(policy),
                metrics,
                route,
            })
        };
        let route = |route: &SharedRoute| {
            let budget = shared.memory_budget.clone();
            let policy = Policy::for_route(&route.config, &snapshot.config, budget);
            let kept = previous.and_then(|it| it.pools().find(|pool| pool.is_for(&route.config)));
            Rc::new(WorkerRoute {
                shared_route: route.clone(),
                context: context(policy, route.metrics.clone(), Some(route.clone())),
                pool: kept
                    .cloned()
                    .unwrap_or_else(|| Pool::new(&route.config, shared.clone()).into()),
            })
        };
        let mut routes: Vec<_> = snapshot.routes.iter().map(route).collect();
        routes.sort_by_key(|route| {
            let config = &route.shared_route.config;
            Reverse((config.path_prefix.len(), config.host.is_some()))
        });
        let labels = snapshot.config.labels.clone();
        let unmatched = Policy { labels, ..Policy::unlimited(UNMATCHED_ROUTE) };
        let unmatched = context(unmatched, snapshot.unmatched_metrics.clone(), None);
        Self { routes, unmatched, snapshot }
    }

    pub fn config(&self) -> &Config {
        &self.snapshot.config
    }

    pub fn is_for(&self, snapshot: &Arc<DeferredDrop<ConfigSnapshot>>) -> bool {
        Arc::ptr_eq(&self.snapshot, snapshot)
    }

    /// The route, and the path and query to send to its upstream. The request's host only
    /// selects a route, and never the upstream.
    pub fn find(&self, request: &Parts) -> Result<(Rc<WorkerRoute>, PathAndQuery), RequestError> {
        let path = request.uri.path();
        if request.method == Method::CONNECT {
            return Err(RequestError::ConnectMethod);
        }
        if !has_valid_host(request) {
            return Err(RequestError::BadHost);
        }
        if !path.starts_with('/') || has_path_traversal(path) {
            return Err(RequestError::BadPath);
        }
        let matching = self.routes.iter().find_map(|route| {
            let config = &route.shared_route.config;
            let rest = path.strip_prefix(&config.path_prefix)?;
            let is_for_host = config
                .host
                .as_ref()
                .is_none_or(|wanted| host(request).eq_ignore_ascii_case(wanted));
            (is_for_host && (rest.is_empty() || rest.starts_with('/'))).then_some((route, rest))
        });
        let (route, rest) = matching.ok_or(RequestError::NoRoute)?;

        let base = route.shared_route.config.upstream.base_path.as_str();
        let root = if base.is_empty() && rest.is_empty() { "/" } else { "" };
        let (mark, query) = request.uri.query().map_or(("", ""), |query| ("?", query));
        let target = [base, rest, root, mark, query].concat();
        Ok((route.clone(), target.try_into().map_err(|_| RequestError::BadPath)?))
    }

    pub fn context_of(&self, route: &str) -> Option<Rc<RouteContext>> {
        self.routes.iter().map(|it| &it.context).find(|it| it.policy.route == route).cloned()
    }

    pub fn pools(&self) -> impl Iterator<Item = &Rc<Pool>> {
        self.routes.iter().map(|route| &route.pool)
    }

    pub fn close_pools_not_in(&self, next: &Self) {
        let is_kept = |pool: &&Rc<Pool>| next.pools().any(|kept| Rc::ptr_eq(kept, pool));
        self.pools().filter(|pool| !is_kept(pool)).for_each(|pool| pool.close());
    }
}

/// With two, the route could be chosen by another host than a server in front of us checked.
fn has_valid_host(request: &Parts) -> bool {
    // An earlier hop may have joined two into one.
    let is_list = |host: &HeaderValue| host.as_bytes().iter().any(|byte| b", \t".contains(byte));
    match request.headers.get_all(HOST).iter().count() {
        0 if request.version == Version::HTTP_2 => request.uri.authority().is_some(),
        0 => request.version == Version::HTTP_10,
        count => count == 1 && !request.headers.get(HOST).is_some_and(is_list),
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

/// Whether some server might find a `..` segment in this path, and so leave the base path.
fn has_path_traversal(path: &str) -> bool {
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
    use super::has_path_traversal;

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
            assert!(has_path_traversal(path), "{path}");
        }
    }

    #[test]
    fn dots_in_a_name_are_harmless() {
        for path in ["/v1/models/llama-3.1", "/a..b", "/.../a", "/./a", "/a%2Fb%3A0", "/100%"] {
            assert!(!has_path_traversal(path), "{path}");
        }
    }
}
