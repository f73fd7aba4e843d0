//! Describes an open request that has waited long for its upstream, for the live page.

use std::net::SocketAddr;
use std::time::Instant;

use serde::Serialize;

use super::wait::{Awaited, Wait};
use super::{Phase, Request};
use crate::record::{Labels, Timestamp, as_millis};

/// The fields that the request log has too have the same names.
#[derive(Clone, Debug, Serialize)]
pub struct WaitingRequest {
    pub time: Timestamp,
    pub route: String,
    pub method: String,
    pub path: String,
    pub model: String,
    pub class: String,
    pub labels: Labels,
    pub trace_id: Option<String>,
    pub upstream_addr: Option<SocketAddr>,
    pub upstream_request_id: Option<String>,
    pub headers_ms: Option<f64>,
    pub is_connected: bool,
    pub awaited: Awaited,
    pub wait_ms: f64,
    pub is_hanging: bool,
}

impl Request {
    /// `None` unless it is inference, and has waited long for its upstream.
    pub fn wait(&self, now: Instant) -> Option<Wait> {
        self.is_waiting_for_upstream().then(|| self.analyzer.wait(self.clock.elapsed(now)))?
    }

    pub fn route_and_model(&self) -> (&str, &str) {
        (&self.fields.route, self.analyzer.model())
    }

    pub fn describe(&self, wait: Wait) -> WaitingRequest {
        let fields = self.fields.clone();
        WaitingRequest {
            time: fields.time,
            route: fields.route,
            method: fields.method,
            path: fields.path,
            model: self.analyzer.model().to_owned(),
            class: self.analyzer.class().name.clone(),
            labels: self.analyzer.labels().clone(),
            trace_id: fields.trace_id,
            upstream_addr: fields.upstream_addr,
            upstream_request_id: fields.upstream_request_id,
            headers_ms: self.timings.headers.map(|time| as_millis(time.excluding_upload)),
            is_connected: !matches!(self.phase, Phase::Connecting { .. }),
            awaited: wait.awaited,
            wait_ms: as_millis(wait.length),
            is_hanging: wait.is_hanging,
        }
    }
}
