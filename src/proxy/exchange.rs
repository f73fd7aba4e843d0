//! The measuring side of one request. Both bodies and the worker's sweep report to it.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use http::uri::PathAndQuery;
use http::{Method, StatusCode, response};

use super::client::PATIENCE;
use super::clock::Clock;
use super::failure::Failure;
use crate::measure::{Arrival, Budget, Meter, Outcome, RequestScanner, Summary};
use crate::telemetry::{Tracker, Wait};

/// An exchange that several parties hold, until one of them finishes it.
#[derive(Clone)]
pub struct SharedExchange(Rc<RefCell<Option<Exchange>>>);

impl SharedExchange {
    pub fn new(exchange: Exchange) -> Self {
        Self(Rc::new(RefCell::new(Some(exchange))))
    }

    /// Does nothing once the exchange is finished.
    pub fn with<T>(&self, act: impl FnOnce(&mut Exchange) -> T) -> Option<T> {
        self.0.borrow_mut().as_mut().map(act)
    }

    pub fn take(&self) -> Option<Exchange> {
        self.0.take()
    }
}

pub struct Exchange {
    clock: Clock,
    tracker: Tracker,
    /// The scanner and the upstream target, until the request has told all that it will.
    request: Option<Box<(RequestScanner, PathAndQuery)>>,
    meter: Option<Meter>,
    pub is_uploaded: bool,
    pub has_upload_failed: bool,
    idle_timeout: Duration,
    /// When the upstream last sent or took a byte.
    last_progress: Instant,
    /// Since when the client's side has had a piece of the response, and not asked for the next.
    handed_over: Option<Instant>,
    timed_out: Option<Failure>,
    task: Waker,
}

impl Exchange {
    pub fn new(
        now: Instant,
        tracker: Tracker,
        target: PathAndQuery,
        idle_timeout: Duration,
    ) -> Self {
        Self {
            clock: Clock::new(now),
            tracker,
            request: Some(Box::new((RequestScanner::default(), target))),
            meter: None,
            is_uploaded: false,
            has_upload_failed: false,
            idle_timeout,
            last_progress: now,
            handed_over: None,
            timed_out: None,
            task: Waker::noop().clone(),
        }
    }

    pub fn scan(&mut self, piece: &[u8]) {
        if let Some((scanner, _)) = self.request.as_deref_mut() {
            scanner.feed(piece);
        }
    }

    /// Tells the tracker what the request has said so far.
    fn learn(&mut self) {
        if let Some((scanner, target)) = self.request.as_deref() {
            self.tracker.learn(scanner.asked(target.path(), target.query().unwrap_or_default()));
        }
    }

    pub fn end_scan(&mut self) {
        self.learn();
        self.request = None;
    }

    /// The upstream could take more of the request, and the client has not sent it.
    pub fn await_upload(&mut self) {
        // Some servers send their head first. But one that has sent a token is plainly not waiting.
        if !self.meter.as_ref().is_some_and(Meter::has_had_token) {
            self.clock.stop(Instant::now());
        }
    }

    /// A piece of the request is on its way upstream.
    pub fn sent(&mut self, is_last: bool) {
        let now = self.progress();
        if is_last {
            self.is_uploaded = true;
            self.tracker.trip.request_sent = Some(self.clock.read(now));
        }
    }

    fn progress(&mut self) -> Instant {
        let now = Instant::now();
        self.clock.resume(now);
        self.last_progress = now;
        self.timed_out = None;
        now
    }

    /// `took` is `None` for a connection that was reused.
    pub fn connected(&mut self, peer: Option<SocketAddr>, took: Option<Duration>) {
        self.tracker.trip.upstream_addr = peer;
        self.tracker.trip.connect = took;
    }

    pub fn answered(&mut self, head: &response::Parts, budget: Budget) {
        let now = Instant::now();
        (self.last_progress, self.timed_out) = (now, None);
        self.learn();
        self.tracker.trip.answered(head, self.clock.read(now));
        let mut status = head.status;
        if status.is_success() {
            self.tracker.accepted();
            if self.tracker.trip.method == Method::HEAD {
                status = StatusCode::NO_CONTENT;
            }
        }
        let settings = self.tracker.settings(budget);
        self.meter = Some(Meter::new(self.tracker.asked(), status, &head.headers, settings));
    }

    /// The proxy answers in the upstream's place.
    pub fn failed(&mut self, failure: &Failure) {
        self.tracker.trip.status = Some(failure.status().as_u16());
    }

    /// The client's side asks for more of the response.
    pub fn resume(&mut self) {
        if let (Some(since), Some(meter)) = (self.handed_over.take(), &mut self.meter) {
            self.last_progress = Instant::now();
            meter.client_waited(self.last_progress.saturating_duration_since(since));
        }
    }

    /// Measures a piece of the response that was read `now`.
    pub fn read(&mut self, piece: &[u8], now: Instant, lag: Duration) {
        if let Some(meter) = &mut self.meter {
            self.clock.disown_stop();
            let arrival = Arrival { at: self.clock.read(now), lag };
            meter.read(piece, arrival, &mut |observation| self.tracker.observe(observation));
        }
        self.timed_out = None;
        self.handed_over = Some(Instant::now());
    }

    /// Ready once a sweep has found one side silent for too long.
    pub fn poll_timeout(&mut self, cx: &Context) -> Poll<Failure> {
        self.task.clone_from(cx.waker());
        self.timed_out.take().map_or(Poll::Pending, Poll::Ready)
    }

    /// `None` unless the upstream owes a token event, and nothing on our side is in its way.
    fn wait(&self, now: Instant) -> Option<Wait> {
        if self.handed_over.is_some() || self.clock.stopped_since().is_some() {
            return None;
        }
        let at = self.clock.read(now);
        match &self.meter {
            Some(meter) => Some(Wait {
                since_start: at.saturating_sub(meter.client_wait()),
                since_last_token: meter.silence(at)?,
            }),
            None => self
                .tracker
                .asked()
                .stream
                .then_some(Wait { since_start: at, since_last_token: at }),
        }
    }

    pub fn sweep(&mut self, now: Instant) {
        self.learn();
        self.tracker.tick(self.wait(now));
        let exceeds = |since: Instant, limit| now.saturating_duration_since(since) >= limit;
        self.timed_out = match self.clock.stopped_since() {
            Some(since) => exceeds(since, PATIENCE).then_some(Failure::UploadTimeout),
            None if self.handed_over.is_some() => None,
            None => exceeds(self.last_progress, self.idle_timeout)
                .then_some(Failure::IdleTimeout(self.idle_timeout)),
        };
        if self.timed_out.is_some() {
            self.task.wake_by_ref();
        }
    }

    /// `ending` is what happened to the connection; the response's content may overrule it.
    pub fn finish(mut self, ending: Outcome) {
        self.resume();
        let now = self.progress();
        self.end_scan();
        let at = self.clock.read(now);
        let summary = match &mut self.meter {
            Some(meter) => {
                meter.finish(ending, at, &mut |observation| self.tracker.observe(observation))
            }
            None => Summary::unanswered(ending, at),
        };
        self.tracker.trip.client_upload = self.clock.stopped_for();
        self.tracker.finish(summary);
    }
}
