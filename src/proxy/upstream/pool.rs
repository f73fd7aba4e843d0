//! One worker's idle connections to one route's upstream.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use http::HeaderValue;

use super::http1::Http1;
use crate::config::Route;

/// Beyond it, the connection that has been idle longest is closed.
const MAX_IDLE: usize = 1024;

pub struct Pool {
    /// The `Host` that the upstream expects.
    pub host: HeaderValue,
    idle_timeout: Duration,
    max_age: Duration,
    /// Each with the time when it expires. The most recently used is last.
    idle: RefCell<VecDeque<(Box<Http1>, Instant)>>,
}

impl Pool {
    pub fn new(route: &Route) -> Self {
        Self {
            host: route
                .upstream
                .authority
                .as_str()
                .parse()
                .expect("an authority is a valid header value"),
            // uvicorn, and so vLLM, closes an idle connection after 5 s.
            idle_timeout: Duration::from_secs(4),
            max_age: Duration::from_mins(5),
            idle: RefCell::default(),
        }
    }

    pub(super) fn take(&self) -> Option<Box<Http1>> {
        let (mut idle, now) = (self.idle.borrow_mut(), Instant::now());
        std::iter::from_fn(|| idle.pop_back()).find_map(|(mut connection, expiry)| {
            (now < expiry && connection.is_ready()).then_some(connection)
        })
    }

    pub(super) fn put(&self, connection: Box<Http1>) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        let expiry = (Instant::now() + self.idle_timeout).min(connection.opened + self.max_age);
        idle.push_back((connection, expiry));
    }

    /// Closes the connections that have expired, or that the upstream has closed.
    pub fn sweep(&self, now: Instant) {
        self.idle
            .borrow_mut()
            .retain_mut(|(connection, expiry)| now < *expiry && !connection.is_closed());
    }
}
