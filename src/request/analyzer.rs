//! Follows what a request's two bodies say: its model and class, its tokens and its stalls.
//!
//! It connects `measure` to the SLOs, and knows nothing of connections or timeouts.

use std::rc::Rc;
use std::time::Duration;

use http::response;
use http::uri::PathAndQuery;

use super::event::Update;
use super::policy::Policy;
use super::slo::SloEvaluator;
use crate::config::{Class, SloTargets};
use crate::measure::{
    Arrival, MeasureOptions, Measurements, Observation, RequestInfo, RequestScanner,
    ResponseObserver,
};

pub struct BodyAnalyzer {
    policy: Rc<Policy>,
    /// The scanner, and the upstream's path and query, until no more of the body will be read.
    scanner: Option<Box<(RequestScanner, PathAndQuery)>>,
    info: RequestInfo,
    /// An index into the policy's classes.
    class: usize,
    /// Present once the response's head has arrived.
    observer: Option<ResponseObserver>,
    /// The response's status is a 2xx.
    is_accepted: bool,
    emitter: UpdateEmitter,
}

/// What a [`BodyAnalyzer`] has found by the end of its request.
pub struct BodyAnalysis {
    pub info: RequestInfo,
    pub measurements: Measurements,
    pub class: String,
    pub slo_targets: SloTargets,
    pub stall_after: Duration,
    pub slos: SloEvaluator,
}

impl BodyAnalyzer {
    pub fn new(policy: Rc<Policy>, target: PathAndQuery) -> Self {
        Self {
            policy,
            scanner: Some(Box::new((RequestScanner::default(), target))),
            info: RequestInfo::default(),
            class: Policy::DEFAULT_CLASS,
            observer: None,
            is_accepted: false,
            emitter: UpdateEmitter::default(),
        }
    }

    pub fn is_scanning(&self) -> bool {
        self.scanner.is_some()
    }

    pub fn has_token(&self) -> bool {
        self.observer.as_ref().is_some_and(ResponseObserver::has_token)
    }

    pub fn has_end_marker(&self) -> bool {
        self.observer.as_ref().is_some_and(ResponseObserver::has_end_marker)
    }

    /// Takes a chunk of the request's body.
    pub fn scan(&mut self, chunk: &[u8]) {
        if let Some((scanner, _)) = self.scanner.as_deref_mut() {
            scanner.feed(chunk);
        }
    }

    pub fn end_scan(&mut self, emit: &mut impl FnMut(Update)) {
        self.update_info(emit);
        self.scanner = None;
    }

    /// Takes in what the request's body has said so far.
    fn update_info(&mut self, emit: &mut impl FnMut(Update)) {
        let Some((scanner, target)) = self.scanner.as_deref() else {
            return;
        };
        let mut info = scanner.info(target.path(), target.query().unwrap_or_default());
        info.stream_requested |= self.policy.assume_stream;
        let previous = std::mem::replace(&mut self.info, info);
        if let Some(model) = &self.info.model
            && self.info.model != previous.model
        {
            self.class = self.policy.class_of(model);
            self.emitter.has_request_model = true;
            emit(Update::Model { class: self.class, model });
            self.report_acceptance(emit);
        }
    }

    fn report_acceptance(&self, emit: &mut impl FnMut(Update)) {
        if let Some(model) = self.info.model.as_deref().filter(|_| self.is_accepted) {
            emit(Update::ModelAccepted(model));
        }
    }

    pub fn on_response_head(
        &mut self,
        head: &response::Parts,
        has_body: bool,
        emit: &mut impl FnMut(Update),
    ) {
        self.update_info(emit);
        self.is_accepted = head.status.is_success();
        self.report_acceptance(emit);
        let options = MeasureOptions {
            flag_buffering: self.policy.classes[self.class].flag_buffering,
            keep_text: self.policy.has_tokenizer,
        };
        let (has_output, budget) =
            (self.is_accepted && has_body, self.policy.memory_budget.clone());
        self.observer =
            Some(ResponseObserver::new(&self.info, &head.headers, has_output, options, budget));
    }

