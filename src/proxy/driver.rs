//! Drives each request's state machine: gives it events with the current time, and acts on its
//! output by updating the metrics, waking the request's task and exporting its record.
//!
//! It decides nothing. Timeouts, outcomes and SLO results all come from [`Request`].

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Instant, SystemTime};

use http::HeaderMap;
use slab::Slab;

use super::downstream::Client;
use super::shared::Shared;
use super::snapshot::SharedRoute;
use super::token_counter::TokenCount;
use super::waiting::WaitingRequests;
use crate::export::Sinks;
use crate::measure::{RequestInfo, SocketReader};
use crate::metrics::{RequestMetrics, RouteMetrics};
use crate::net::{LagMonitor, Tick};
use crate::record::Outcome;
use crate::request::{EndedRequest, Event, Now, Phase, Policy, Request, RequestError, Update};

/// What the requests of one route on one worker are judged by, and counted into.
pub struct RouteContext {
    pub shared: Arc<Shared>,
    pub policy: Rc<Policy>,
    pub metrics: Arc<RouteMetrics>,
    /// `None` for the requests that match no route.
    pub route: Option<SharedRoute>,
}

/// One worker's open requests.
pub struct OpenRequests {
    pub lag_monitor: Rc<LagMonitor>,
    requests: RefCell<Slab<RequestHandle>>,
    is_shutting_down: Cell<bool>,
}

