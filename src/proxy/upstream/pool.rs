//! One worker's connections to one route's upstream, other than HTTP/1.1 ones that are in use.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use http::HeaderValue;

use super::Connection;
use super::http1::Http1;
use super::http2::Http2;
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
    /// Every reference to one of these, besides the pool's own, is a request.
    shared: RefCell<Vec<Rc<Http2>>>,
    is_retired: Cell<bool>,
}

impl Pool {
    pub fn new(route: &Route) -> Self {
        let authority = route.upstream.authority.as_str();
        Self {
            host: authority.parse().expect("an authority is a valid header value"),
            idle_timeout: route.pool_idle_timeout,
            max_age: route.pool_max_age,
            idle: RefCell::default(),
            shared: RefCell::default(),
            is_retired: Cell::new(false),
        }
    }

    pub(super) fn take(&self, allow_http2: bool) -> Option<Connection> {
        let now = Instant::now();
        let shared = if allow_http2 { self.join_shared(now) } else { None };
        shared.map(Connection::Http2).or_else(|| self.take_idle(now).map(Connection::Http1))
    }

    fn take_idle(&self, now: Instant) -> Option<Box<Http1>> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_back()).find_map(|(mut connection, expiry)| {
            (now < expiry && connection.is_ready()).then_some(connection)
        })
    }

    fn join_shared(&self, now: Instant) -> Option<Rc<Http2>> {
        let has_room = |connection: &&Rc<Http2>| {
            self.is_usable(connection, now) && requests_on(connection) < connection.capacity()
        };
        self.shared.borrow().iter().find(has_room).cloned()
    }

    fn is_usable(&self, connection: &Rc<Http2>, now: Instant) -> bool {
        let is_busy = requests_on(connection) > 0;
        let is_fresh = is_busy || now < connection.last_used.get() + self.idle_timeout;
        is_fresh && now < connection.opened + self.max_age && !connection.is_closed()
    }

    pub(super) fn share(&self, connection: Rc<Http2>) {
        if !self.is_retired.get() {
            self.shared.borrow_mut().push(connection);
        }
    }

    /// Takes back a connection whose request has ended well.
    pub(super) fn put(&self, connection: Connection) {
        let now = Instant::now();
        match connection {
            _ if self.is_retired.get() => {}
            Connection::Http2(connection) => connection.last_used.set(now),
            Connection::Http1(connection) => {
                let mut idle = self.idle.borrow_mut();
                if idle.len() == MAX_IDLE {
                    idle.pop_front();
                }
                let expiry = (now + self.idle_timeout).min(connection.opened + self.max_age);
                idle.push_back((connection, expiry));
            }
        }
    }

    /// After a reload nothing sweeps this pool, and one long stream could keep it alive for hours.
    pub fn retire(&self) {
        self.is_retired.set(true);
        self.idle.take();
        self.shared.take();
    }

    /// Lets go of the connections that have expired, or that the upstream has closed.
    pub fn sweep(&self, now: Instant) {
        self.shared.borrow_mut().retain(|connection| self.is_usable(connection, now));
        self.idle
            .borrow_mut()
            .retain_mut(|(connection, expiry)| now < *expiry && !connection.is_closed());
    }
}

fn requests_on(connection: &Rc<Http2>) -> usize {
    Rc::strong_count(connection) - 1
}