    pub fn on_response_chunk(
        &mut self,
        chunk: &[u8],
        arrival: Arrival,
        emit: &mut impl FnMut(Update),
    ) {
        if let Some(observer) = &mut self.observer {
            let class = &self.policy.classes[self.class];
            observer.feed(chunk, arrival, &mut |found| self.emitter.report(found, class, emit));
        }
    }

    pub fn add_client_wait(&mut self, wait: Duration) {
        if let Some(observer) = &mut self.observer {
            observer.add_client_wait(wait);
        }
    }

    /// Reports a stall, and the SLO misses that are already certain. `elapsed` is the request's
    /// clock, or `None` while the request is waiting for anything but its upstream.
    pub fn on_tick(&mut self, elapsed: Option<Duration>, emit: &mut impl FnMut(Update)) {
        self.update_info(emit);
        let class = &self.policy.classes[self.class];
        let Some((since_start, since_token)) = elapsed.and_then(|now| self.token_wait(now)) else {
            return self.emitter.set_stalled(false, emit);
        };
        self.emitter.set_stalled(since_token >= class.stall_after, emit);
        self.emitter.slos.on_waiting(&class.slos, since_start, emit);
    }

    /// The time since the start and since the last token event, both without waits for the client.
    /// `None` while no token event is expected.
    fn token_wait(&self, now: Duration) -> Option<(Duration, Duration)> {
        let Some(observer) = &self.observer else {
            return self.info.stream_requested.then_some((now, now));
        };
        Some((now.saturating_sub(observer.client_wait()), observer.time_without_token(now)?))
    }

    /// Ends the request at time `at`. `is_complete` is false unless the whole response came.
    pub fn finish(
        &mut self,
        is_complete: bool,
        at: Duration,
        emit: &mut impl FnMut(Update),
    ) -> BodyAnalysis {
        self.end_scan(emit);
        let class = &self.policy.classes[self.class];
        let measurements = self.observer.as_mut().map_or_else(Measurements::default, |observer| {
            observer.finish(is_complete, at, &mut |found| self.emitter.report(found, class, emit))
        });
        // Frees its buffers now, since the request is kept until its client has read everything.
        self.observer = None;
        BodyAnalysis {
            info: std::mem::take(&mut self.info),
            measurements,
            class: class.name.clone(),
            slo_targets: class.slos,
            stall_after: class.stall_after,
            slos: std::mem::take(&mut self.emitter.slos),
        }
    }
}

/// Turns the observations of `measure` into updates.
#[derive(Default)]
struct UpdateEmitter {
    has_request_model: bool,
    is_stalled: bool,
    slos: SloEvaluator,
}

impl UpdateEmitter {
    fn report(&mut self, observation: Observation, class: &Class, emit: &mut impl FnMut(Update)) {
        match observation {
            Observation::Gap(gap) => {
                self.set_stalled(false, emit);
                emit(Update::Gap(gap));
            }
            Observation::FirstToken(ttft) => {
                self.set_stalled(false, emit);
                emit(Update::FirstToken(ttft));
                self.slos.on_first_token(&class.slos, ttft, emit);
            }
            Observation::FirstAnswer(time) => {
                emit(Update::FirstAnswer(time));
                self.slos.on_first_answer(&class.slos, time, emit);
            }
            // The request's own name wins, even if its body came after the response's head.
            Observation::Model(_) if self.has_request_model => {}
            Observation::Model(model) => {
                // Only a name in the request selects a class.
                emit(Update::Model { class: Policy::DEFAULT_CLASS, model: &model });
                emit(Update::ModelAccepted(&model));
            }
            Observation::Text(text) => emit(Update::OutputText(text)),
        }
    }

    fn set_stalled(&mut self, is_stalled: bool, emit: &mut impl FnMut(Update)) {
        if std::mem::replace(&mut self.is_stalled, is_stalled) != is_stalled {
            emit(Update::Stalled(is_stalled));
        }
    }
}
