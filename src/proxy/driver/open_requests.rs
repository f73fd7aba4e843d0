//! A worker's table of open requests, and the guard that keeps each one in it.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Instant, SystemTime};

use http::HeaderMap;
use slab::Slab;

use super::deferred_chunks::DeferredChunks;
use super::{RequestDriver, RequestHandle, RouteContext};
use crate::measure::{RequestInfo, SocketReader};
use crate::net::{LagMonitor, TICKS_PER_ROUND, Tick};
use crate::proxy::downstream::Client;
use crate::proxy::waiting::WaitingRequests;
use crate::request::{Event, Now, Phase, Policy, Request, RequestError};

/// One worker's open requests.
pub struct OpenRequests {
    pub lag_monitor: Rc<LagMonitor>,
    requests: RefCell<Slab<RequestHandle>>,
    /// One queue for the requests of each tick.
    deferred_chunks: [RefCell<DeferredChunks>; TICKS_PER_ROUND],
    is_shutting_down: Cell<bool>,
}

impl OpenRequests {
    pub fn new() -> Self {
        Self {
            lag_monitor: Rc::new(LagMonitor::new(Instant::now())),
            requests: RefCell::default(),
            deferred_chunks: Default::default(),
            is_shutting_down: Cell::new(false),
        }
    }

    /// Tracks a request whose head has just arrived, and which `start` creates.
    pub fn open(
        self: &Rc<Self>,
        context: Rc<RouteContext>,
        client: Client,
        start: impl FnOnce(Rc<Policy>, Now, SystemTime) -> Request,
    ) -> RequestGuard {
        self.open_at(Instant::now(), context, client, start)
    }

    fn open_at(
        self: &Rc<Self>,
        now: Instant,
        context: Rc<RouteContext>,
        client: Client,
        start: impl FnOnce(Rc<Policy>, Now, SystemTime) -> Request,
    ) -> RequestGuard {
        self.lag_monitor.wake(now);
        client.connection.on_request_start();
        let request = start(context.policy.clone(), self.lag_monitor.at(now), SystemTime::now());
        let driver = RequestDriver::new(request, context, client, self.lag_monitor.clone());
        let handle = RequestHandle(Rc::new(RefCell::new(driver)));
        let key = self.requests.borrow_mut().insert(handle.clone());
        RequestGuard { handle, open_requests: self.clone(), key }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.borrow().is_empty()
    }

    /// Passes a tick on to its share of the requests, after their deferred chunks.
    pub fn on_tick(&self, tick: &Tick) {
        for slot in tick.slots_to_check(TICKS_PER_ROUND) {
            self.report_queue(&mut self.queue_of(slot).borrow_mut());
        }
        let requests = self.requests.borrow();
        for request in tick.slots_to_check(requests.capacity()).filter_map(|key| requests.get(key))
        {
            request.run_or_abort(|driver| driver.on_tick(tick.due));
        }
    }

    pub fn waiting(&self, now: Instant) -> WaitingRequests {
        let mut waiting = WaitingRequests::default();
        for (key, handle) in self.requests.borrow().iter() {
            // A deferred chunk may have ended its wait.
            if handle.0.borrow().request.wait(now).is_some() {
                self.report_deferred_chunks(key);
                waiting.add(&handle.0.borrow().request, now);
            }
        }
        waiting
    }

    fn queue_of(&self, key: usize) -> &RefCell<DeferredChunks> {
        &self.deferred_chunks[key % TICKS_PER_ROUND]
    }

    fn report_deferred_chunks(&self, key: usize) {
        let report = |now, chunk: &[u8]| self.report_chunk(key, now, chunk);
        self.queue_of(key).borrow_mut().drain_request(key, report);
    }

    fn report_queue(&self, queue: &mut DeferredChunks) {
        queue.drain(|key, now, chunk| self.report_chunk(key, now, chunk));
    }

