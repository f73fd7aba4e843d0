//! Drives each request's state machine: gives it events with the current time, and acts on its
//! output by updating the metrics, waking the request's task and exporting its record.
//!
//! It decides nothing. Timeouts, outcomes and SLO results all come from [`Request`].

mod deferred_chunks;
mod open_requests;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

pub use open_requests::{OpenRequests, RequestGuard};

use super::downstream::Client;
use super::shared::Shared;
use super::snapshot::SharedRoute;
use super::token_counter::TokenCount;
use crate::export::Sinks;
use crate::metrics::{RequestMetrics, RouteMetrics};
use crate::net::LagMonitor;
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

    pub fn is_done(&self) -> bool {
        self.0.borrow().request.phase() == Phase::Done
    }

    pub fn may_defer_chunks(&self) -> bool {
        self.0.borrow().request.may_defer_chunks()
    }

    /// Makes a timeout close the client's connection, for a task that does not poll for the end.
    pub fn abort_client_on_timeout(&self) {
        self.0.borrow_mut().aborts_client_on_timeout = true;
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

    /// For work in another task than the request's own, where a panic must end this request alone.
    fn run_or_abort(&self, work: impl FnOnce(&mut RequestDriver)) {
        if catch_unwind(AssertUnwindSafe(|| work(&mut self.0.borrow_mut()))).is_err() {
            self.0.borrow().client.abort();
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
    aborts_client_on_timeout: bool,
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
    fn new(
        request: Request,
        context: Rc<RouteContext>,
        client: Client,
        lag_monitor: Rc<LagMonitor>,
    ) -> Self {
        let mut metrics = RequestMetrics::new(context.metrics.clone(), request.operation());
        request.report_labels(&mut |update| metrics.apply(&update));
        Self {
            request,
            lag_monitor,
            client,
            task: Waker::noop().clone(),
            upload_task: Waker::noop().clone(),
            aborts_client_on_timeout: false,
            resources: Some(Resources { metrics, token_count: None, is_admitted: false, context }),
        }
    }

    fn handle(&mut self, event: Event, instant: Instant) {
        self.handle_with_lag(event, self.lag_monitor.at(instant));
    }

    fn handle_with_lag(&mut self, event: Event, now: Now) {
        let Some(resources) = &mut self.resources else {
            return;
        };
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
            match self.request.phase() {
                Phase::Done if self.aborts_client_on_timeout => self.client.abort(),
                Phase::Done => self.task.wake_by_ref(),
                _ => {}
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
