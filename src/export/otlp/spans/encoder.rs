//! Turns records into spans, named as in OpenTelemetry's GenAI conventions.
//!
//! A span is built from its record alone, and so holds no prompt, output, query or credential.
//! `docs/tracing.md` lists what it does hold.

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, SpanFlags, Status};
use prost::Message;

use super::queue::QueuedSpan;
use crate::config::{OtlpDestination, Route, host_and_port};
use crate::export::otlp::attributes::{Attributes, resource, scope, unix_nanos};
use crate::export::otlp::sender::Batch;
use crate::measure::Operation;
use crate::measure::dialect::GenAiNames;
use crate::record::{Outcome, RequestRecord, UNKNOWN_MODEL};

/// W3C's trace flag.
const SAMPLED: u32 = 1;

pub struct SpanEncoder {
    resource: Resource,
    /// The host and port of each route's upstream, by the route's name.
    servers: HashMap<String, (String, u16)>,
}

impl SpanEncoder {
    pub fn new(destination: &OtlpDestination, routes: &[Route]) -> Self {
        let server = |route: &Route| {
            let (host, port) = host_and_port(&route.upstream.origin);
            (route.name.clone(), (host.to_owned(), port))
        };
        Self { resource: resource(destination), servers: routes.iter().map(server).collect() }
    }

    pub fn encode(&self, batch: &[QueuedSpan]) -> Batch {
        let spans = batch.iter().map(|queued| self.span(queued)).collect();
        let resource_spans = vec![ResourceSpans {
            resource: Some(self.resource.clone()),
            scope_spans: vec![ScopeSpans { scope: Some(scope()), spans, ..ScopeSpans::default() }],
            ..ResourceSpans::default()
        }];
        let body = ExportTraceServiceRequest { resource_spans }.encode_to_vec().into();
        Batch { body, items: batch.len() }
    }

    fn span(&self, QueuedSpan { record, context }: &QueuedSpan) -> Span {
        let names = gen_ai_names(record);
        let model = Some(record.model.as_str()).filter(|model| *model != UNKNOWN_MODEL);
        let mut attributes = Attributes::default();
        add_gen_ai_attributes(&mut attributes, record, names, model);
        let server = self.servers.get(&record.route);
        add_http_attributes(&mut attributes, record, server);
        add_own_attributes(&mut attributes, record);

        let parent = record.trace_parent.as_deref();
        let is_remote = parent.map_or(0, |_| SpanFlags::ContextIsRemoteMask as u32);
        let status = Status { code: StatusCode::Error.into(), message: outcome(record).into() };
        Span {
            trace_id: context.trace_id.0.to_be_bytes().into(),
            span_id: context.span_id.to_be_bytes().into(),
            parent_span_id: parent
                .map(|parent| parent.context.span_id.to_be_bytes().into())
                .unwrap_or_default(),
            trace_state: parent.map(|parent| parent.state.clone()).unwrap_or_default(),
            flags: SAMPLED | SpanFlags::ContextHasIsRemoteMask as u32 | is_remote,
            name: Vec::from_iter([names.operation].into_iter().chain(model)).join(" "),
            kind: SpanKind::Client.into(),
            start_time_unix_nano: unix_nanos(record.time.0),
            end_time_unix_nano: unix_nanos(record.end_time()),
            attributes: attributes.into(),
            events: events(record),
            status: has_failed(record).then_some(status),
            ..Span::default()
        }
    }
}

fn gen_ai_names(record: &RequestRecord) -> GenAiNames {
    let names = GenAiNames::of(record.dialect.as_deref(), &record.path);
    match record.operation {
        Operation::Embed => GenAiNames { operation: "embeddings", ..names },
        _ => names,
    }
}

fn outcome(record: &RequestRecord) -> &'static str {
    record.outcome.into()
}

/// The conventions do not count a caller's own cancellation as an error.
fn has_failed(record: &RequestRecord) -> bool {
    !matches!(record.outcome, Outcome::Ok | Outcome::ClientCancelled)
}