impl OpenRequests {
    pub fn new() -> Self {
        Self {
            lag_monitor: Rc::new(LagMonitor::new(Instant::now())),
            requests: RefCell::default(),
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
        let mut metrics = RequestMetrics::new(context.metrics.clone(), request.operation());
        request.report_labels(&mut |update| metrics.apply(&update));
        let handle = RequestHandle(Rc::new(RefCell::new(RequestDriver {
            request,
            lag_monitor: self.lag_monitor.clone(),
            client,
            task: Waker::noop().clone(),
            upload_task: Waker::noop().clone(),
            resources: Some(Resources { metrics, token_count: None, is_admitted: false, context }),
        })));
        let key = self.requests.borrow_mut().insert(handle.clone());
        RequestGuard { handle, open_requests: self.clone(), key }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.borrow().is_empty()
    }

    /// Passes a tick on to its share of the requests.
    pub fn on_tick(&self, tick: &Tick) {
        let requests = self.requests.borrow();
        for request in tick.slots_to_check(requests.capacity()).filter_map(|key| requests.get(key))
        {
            // A request that panics would do so on every tick, and has no timeouts left.
            if catch_unwind(AssertUnwindSafe(|| request.0.borrow_mut().on_tick(tick.due))).is_err()
            {
                request.0.borrow().client.abort();
            }
        }
    }

    pub fn waiting(&self, now: Instant) -> WaitingRequests {
        let mut waiting = WaitingRequests::default();
        for (_, handle) in self.requests.borrow().iter() {
            waiting.add(&handle.0.borrow().request, now);
        }
        waiting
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

/// Lets any part of the proxy report events to a request.
#[derive(Clone)]
pub struct RequestHandle(Rc<RefCell<RequestDriver>>);

impl RequestHandle {
    pub fn report(&self, event: Event) {
        let mut driver = self.0.borrow_mut();
        if driver.request.phase() != Phase::Done {
            driver.handle(event, Instant::now());
        }
    }

    /// For an event whose time was taken before the work that found it.
    pub fn report_at(&self, event: Event, at: Instant) {
        self.0.borrow_mut().handle(event, at);
    }

    pub fn error(&self) -> Option<RequestError> {
        self.0.borrow().request.error().cloned()
    }

    /// For the task that sends the body: ready once the request has failed.
    pub fn poll_error(&self, cx: &Context) -> Poll<RequestError> {
        self.0.borrow_mut().upload_task.clone_from(cx.waker());
        self.error().map_or(Poll::Pending, Poll::Ready)
    }

    pub fn has_backlog(&self) -> bool {
        let request = &self.0.borrow().request;
        request.has_backlog() && request.phase() != Phase::Done
    }

    pub fn is_uploaded(&self) -> bool {
        self.0.borrow().request.is_uploaded()
    }

    /// Sleeps until the current deadline, and then sends a tick. This is for short deadlines, for
    /// which the worker's own ticks would come too late.
    pub async fn tick_at_deadline(&self) {
        let deadline = self.0.borrow().request.deadline();
        if let Some(deadline) = deadline {
            tokio::time::sleep_until(deadline.into()).await;
            self.report(Event::Tick);
        }
    }
}

struct RequestDriver {
    request: Request,
    lag_monitor: Rc<LagMonitor>,
    client: Client,
    /// The task that holds the [`RequestGuard`].
    task: Waker,
    /// The task that sends the request's body, which is another one for an HTTP/2 upstream.
    upload_task: Waker,
    /// `None` once the request has ended.
    resources: Option<Resources>,
}

/// What a request holds while it is open.
struct Resources {
    context: Rc<RouteContext>,
    metrics: RequestMetrics,
    /// Present once some of the output has gone to the route's tokenizer.
    token_count: Option<TokenCount>,
    /// It counts towards `max_in_flight`.
    is_admitted: bool,
}

impl RequestDriver {
    fn handle(&mut self, event: Event, instant: Instant) {
        let Some(resources) = &mut self.resources else {
            return;
        };
        let now = self.lag_monitor.at(instant);
        if let Some(ended) = self.request.handle(event, now, &mut |update| resources.apply(update))
        {
            self.on_end(ended);
        }
    }

    fn on_tick(&mut self, due: Instant) {
        if self.resources.is_some() {
            if let Some(time) = self.client.last_read_while_blocked() {
                self.handle(Event::ClientRead, time);
            }
            self.handle(Event::Tick, due);
            if self.request.phase() == Phase::Done {
                self.task.wake_by_ref();
            }
        }
        // hyper does not poll a body while its client is blocked, so a wake is not enough for this.
        if self.request.client_abort_time().is_some_and(|time| due >= time) {
            self.client.abort();
        }
    }

    fn on_end(&mut self, ended: EndedRequest) {
        if self.request.error().is_some() {
            self.task.wake_by_ref();
            self.upload_task.wake_by_ref();
        }
        if let Some(resources) = self.resources.take() {
            resources.finish(ended);
        }
    }
}

impl Resources {
    #[inline]
    fn apply(&mut self, update: Update) {
        match update {
            Update::OutputText(text) => self.count_tokens(text),
            update => self.metrics.apply(&update),
        }
    }

    fn count_tokens(&mut self, text: String) {
        let RouteContext { shared, route, .. } = &*self.context;
        if let Some(tokenizer) = route.as_ref().and_then(|route| route.config.tokenizer.as_ref()) {
            shared.token_counter.add(tokenizer, self.token_count.get_or_insert_default(), text);
        }
    }

    fn finish(mut self, mut ended: EndedRequest) {
        if self.is_admitted {
            self.context.shared.release();
        }
        self.metrics.end();
        let Some(text) = ended.take_uncounted_text() else {
            return export(ended, self.metrics, &self.context.shared.sinks);
        };
        self.count_tokens(text);
        let Self { context, metrics, token_count, .. } = self;
        let sinks = context.shared.sinks.clone();
        context.shared.token_counter.finish(token_count.unwrap_or_default(), move |total| {
            total.into_iter().for_each(|total| ended.set_token_count(total));
            export(ended, metrics, &sinks);
        });
    }
}

/// Builds a request's record, and gives it to the metrics and then to the sinks.
fn export(ended: EndedRequest, mut metrics: RequestMetrics, sinks: &Sinks) {
    let error = ended.error().cloned();
    let mut record = ended.into_record(&mut |update| metrics.apply(&update));
    record.concurrency = Some(metrics.concurrency());
    let sampling = sinks.spans.sample(&mut record);
    if record.outcome != Outcome::Ok {
        tracing::debug!(
            route = record.route,
            path = record.path,
            model = record.model,
            status = record.status,
            outcome = <&str>::from(record.outcome),
            error_type = record.error_type,
            reason = error.map(|error| error.to_string()),
            "A request did not succeed"
        );
    }
    metrics.count_record(&record, sampling.existing_trace);
    sinks.export(record, sampling);
}
