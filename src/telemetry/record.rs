//! All that is known about a request that has ended, and its line in the request log.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::labels::UNKNOWN;
use super::scope::{ClassTelemetry, RouteTelemetry};
use crate::config::Slo;
use crate::measure::{Asked, Delivery, Outcome, Summary, bounded_name};

/// Where providers put their id for a request. One that passes through a gateway may have several.
const REQUEST_ID_HEADERS: [&str; 8] = [
    "x-request-id",
    "request-id",
    "x-amzn-requestid",
    "apim-request-id",
    "x-generation-id",
    "x-ds-trace-id",
    "mistral-correlation-id",
    "x-debug-trace-id",
];

/// A request's way through the proxy. It holds no query string, credential or content.
pub struct Trip {
    pub time: SystemTime,
    pub method: Method,
    pub path: String,
    pub trace_id: Option<String>,
    pub status: Option<u16>,
    pub upstream_addr: Option<SocketAddr>,
    pub upstream_request_id: Option<String>,
    pub client_upload: Duration,
    pub connect: Option<Duration>,
    pub request_sent: Option<Duration>,
    pub headers: Option<Duration>,
}

impl Trip {
    pub fn new(request: &http::request::Parts) -> Self {
        Self {
            time: SystemTime::now(),
            method: request.method.clone(),
            path: bounded_name(request.uri.path().as_bytes()),
            trace_id: trace_id(&request.headers),
            status: None,
            upstream_addr: None,
            upstream_request_id: None,
            client_upload: Duration::ZERO,
            connect: None,
            request_sent: None,
            headers: None,
        }
    }

    pub fn answered(&mut self, response: &http::response::Parts, at: Duration) {
        let id = REQUEST_ID_HEADERS.into_iter().find_map(|name| response.headers.get(name));
        self.upstream_request_id = id.map(|id| bounded_name(id.as_bytes()));
        self.status = Some(response.status.as_u16());
        self.headers = Some(at);
    }
}

fn trace_id(headers: &HeaderMap) -> Option<String> {
    let id = headers.get("traceparent")?.to_str().ok()?.split('-').nth(1)?;
    let is_valid = id.len() == 32
        && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        && id.bytes().any(|byte| byte != b'0');
    is_valid.then(|| id.to_owned())
}

pub struct Record {
    pub(super) route: Arc<RouteTelemetry>,
    pub(super) class: Arc<ClassTelemetry>,
    pub(super) slo_missed: Vec<Slo>,
    pub(super) asked: Asked,
    pub trip: Trip,
    pub summary: Summary,
}

impl Record {
    pub fn route(&self) -> &str {
        &self.route.series.name
    }

    pub fn model(&self) -> &str {
        self.asked.model.as_deref().or(self.summary.response_model.as_deref()).unwrap_or(UNKNOWN)
    }

    /// Whether a stream went for `stall_after` with no token. A buffered one has its own verdict.
    pub fn has_stalled(&self) -> bool {
        let Summary { ttft, max_gap, duration, delivery, unmeasured, .. } = self.summary;
        let silence = ttft.unwrap_or(duration).max(max_gap.map_or(Duration::ZERO, |(gap, _)| gap));
        let is_visible = unmeasured.is_none() && delivery != Some(Delivery::Buffered);
        self.may_stream() && is_visible && silence >= self.class.config.stall_after
    }

    pub(super) fn is_flagged(&self) -> bool {
        self.summary.outcome != Outcome::Ok
            || self.summary.cause.is_some()
            || !self.slo_missed.is_empty()
            || self.has_stalled()
    }

    /// A WebSocket is counted, but its length is no latency.
    pub(super) fn is_tunnel(&self) -> bool {
        self.trip.status == Some(101)
    }

    /// False only if it is known that no stream was asked for, and none came.
    pub(super) fn may_stream(&self) -> bool {
        let was_cut_short = self.asked.is_partial && self.summary.outcome != Outcome::Ok;
        self.asked.stream || self.summary.streamed || was_cut_short
    }

    pub(super) fn to_line(&self) -> Vec<u8> {
        let mut line = Vec::with_capacity(1000);
        serde_json::to_writer(&mut line, self)
            .expect("a record has only string keys, and a Vec takes any write");
        line.push(b'\n');
        line
    }
}

fn ms(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { asked, trip, summary, .. } = self;
        let time = humantime::format_rfc3339_millis(trip.time.max(SystemTime::UNIX_EPOCH));
        let rate = summary.tokens_per_second().map(|rate| (rate * 1000.0).round() / 1000.0);
        let mut line = serializer.serialize_struct("Record", 36)?;
        line.serialize_field("time", &format_args!("{time}"))?;
        line.serialize_field("route", self.route())?;
        line.serialize_field("method", &bounded_name(trip.method.as_str().as_bytes()))?;
        line.serialize_field("path", &trip.path)?;
        line.serialize_field("status", &trip.status)?;
        line.serialize_field("outcome", &summary.outcome)?;
        line.serialize_field("model", self.model())?;
        line.serialize_field("response_model", &summary.response_model)?;
        line.serialize_field("class", &self.class.config.name)?;
        line.serialize_field("reasoning_effort", &asked.reasoning_effort)?;
        line.serialize_field("dialect", &summary.dialect)?;
        line.serialize_field("streamed", &summary.streamed)?;
        line.serialize_field("trace_id", &trip.trace_id)?;
        line.serialize_field("upstream_addr", &trip.upstream_addr)?;
        line.serialize_field("upstream_request_id", &trip.upstream_request_id)?;
        line.serialize_field("client_upload_ms", &ms(trip.client_upload))?;
        line.serialize_field("connect_ms", &trip.connect.map(ms))?;
        line.serialize_field("request_sent_ms", &trip.request_sent.map(ms))?;
        line.serialize_field("headers_ms", &trip.headers.map(ms))?;
        line.serialize_field("ttft_ms", &summary.ttft.map(ms))?;
        line.serialize_field("time_to_answer_ms", &summary.time_to_answer.map(ms))?;
        line.serialize_field("duration_ms", &ms(summary.duration))?;
        line.serialize_field("max_gap_ms", &summary.max_gap.map(|(gap, _)| ms(gap)))?;
        line.serialize_field("max_gap_before", &summary.max_gap.map(|(_, before)| before))?;
        line.serialize_field("client_wait_ms", &ms(summary.client_wait))?;
        line.serialize_field("token_events", &summary.token_events)?;
        line.serialize_field("input_tokens", &summary.usage.input)?;
        line.serialize_field("cached_tokens", &summary.usage.cached)?;
        line.serialize_field("output_tokens", &summary.usage.output)?;
        line.serialize_field("reasoning_tokens", &summary.usage.reasoning)?;
        line.serialize_field("token_source", &summary.token_source)?;
        line.serialize_field("tokens_per_second", &rate)?;
        line.serialize_field("tpot_ms", &summary.tpot().map(ms))?;
        line.serialize_field("delivery", &summary.delivery)?;
        line.serialize_field("buffering_cause", &summary.cause)?;
        line.serialize_field("slo_missed", &self.slo_missed)?;
        line.end()
    }
}