fn add_gen_ai_attributes(
    attributes: &mut Attributes,
    record: &RequestRecord,
    names: GenAiNames,
    model: Option<&str>,
) {
    attributes.text("gen_ai.operation.name", Some(names.operation));
    attributes.text("gen_ai.provider.name", Some(names.provider.unwrap_or(&record.route)));
    attributes.text("gen_ai.request.model", model);
    attributes.flag("gen_ai.request.stream", record.stream_requested);
    attributes.text("gen_ai.response.id", record.response_id.as_ref());
    attributes.text("gen_ai.response.model", record.response_model.as_ref());
    attributes.list("gen_ai.response.finish_reasons", &record.finish_reason);
    let first_chunk = record.offsets.first_chunk.filter(|_| record.streamed);
    attributes.seconds("gen_ai.response.time_to_first_chunk", first_chunk);
    attributes.count("gen_ai.usage.input_tokens", record.input_tokens);
    attributes.count("gen_ai.usage.cache_read.input_tokens", record.cached_tokens);
    attributes.count("gen_ai.usage.output_tokens", record.output_tokens);
    attributes.count("gen_ai.usage.reasoning.output_tokens", record.reasoning_tokens);
}

fn add_http_attributes(
    attributes: &mut Attributes,
    record: &RequestRecord,
    server: Option<&(String, u16)>,
) {
    attributes.text("server.address", server.map(|(host, _)| host));
    attributes.count("server.port", server.map(|&(_, port)| port));
    attributes.text("network.peer.address", record.upstream_addr.map(|at| at.ip().to_string()));
    attributes.text("url.path", Some(&record.path));
    attributes.count("http.response.status_code", record.status);
    if has_failed(record) {
        let status = record.status.filter(|_| record.outcome == Outcome::HttpError);
        let error = record.error_type.clone().or_else(|| Some(status?.to_string()));
        attributes.text("error.type", Some(error.as_deref().unwrap_or(outcome(record))));
    }
}

fn add_own_attributes(attributes: &mut Attributes, record: &RequestRecord) {
    for (key, text) in [
        ("streamgauge.route", Some(record.route.as_str())),
        ("streamgauge.class", Some(record.class.as_str())),
        ("streamgauge.outcome", Some(outcome(record))),
        ("streamgauge.error_reason", record.error_reason.map(Into::into)),
        ("streamgauge.delivery", record.delivery.map(Into::into)),
        ("streamgauge.buffering_cause", record.buffering_cause.map(Into::into)),
        ("streamgauge.unmeasured", record.unmeasured.map(Into::into)),
        ("streamgauge.upstream_request_id", record.upstream_request_id.as_deref()),
    ] {
        attributes.text(key, text);
    }
    let unless_zero = |time: Duration| Some(time).filter(|time| !time.is_zero());
    for (key, time) in [
        ("streamgauge.ttft", record.ttft),
        ("streamgauge.time_to_answer", record.time_to_answer),
        ("streamgauge.max_gap", record.max_gap),
        ("streamgauge.tpot", record.tpot),
        ("streamgauge.connect", record.connect),
        ("streamgauge.provider_queue", record.provider_queue),
        ("streamgauge.provider_prefill", record.provider_prefill),
        ("streamgauge.client_upload", unless_zero(record.client_upload)),
        ("streamgauge.client_wait", unless_zero(record.client_wait)),
        ("streamgauge.proxy_lag", unless_zero(record.proxy_lag)),
    ] {
        attributes.seconds(key, time);
    }
    attributes.count("streamgauge.concurrency", record.concurrency);
    attributes.list("streamgauge.slo_missed", record.slo_missed.iter().map(<&str>::from));
    for (name, value) in &record.labels {
        attributes.text(&format!("streamgauge.label.{name}"), value.as_ref());
    }
}

/// The event for the longest gap is at its start.
fn events(record: &RequestRecord) -> Vec<Event> {
    let events = [
        ("first_token", record.offsets.first_token, None),
        ("first_answer", record.offsets.first_answer, None),
        ("max_gap", record.offsets.max_gap_start, record.max_gap),
    ];
    let event = |(name, offset, gap): (&str, Option<Duration>, _)| {
        let mut attributes = Attributes::default();
        attributes.seconds("streamgauge.max_gap", gap);
        Some(Event {
            name: name.into(),
            time_unix_nano: unix_nanos(record.time.0 + offset?),
            attributes: attributes.into(),
            ..Event::default()
        })
    };
    events.into_iter().filter_map(event).collect()
}
