//! Measures one HTTP response, by passing the items in its body to one generation.

use std::time::Duration;

use http::HeaderMap;
use http::header::CONTENT_LENGTH;

use super::body::{BodyItem, BodyParser};
use super::dialect::EndSignal;
use super::framing::{BodyFormat, FormatHints, Framing};
use super::generation::{BodyTraits, Generation, MeasureOptions};
use super::measurements::Measurements;
use super::memory::MemoryBudget;
use super::request::RequestInfo;
use super::{Arrival, Observation, Unmeasured, catch_panic};

pub struct ResponseObserver {
    body: BodyParser,
    generation: Generation,
    stream_requested: bool,
    has_content_length: bool,
    last_arrival: Arrival,
}

impl ResponseObserver {
    /// `has_output` is false for a response that failed or has no body, which is then not parsed.
    pub fn new(
        request: &RequestInfo,
        headers: &HeaderMap,
        has_output: bool,
        options: MeasureOptions,
        budget: MemoryBudget,
    ) -> Self {
        let has_content_length = headers.contains_key(CONTENT_LENGTH);
        let streams_lines = request.path_dialect.is_some_and(|dialect| dialect.streams_json_lines);
        let hints = FormatHints {
            stream_requested: request.stream_requested,
            is_known_api: request.path_dialect.is_some(),
            expects_json_lines: request.stream_requested && streams_lines && !has_content_length,
        };
        let body = if has_output {
            BodyParser::new(headers, hints, budget)
        } else {
            BodyParser::opaque(budget)
        };
        let mut generation = Generation::new(request, options);
        if body.format() == BodyFormat::Document {
            generation.on_document_headers(headers);
        }
        Self {
            body,
            generation,
            stream_requested: request.stream_requested,
            has_content_length,
            last_arrival: Arrival::default(),
        }
    }

    /// Takes one chunk of the body, as it came over the wire.
    pub fn feed(&mut self, chunk: &[u8], arrival: Arrival, observe: &mut impl FnMut(Observation)) {
        self.last_arrival = arrival;
        let Self { body, generation, .. } = self;
        let parse = || {
            generation.on_read(arrival.at, chunk.len());
            body.feed(chunk, &mut |item| dispatch(item, generation, arrival, observe));
            if body.is_plain_text() {
                generation.end_event(arrival, observe);
            }
        };
        if catch_panic(parse).is_none() {
            self.body.stop(Unmeasured::InternalError);
        }
    }

    /// Ends the response at time `at`. `is_complete` is false if its body was cut short.
    pub fn finish(
        &mut self,
        is_complete: bool,
        at: Duration,
        observe: &mut impl FnMut(Observation),
    ) -> Measurements {
        let Self { body, generation, last_arrival, has_content_length, .. } = self;
        let finish = || {
            body.finish(is_complete, &mut |item| {
                dispatch(item, generation, *last_arrival, observe)
            });
            let body_traits = BodyTraits {
                is_stream: body.format().is_stream(),
                error: body.error(),
                has_content_length: *has_content_length,
                is_compressed: body.is_compressed(),
            };
            let mut measurements = generation.finish(body_traits, at, observe);
            measurements.dialect = measurements.dialect.or(generic_dialect(body.format()));
            measurements
        };
        catch_panic(finish).unwrap_or_else(|| Measurements {
            unmeasured: Some(Unmeasured::InternalError),
            ..Measurements::default()
        })
    }

    /// The upstream was not read for `wait`, because the client was not reading.
    pub fn add_client_wait(&mut self, wait: Duration) {
        self.generation.add_client_wait(wait);
    }

    pub fn client_wait(&self) -> Duration {
        self.generation.timeline().client_wait
    }

    pub fn has_token(&self) -> bool {
        self.generation.timeline().events > 0
    }

    pub fn has_end_marker(&self) -> bool {
        self.generation.end_signal() == EndSignal::EndMarker
    }

    /// The time since the last token event, or since the start if there was none. `None` if no
    /// further token event is expected, or if one could not be seen.
    pub fn time_without_token(&self, now: Duration) -> Option<Duration> {
        let is_token_expected = self.body.is_parsing()
            && self.generation.end_signal() < EndSignal::FinishReason
            && (self.body.format().is_stream() || self.stream_requested);
        is_token_expected.then(|| self.generation.timeline().time_without_token(now))
    }
}

fn dispatch(
    item: BodyItem,
    generation: &mut Generation,
    arrival: Arrival,
    observe: &mut impl FnMut(Observation),
) {
    match item {
        BodyItem::Frame(frame) => generation.on_frame(frame, arrival, observe),
        BodyItem::Text(text) => generation.add_text(text),
        BodyItem::Document(document) => generation.on_document(document, arrival, observe),
        BodyItem::PossibleText => generation.add_provisional_token(arrival),
        BodyItem::Format(BodyFormat::Text) => generation.start_plain_text(observe),
        BodyItem::Format(_) => generation.discard_provisional_tokens(),
    }
}

/// The log's `dialect` for a stream in no known one.
fn generic_dialect(format: BodyFormat) -> Option<&'static str> {
    match format {
        BodyFormat::Events(Framing::Sse) => Some("sse"),
        BodyFormat::Events(_) | BodyFormat::Text => Some("text"),
        BodyFormat::Document | BodyFormat::Opaque => None,
    }
}
