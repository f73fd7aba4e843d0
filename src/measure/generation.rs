//! The second stage of measuring: from the events of one generation to its numbers.
//!
//! The path only suggests a dialect, and the first event that matches one decides. Until then, an
//! event that matches none may be a known dialect's preamble, or a token in an unknown format. If
//! the path suggests a dialect, such events are kept as provisional tokens. They are discarded when
//! a dialect is detected, and otherwise count at the times at which they arrived.

use std::time::Duration;

use http::HeaderMap;

use super::delivery::{BufferingCause, BufferingDetector, Delivery, VerdictInputs};
use super::dialect::{self, Dialect, EndSignal, ParserState, StreamEvent};
use super::framing::Frame;
use super::json::{Json, utf8_lossy};
use super::measurements::{ContentEnd, Measurements, TokenSource, Usage};
use super::request::RequestInfo;
use super::text_buffer::TextBuffer;
use super::timeline::{OutputKind, Timeline};
use super::{Arrival, Observation, Unmeasured};

/// After this many events that match no dialect, the stream is taken to be in an unknown one.
const MAX_UNKNOWN_EVENTS: usize = 8;
/// Gateways insert events of these types into any dialect.
const PING_TYPES: [&str; 5] = ["ping", "heartbeat", "keepalive", "keep-alive", "keep_alive"];
/// The data of the last event, by a convention that most APIs follow.
const END_MARKER: &[u8] = b"[DONE]";

#[derive(Clone, Copy, Debug)]
pub struct MeasureOptions {
    /// If false, every stream's verdict is `undetermined`.
    pub flag_buffering: bool,
    /// Whether to pass the output's text on, for a tokenizer.
    pub keep_text: bool,
}

impl Default for MeasureOptions {
    fn default() -> Self {
        Self { flag_buffering: true, keep_text: false }
    }
}

/// How a generation's events were carried.
#[derive(Clone, Copy)]
pub struct BodyTraits {
    pub is_stream: bool,
    /// Why the rest of the events could not be read, if so.
    pub error: Option<Unmeasured>,
    pub has_content_length: bool,
    pub is_compressed: bool,
}

#[derive(Default)]
pub struct Generation {
    flag_buffering: bool,
    stream_requested: bool,
    request_has_body: bool,
    /// Neither the request nor any event so far has named the model.
    needs_model: bool,

    /// The dialect that the path suggests, until too many events have failed to match it.
    path_dialect: Option<&'static Dialect>,
    /// The path's dialect, once that has happened. A later event may still match it.
    abandoned_path_dialect: Option<&'static Dialect>,
    detected_dialect: Option<&'static Dialect>,
    unknown_events: usize,
    provisional_tokens: Vec<Arrival>,
    /// Events of an unknown dialect had structure, so which part of them was output is unknown.
    is_text_unknown: bool,

    state: ParserState,
    timeline: Timeline,
    buffering: BufferingDetector,
    /// A stream was requested, and one JSON document came.
    was_not_streamed: bool,
    /// Why the first event that could not be read was skipped.
    first_skip_reason: Option<Unmeasured>,
    /// The latest event was skipped, so it may have been the end marker.
    was_last_event_skipped: bool,
}

impl Generation {
    pub fn new(request: &RequestInfo, options: MeasureOptions) -> Self {
        let mut generation = Self {
            flag_buffering: options.flag_buffering,
            stream_requested: request.stream_requested,
            request_has_body: request.body_bytes > 0,
            needs_model: request.model.is_none(),
            path_dialect: request.path_dialect,
            ..Self::default()
        };
        generation.state.text = options.keep_text.then(TextBuffer::default);
        generation
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn end_signal(&self) -> EndSignal {
        self.state.end_signal
    }

    fn dialect(&self) -> Option<&'static Dialect> {
        self.detected_dialect.or(self.path_dialect)
    }

    /// Notes a read of `bytes` from the socket, before the events in it.
    pub fn on_read(&mut self, at: Duration, bytes: usize) {
        self.buffering.on_read(at, bytes);
    }

    pub fn add_client_wait(&mut self, wait: Duration) {
        self.timeline.add_client_wait(wait);
    }

    pub fn on_frame(
        &mut self,
        frame: Frame,
        arrival: Arrival,
        observe: &mut impl FnMut(Observation),
    ) {
        match frame {
            Frame::UnknownField(name) if !dialect::is_sse_error_field(name) => return,
            Frame::UnknownField(_) | Frame::Exception | Frame::Event { name: b"error", .. } => {
                self.state.has_failed = true;
            }
            Frame::Skipped(reason) => _ = self.first_skip_reason.get_or_insert(reason),
            Frame::Event { name, data } => match data.trim_ascii() {
                END_MARKER => self.state.set_end_marker(),
                b"" if self.dialect().is_some() => {}
                _ => self.on_event(name, data, arrival, observe),
            },
        }
        self.was_last_event_skipped = matches!(frame, Frame::Skipped(_));
    }

