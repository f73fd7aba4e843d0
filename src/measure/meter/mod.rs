//! Measures one response, from its head to its end.

mod conclusion;

use std::time::Duration;

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, StatusCode};

use super::decoding::Decoder;
use super::dialect::{self, Progress};
use super::framing::{Expected, Format, Framer, Sniffer};
use super::json::Digest;
use super::stream::Stream;
use super::transcript::Transcript;
use super::{Arrival, Asked, Budget, Observation, Unmeasured, contain};

#[derive(Clone, Debug)]
pub struct Settings {
    /// If false, every stream's verdict is `undetermined`.
    pub flag_buffering: bool,
    /// Whether to hand over the output's text, for a tokenizer.
    pub keep_text: bool,
    pub budget: Budget,
}

impl Default for Settings {
    fn default() -> Self {
        Self { flag_buffering: true, keep_text: false, budget: Budget::default() }
    }
}

enum Body {
    Sniffing(Sniffer),
    Events(Framer),
    Text,
    Document(Digest),
    /// There is nothing in it to measure.
    Opaque,
    /// It should have been measured, but cannot be from here on.
    Unreadable(Unmeasured),
}

pub struct Meter {
    settings: Settings,
    stream_asked: bool,
    request_has_body: bool,
    is_http_error: bool,
    has_content_length: bool,
    decoder: Option<Box<Decoder>>,
    compressed: bool,
    /// As declared, until the first bytes have been seen.
    format: Format,
    body: Body,
    stream: Stream,
    last_arrival: Arrival,
}

impl Meter {
    pub fn new(asked: &Asked, status: StatusCode, headers: &HeaderMap, settings: Settings) -> Self {
        let has_output = status.is_success() && status != StatusCode::NO_CONTENT;
        let format = if has_output { Format::declared(headers) } else { Format::Opaque };
        let encoding = headers.get(CONTENT_ENCODING).map_or(&[][..], |value| value.as_bytes());
        let decoder = if has_output { Decoder::new(encoding, &settings.budget) } else { Ok(None) };
        let has_content_length = headers.contains_key(CONTENT_LENGTH);
        let streams_lines = asked.dialect.is_some_and(|dialect| dialect.streams_by_default);
        let expected = Expected {
            stream: asked.stream,
            json: asked.dialect.is_some(),
            lines: asked.stream && streams_lines && !has_content_length,
        };
        let mut meter = Self {
            settings,
            stream_asked: asked.stream,
            request_has_body: asked.bytes > 0,
            is_http_error: status.as_u16() >= 400,
            has_content_length,
            decoder: None,
            compressed: matches!(decoder, Ok(Some(_))),
            format,
            body: if has_output {
                Body::Sniffing(Sniffer::new(format, expected))
            } else {
                Body::Opaque
            },
            stream: Stream::default(),
            last_arrival: Arrival::default(),
        };
        meter.stream.suggested = asked.dialect;
        meter.stream.lacks_model = asked.model.is_none();
        meter.stream.reading.transcript = meter.settings.keep_text.then(Transcript::default);
        if format == Format::Document {
            dialect::read_headers(headers, &mut meter.stream.reading);
        }
        match decoder {
            Ok(decoder) => meter.decoder = decoder,
            Err(reason) => meter.give_up(reason),
        }
        meter
    }

    /// Whether the content type is one that only streams have.
    pub fn declares_stream(headers: &HeaderMap) -> bool {
        matches!(Format::declared(headers), Format::Events(_))
    }

    /// Takes in one read of the body, as it came over the wire.
    pub fn read(&mut self, bytes: &[u8], arrival: Arrival, observe: &mut impl FnMut(Observation)) {
        if contain(|| self.read_encoded(bytes, arrival, observe)).is_none() {
            self.give_up(Unmeasured::InternalError);
        }
    }

    fn read_encoded(
        &mut self,
        bytes: &[u8],
        arrival: Arrival,
        observe: &mut impl FnMut(Observation),
    ) {
        self.last_arrival = arrival;
        self.stream.pattern.read(arrival.at, bytes.len());
        match self.decoder.take() {
            None => self.read_decoded(bytes, observe),
            Some(mut decoder) => {
                match decoder.feed(bytes, |decoded| self.read_decoded(decoded, observe)) {
                    Err(reason) => self.give_up(reason),
                    Ok(()) if matches!(self.body, Body::Opaque | Body::Unreadable(_)) => {}
                    Ok(()) => self.decoder = Some(decoder),
                }
            }
        }
        if matches!(self.body, Body::Text) {
            self.stream.end_event(arrival, observe);
        }
    }

    fn read_decoded(&mut self, bytes: &[u8], observe: &mut impl FnMut(Observation)) {
        let (stream, arrival) = (&mut self.stream, self.last_arrival);
        match &mut self.body {
            Body::Events(framer) => {
                if let Err(reason) =
                    framer.feed(bytes, &mut |frame| stream.frame(frame, arrival, observe))
                {
                    self.give_up(reason);
                }
            }
            Body::Text => stream.reading.answer_text(bytes),
            Body::Document(digest) => {
                digest.feed(bytes);
                if digest.is_foreign() {
                    self.give_up(Unmeasured::UnknownFormat);
                }
            }
            Body::Sniffing(sniffer) => {
                if let Some((format, opening, rest)) = sniffer.feed(bytes) {
                    self.begin(format, observe);
                    self.read_decoded(&opening, observe);
                    self.read_decoded(rest, observe);
                } else if self.format == Format::Text && !bytes.is_empty() {
                    stream.doubt(arrival);
                }
            }
            Body::Opaque | Body::Unreadable(_) => {}
        }
    }

    fn begin(&mut self, format: Format, observe: &mut impl FnMut(Observation)) {
        self.format = format;
        if format == Format::Text {
            self.stream.suggested = None;
            self.stream.resolve_doubt(observe);
        }
        self.stream.dismiss_doubt();
        self.body = match format {
            Format::Events(framing) => {
                Body::Events(Framer::new(framing, self.settings.budget.clone()))
            }
            Format::Text => Body::Text,
            Format::Document => Body::Document(Digest::new(dialect::reads_document_member)),
            Format::Opaque if self.stream_asked => Body::Unreadable(Unmeasured::UnknownFormat),
            Format::Opaque => Body::Opaque,
        };
    }

    /// Stops measuring. What was observed so far stands.
    fn give_up(&mut self, reason: Unmeasured) {
        self.decoder = None;
        if !matches!(self.body, Body::Unreadable(_)) {
            let expected_numbers = self.format != Format::Opaque || self.stream_asked;
            self.body = if expected_numbers { Body::Unreadable(reason) } else { Body::Opaque };
        }
    }

    /// The upstream went unread for `wait`, because the client was not reading.
    pub fn client_waited(&mut self, wait: Duration) {
        self.stream.timeline.client_waited(wait);
    }

    pub fn client_wait(&self) -> Duration {
        self.stream.timeline.client_wait
    }

    pub fn has_had_token(&self) -> bool {
        self.stream.timeline.events > 0
    }

    /// Whether the end marker has come.
    pub fn has_ended(&self) -> bool {
        self.stream.reading.progress == Progress::Ended
    }

    /// How long a token event has been overdue; `None` if none is expected, or could be seen.
    pub fn silence(&self, now: Duration) -> Option<Duration> {
        let readable = !matches!(self.body, Body::Opaque | Body::Unreadable(_));
        let generating = self.stream.reading.progress < Progress::Finished;
        let expected = readable && generating && (self.format.is_stream() || self.stream_asked);
        expected.then(|| self.stream.timeline.silence(now))
    }
}
