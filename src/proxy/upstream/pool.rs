//! One worker's connections to one route's upstream.
//!
//! An HTTP/1.1 connection is here only while it is idle. The most recently used one is taken first,
//! so that the others expire when traffic falls. An HTTP/2 connection stays here while requests
//! share it, and when all are full a new one is opened. Nothing polls an idle HTTP/1.1 connection,
//! so it is checked for a close when it is taken, and four times a second.
//!
//! Some upstreams close a connection just after a response, without `Connection: close`. A request
//! that is sent at that moment fails, and cannot be repeated. Once an upstream is known to do so,
//! its connections wait briefly before each reuse: see [`ReusePolicy`].
//!
//! hyper-util's pool is not used. It keeps one HTTP/2 connection for each host and queues requests
//! on it unseen, which would count as TTFT. It also runs each HTTP/1.1 connection in a task of its
//! own, which adds a hand-off between tasks to each token, and it has no maximum age or reuse
//! delay.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Instant;

use http::HeaderValue;

use super::http1::Http1Connection;
use super::http2::{Http2Connection, Http2Stream};
use super::reuse::ReusePolicy;
use crate::config::Route;
use crate::proxy::snapshot::SharedRoute;

/// Bounds the descriptors that a burst leaves open. Beyond it, the longest idle one is closed.
const MAX_IDLE_CONNECTIONS: usize = 1024;

pub enum Connection {
    Http1(Box<Http1Connection>),
    Http2(Http2Stream),
}

impl Connection {
    pub fn peer(&self) -> Option<SocketAddr> {
        match self {
            Self::Http1(connection) => connection.peer,
            Self::Http2(stream) => stream.peer(),
        }
    }
}

struct IdleConnection {
    connection: Box<Http1Connection>,
    since: Instant,
}

pub struct Pool {
    route: SharedRoute,
    host: HeaderValue,
    policy: ReusePolicy,
    /// The most recently used is last.
    http1: RefCell<VecDeque<IdleConnection>>,
    http2: RefCell<Vec<Rc<Http2Connection>>>,
    is_closed: Cell<bool>,
}

impl Pool {
    pub fn new(route: SharedRoute) -> Self {
        let Route { upstream, pool_idle_timeout, pool_max_age, .. } = &route.config;
        Self {
            host: upstream
                .authority
                .as_str()
                .parse()
                .expect("an authority is a valid header value"),
            policy: ReusePolicy::new(*pool_idle_timeout, *pool_max_age),
            http1: RefCell::default(),
            http2: RefCell::default(),
            is_closed: Cell::new(false),
            route,
        }
    }

    /// The `Host` that the upstream expects.
    pub fn host(&self) -> &HeaderValue {
        &self.host
    }

    pub(super) fn route(&self) -> &Route {
        &self.route.config
    }

    pub(super) fn take(&self, allow_http2: bool) -> Option<Connection> {
        let now = Instant::now();
        let stream = if allow_http2 { self.take_http2(now) } else { None };
        stream.map(Connection::Http2).or_else(|| self.take_http1(now).map(Connection::Http1))
    }

    fn take_http1(&self, now: Instant) -> Option<Box<Http1Connection>> {
        let mut http1 = self.http1.borrow_mut();
        loop {
            let reusable =
                http1.partition_point(|idle| self.policy.has_waited_for_reuse(idle.since, now));
            let mut idle = http1.remove(reusable.checked_sub(1)?)?;
            if self.check_http1(&mut idle, now) && idle.connection.is_ready() {
                return Some(idle.connection);
            }
        }
    }

    /// Whether an idle connection is worth keeping.
    fn check_http1(&self, idle: &mut IdleConnection, now: Instant) -> bool {
        if idle.connection.poll_is_closed() {
            self.policy.on_closed(idle.since, now);
            return false;
        }
        !self.policy.is_expired(idle.connection.opened, Some(idle.since), now)
    }

    fn take_http2(&self, now: Instant) -> Option<Http2Stream> {
        let http2 = self.http2.borrow();
        let mut usable = http2.iter().filter(|connection| self.check_http2(connection, now));
        usable.find(|connection| connection.has_room()).cloned().map(Http2Stream::new)
    }

    /// Whether a connection may take further requests.
    fn check_http2(&self, connection: &Http2Connection, now: Instant) -> bool {
        !connection.is_closed()
            && !self.policy.is_expired(connection.opened, connection.idle_since(), now)
    }

    /// Adds a new HTTP/2 connection, and returns its first stream.
    pub(super) fn add_http2(&self, connection: Rc<Http2Connection>) -> Connection {
        if !self.is_closed.get() {
            self.http2.borrow_mut().push(connection.clone());
        }
        Connection::Http2(Http2Stream::new(connection))
    }

    /// Takes back a connection whose request and response are complete.
    pub(super) fn put(&self, connection: Connection) {
        let Connection::Http1(mut connection) = connection else {
            return;
        };
        // A close at this point was announced by `Connection: close`, so it delays no reuse.
        if self.is_closed.get() || connection.poll_is_closed() {
            return;
        }
        let mut http1 = self.http1.borrow_mut();
        if http1.len() == MAX_IDLE_CONNECTIONS {
            http1.pop_front();
        }
        http1.push_back(IdleConnection { connection, since: Instant::now() });
    }

    /// The upstream is known to close connections after a response, without saying so.
    pub(super) fn delay_reuse(&self) {
        self.policy.delay_reuse();
    }

    /// Removes the connections that have expired, or that the upstream has closed.
    pub fn remove_expired(&self, now: Instant) {
        self.http2.borrow_mut().retain(|connection| self.check_http2(connection, now));
        self.http1.borrow_mut().retain_mut(|idle| self.check_http1(idle, now));
    }

    /// Closes the idle connections, and keeps no more. After a reload nothing checks this pool, and
    /// one long stream could keep it alive for hours.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.http1.take();
        self.http2.take();
    }
}