    fn on_event(
        &mut self,
        name: &[u8],
        data: &[u8],
        arrival: Arrival,
        observe: &mut impl FnMut(Observation),
    ) {
        let text = utf8_lossy(data);
        let event = StreamEvent { name, json: Json::new(&text) };
        let Some(dialect) = self.detected_dialect.or_else(|| self.detect_dialect(event)) else {
            return self.on_unknown_event(event, data, arrival, observe);
        };
        if (dialect.parse_event)(event, &mut self.state).is_none() {
            self.first_skip_reason.get_or_insert(Unmeasured::MalformedEvent);
        }
        self.report_model(observe);
        self.end_event(arrival, observe);
    }

    fn detect_dialect(&mut self, event: StreamEvent) -> Option<&'static Dialect> {
        if self.unknown_events < MAX_UNKNOWN_EVENTS {
            self.detected_dialect = dialect::detect(event, self.path_dialect);
        } else if self.abandoned_path_dialect.is_some_and(|dialect| (dialect.matches_event)(event))
        {
            // The rest can be parsed, but the events before this were wrongly counted as tokens.
            self.detected_dialect = self.abandoned_path_dialect;
            self.first_skip_reason.get_or_insert(Unmeasured::UnknownFormat);
        }
        self.detected_dialect
    }

    fn on_unknown_event(
        &mut self,
        event: StreamEvent,
        data: &[u8],
        arrival: Arrival,
        observe: &mut impl FnMut(Observation),
    ) {
        let [error, kind] = event.json.fields(["error", "type"]);
        if error.has_content() || kind.as_raw_str() == "error" {
            self.state.has_failed = true;
            return;
        }
        let is_ping = PING_TYPES
            .iter()
            .any(|ping| kind.as_raw_str() == *ping || event.name == ping.as_bytes());
        if (is_ping && self.path_dialect.is_some()) || dialect::is_preamble(event) {
            return;
        }
        self.unknown_events += 1;
        self.is_text_unknown |= event.json.is_object() || self.path_dialect.is_some();
        if self.path_dialect.is_none() {
            self.add_text(data);
            self.end_event(arrival, observe);
        } else if !data.is_empty() {
            self.add_provisional_token(arrival);
        }
        if self.unknown_events == MAX_UNKNOWN_EVENTS {
            self.confirm_provisional_tokens(observe);
        }
    }

    pub fn add_provisional_token(&mut self, arrival: Arrival) {
        if self.provisional_tokens.len() < MAX_UNKNOWN_EVENTS {
            self.provisional_tokens.push(arrival);
        }
    }

    pub fn discard_provisional_tokens(&mut self) {
        self.provisional_tokens.clear();
    }

    fn confirm_provisional_tokens(&mut self, observe: &mut impl FnMut(Observation)) {
        if self.detected_dialect.is_none() && !self.provisional_tokens.is_empty() {
            self.abandoned_path_dialect = self.path_dialect.take().or(self.abandoned_path_dialect);
            for arrival in std::mem::take(&mut self.provisional_tokens) {
                self.add_token(arrival, OutputKind::Answer, observe);
            }
        }
    }

    /// The output is plain text, and so in no dialect.
    pub fn start_plain_text(&mut self, observe: &mut impl FnMut(Observation)) {
        self.path_dialect = None;
        self.confirm_provisional_tokens(observe);
    }

    /// Adds text to the current event, which [`Self::end_event`] ends.
    pub fn add_text(&mut self, text: &[u8]) {
        self.state.add_answer_bytes(text);
    }

    /// Counts the current event as a token event, if it held any output.
    pub fn end_event(&mut self, arrival: Arrival, observe: &mut impl FnMut(Observation)) {
        if let Some(kind) = self.state.take_kind() {
            self.add_token(arrival, kind, observe);
        }
        if let Some(text) = &mut self.state.text {
            text.take_full_batches(|batch| observe(Observation::Text(batch)));
        }
    }

    fn add_token(
        &mut self,
        arrival: Arrival,
        kind: OutputKind,
        observe: &mut impl FnMut(Observation),
    ) {
        self.buffering.on_token(arrival, kind, self.timeline.had_backpressure);
        self.timeline.add_token(arrival.at, kind, observe);
    }

    fn report_model(&mut self, observe: &mut impl FnMut(Observation)) {
        if self.needs_model
            && let Some(model) = &self.state.model
        {
            self.needs_model = false;
            observe(Observation::Model(model.clone()));
        }
    }

    /// Takes the headers of a response that is declared as one JSON document.
    pub fn on_document_headers(&mut self, headers: &HeaderMap) {
        dialect::parse_headers(headers, &mut self.state);
    }

    /// Takes a response that was one JSON document.
    pub fn on_document(
        &mut self,
        document: Json,
        arrival: Arrival,
        observe: &mut impl FnMut(Observation),
    ) {
        self.detected_dialect =
            dialect::parse_document(document, self.path_dialect, &mut self.state);
        self.state.set_end_marker();
        self.report_model(observe);
        // A request for a stored response gets an error and usage that are not its own. So trust
        // the error only from a known API or for a stream, and no usage if the request had no body.
        if self.stream_requested || self.path_dialect.is_some() {
            self.state.set_error(document.get("error"));
        } else if !self.request_has_body {
            self.state.usage = Usage::default();
        }
        self.was_not_streamed = self.stream_requested && !self.state.has_failed;
        if self.was_not_streamed {
            self.add_token(arrival, OutputKind::Answer, observe);
        }
    }

    /// Ends the generation at time `at`.
    pub fn finish(
        &mut self,
        body_traits: BodyTraits,
        at: Duration,
        observe: &mut impl FnMut(Observation),
    ) -> Measurements {
        self.confirm_provisional_tokens(observe);
        self.timeline.finish(observe);

        let is_readable_stream = body_traits.is_stream && body_traits.error.is_none();
        let mut measurements = Measurements {
            content_end: self.content_end(is_readable_stream),
            streamed: body_traits.is_stream,
            dialect: self.dialect().map(|dialect| dialect.name),
            response_model: self.state.model.take(),
            client_wait: self.timeline.client_wait,
            first_token: self.timeline.first_token,
            first_answer: self.timeline.first_answer,
            arrivals: std::mem::take(&mut self.timeline.arrivals),
            usage: self.state.usage,
            token_source: self.state.usage.output.map(|_| TokenSource::Usage),
            unmeasured: body_traits.error.or(self.first_skip_reason),
            ..Measurements::default()
        };
        if self.was_not_streamed {
            measurements.delivery = Some(Delivery::Buffered);
            measurements.buffering_cause = Some(BufferingCause::NotStreamed);
        } else if is_readable_stream {
            self.count_output(&mut measurements);
            self.judge_delivery(body_traits, &mut measurements);
            // The gaps in a buffered stream are the buffer's, and say nothing about the model.
            if measurements.delivery != Some(Delivery::Buffered) {
                self.add_gaps_and_rate(at, &mut measurements);
            }
        }
        if !self.flag_buffering && measurements.delivery.is_some() {
            measurements.delivery = Some(Delivery::Undetermined);
            measurements.buffering_cause = None;
        }
        measurements
    }

    fn content_end(&self, is_readable_stream: bool) -> ContentEnd {
        let would_show_its_end =
            is_readable_stream && self.dialect().is_some() && !self.was_last_event_skipped;
        match self.state.end_signal {
            _ if self.state.has_failed => ContentEnd::Failed,
            EndSignal::FinishReason | EndSignal::EndMarker => ContentEnd::Finished,
            EndSignal::None if would_show_its_end => ContentEnd::Unfinished,
            EndSignal::None | EndSignal::OutputAfterFinishReason => ContentEnd::Unknown,
        }
    }

    /// Counts token events as output tokens, unless the provider has given a final count.
    fn count_output(&mut self, measurements: &mut Measurements) {
        let events = self.timeline.events;
        measurements.token_events = Some(events);
        // A stream that was cut short may have only its opening count, or a placeholder of 0.
        let is_finished = self.state.end_signal >= EndSignal::FinishReason;
        let is_stale = |output| output < events && (output == 0 || !is_finished);
        if measurements.usage.output.is_none_or(is_stale) {
            measurements.usage.output = Some(events);
            measurements.usage.reasoning = None;
            measurements.token_source = Some(TokenSource::Events);
            let is_text_known = self.detected_dialect.is_some() || !self.is_text_unknown;
            let text = self.state.text.take().filter(|_| is_text_known);
            measurements.uncounted_text = text.map(TextBuffer::into_last_batch);
        }
    }

    fn judge_delivery(&mut self, body_traits: BodyTraits, measurements: &mut Measurements) {
        let Usage { output, reasoning, .. } = measurements.usage;
        let hidden_tokens = reasoning.unwrap_or(0).saturating_sub(self.timeline.reasoning_events);
        let (delivery, cause) = self.buffering.verdict(VerdictInputs {
            has_content_length: body_traits.has_content_length,
            is_compressed: body_traits.is_compressed,
            answer_bytes: self.state.answer_bytes,
            may_answer_in_one_event: self.dialect().is_some_and(|it| it.may_answer_in_one_event),
            hidden_reasoning_share: hidden_tokens as f64 / output.unwrap_or(0).max(1) as f64,
        });
        (measurements.delivery, measurements.buffering_cause) = (Some(delivery), cause);
    }

    fn add_gaps_and_rate(&self, at: Duration, measurements: &mut Measurements) {
        let timeline = &self.timeline;
        measurements.max_gap = timeline.max_gap;
        measurements.final_gap = timeline.final_gap(at);
        // The output count then includes tokens that were generated before the first token event.
        let has_uncounted_hidden_reasoning = self.state.has_reasoned
            && timeline.reasoning_events == 0
            && measurements.usage.reasoning.is_none()
            && measurements.token_source == Some(TokenSource::Usage);
        if timeline.client_wait.is_zero() && !has_uncounted_hidden_reasoning {
            measurements.rate_interval = match measurements.usage.reasoning {
                Some(1..) => timeline.answer_duration(),
                _ => timeline.output_duration(),
            };
        }
    }
}
