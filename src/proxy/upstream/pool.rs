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
/// Some upstreams close a connection just after a response, without having said that they would.
/// A request that crosses the close fails, so their connections rest this long before each reuse.
const REST: Duration = Duration::from_millis(100);
/// A close that is found within this time of a response gives such an upstream away. It spans a sweep.
const JUST_AFTER: Duration = Duration::from_millis(500);

pub struct Pool {
    /// The `Host` that the upstream expects.
    pub host: HeaderValue,
    idle_timeout: Duration,
    max_age: Duration,
    /// Each with the time since when it has been idle. The most recently used is last.
    idle: RefCell<VecDeque<(Box<Http1>, Instant)>>,
    /// Every reference to one of these, besides the pool's own, is a request.
    shared: RefCell<Vec<Rc<Http2>>>,
    needs_rest: Cell<bool>,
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
            needs_rest: Cell::new(false),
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
        loop {
            let rest = if self.needs_rest.get() { REST } else { Duration::ZERO };
            let rested = idle.partition_point(|(_, since)| *since + rest <= now);
            let (mut connection, since) = idle.remove(rested.checked_sub(1)?)?;
            if self.check_idle(&mut connection, since, now) && connection.is_ready() {
                return Some(connection);
            }
        }
    }

    /// Whether an idle connection is worth keeping. Notes a close that came just after its response.
    fn check_idle(&self, connection: &mut Http1, since: Instant, now: Instant) -> bool {
        let is_closed = connection.is_closed();
        if is_closed && now < since + JUST_AFTER {
            self.expect_closes();
        }
        !is_closed && now < since + self.idle_timeout && now < connection.opened + self.max_age
    }

    /// From now on, connections rest before they are reused.
    pub(super) fn expect_closes(&self) {
        self.needs_rest.set(true);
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
            Connection::Http1(mut connection) => {
                // As after `Connection: close`, which is no surprise.
                if connection.is_closed() {
                    return;
                }
                let mut idle = self.idle.borrow_mut();
                if idle.len() == MAX_IDLE {
                    idle.pop_front();
                }
                idle.push_back((connection, now));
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
            .retain_mut(|(connection, since)| self.check_idle(connection, *since, now));
    }
}

fn requests_on(connection: &Rc<Http2>) -> usize {
    Rc::strong_count(connection) - 1
}