    fn report_chunk(&self, key: usize, now: Now, chunk: &[u8]) {
        if let Some(request) = self.requests.borrow().get(key) {
            request.run_or_abort(|driver| driver.handle_with_lag(Event::ResponseChunk(chunk), now));
        }
    }

    /// Requests that are dropped from now on were ended by the proxy, and not by their clients.
    pub fn set_shutting_down(&self) {
        self.is_shutting_down.set(true);
    }
}

/// Owned by the task that serves a request. Dropping it ends the request, if nothing else has.
pub struct RequestGuard {
    pub handle: RequestHandle,
    open_requests: Rc<OpenRequests>,
    key: usize,
}

impl RequestGuard {
    /// Counts the request towards `max_in_flight`, until it ends.
    pub fn admit(&self, limit: usize) -> Result<(), RequestError> {
        if let Some(resources) = &mut self.handle.0.borrow_mut().resources {
            resources.is_admitted = resources.context.shared.try_admit(limit);
            if resources.is_admitted {
                return Ok(());
            }
        }
        Err(RequestError::Overloaded(limit))
    }

    pub fn client(&self) -> Client {
        self.handle.0.borrow().client.clone()
    }

    /// For a handshake whose 101 has these headers.
    pub fn socket_reader(&self, response: &HeaderMap) -> SocketReader {
        self.handle.0.borrow().request.socket_reader(response)
    }

    /// Tracks a turn that began at time `at` in this WebSocket, unless the socket has ended. It does
    /// not count towards `max_in_flight`, since it cannot be refused.
    pub fn open_turn(
        &self,
        current_route: &dyn Fn(&str) -> Option<Rc<RouteContext>>,
        info: RequestInfo,
        at: Instant,
    ) -> Option<Self> {
        let socket = self.handle.0.borrow();
        let own = &socket.resources.as_ref()?.context;
        let context = current_route(&own.policy.route).unwrap_or_else(|| own.clone());
        let start = |policy, now, time| socket.request.new_turn(policy, info, now, time);
        let turn = self.open_requests.open_at(at, context, socket.client.clone(), start);
        // The first tick reports its model.
        turn.handle.report_at(Event::Tick, at);
        Some(turn)
    }

    /// Reports a chunk by the request's next tick, with the time and the lag that it has now.
    /// [`Self::report_deferred_chunks`] must come before any other event, and before the drop.
    pub fn defer_chunk(&self, chunk: &[u8], read_at: Instant) {
        let mut queue = self.open_requests.queue_of(self.key).borrow_mut();
        if !queue.has_room_for(chunk) {
            self.open_requests.report_queue(&mut queue);
        }
        queue.push(self.key, self.open_requests.lag_monitor.at(read_at), chunk);
    }

    pub fn report_deferred_chunks(&self) {
        self.open_requests.report_deferred_chunks(self.key);
    }

    /// Ready once the request has ended. The task is woken if an error or a deadline ends it.
    pub fn poll_done(&self, cx: &Context) -> Poll<()> {
        let mut driver = self.handle.0.borrow_mut();
        if driver.request.phase() == Phase::Done {
            return Poll::Ready(());
        }
        driver.task.clone_from(cx.waker());
        Poll::Pending
    }

    /// Completes if the request ends with an error, such as a timeout.
    pub async fn failed(&self) -> RequestError {
        poll_fn(|cx| {
            ready!(self.poll_done(cx));
            self.handle.error().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Drop for RequestGuard {
    /// When a client disconnects, hyper drops the request's future or body, and says nothing else.
    fn drop(&mut self) {
        let is_shutting_down = self.open_requests.is_shutting_down.get();
        self.handle.report(if is_shutting_down {
            Event::Shutdown
        } else {
            Event::ClientDisconnected
        });
        self.handle.0.borrow().client.connection.on_request_end(Instant::now());
        self.open_requests.requests.borrow_mut().remove(self.key);
    }
}
