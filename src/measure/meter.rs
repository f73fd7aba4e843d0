//! Measures one response, from its head to its end.

use std::time::Duration;

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, StatusCode};

use super::decoding::Decoder;
use super::delivery::Circumstances;
use super::dialect::{self, Progress};
use super::framing::{Format, Framer, Sniffer};
use super::json::{Digest, Json};
use super::stream::Stream;
use super::timeline::TokenKind;
use super::{
    Arrival, Asked, Budget, Cause, Delivery, Observation, Outcome, Summary, TokenSource, Unmeasured,
};

#[derive(Clone, Debug)]
pub struct Settings {
    /// If false, every stream's verdict is `undetermined`.
    pub flag_buffering: bool,
    pub budget: Budget,
}

impl Default for Settings {
    fn default() -> Self {
        Self { flag_buffering: true, budget: Budget::default() }
    }
}

enum Body {
    Sniffing(Sniffer),
    Events(Framer),
    Document(Digest),
    /// There is nothing in it to measure.
    Opaque,
    /// It should have been measured, but cannot be from here on.
    Unreadable(Unmeasured),
}

pub struct Meter {
    settings: Settings,
    stream_asked: bool,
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
        let mut meter = Self {
            settings,
            stream_asked: asked.stream,
            is_http_error: status.as_u16() >= 400,
            has_content_length: headers.contains_key(CONTENT_LENGTH),
            decoder: None,
            compressed: matches!(decoder, Ok(Some(_))),
            format,
            body: if has_output { Body::Sniffing(Sniffer::new(format)) } else { Body::Opaque },
            stream: Stream::default(),
            last_arrival: Arrival::default(),
        };
        meter.stream.suggested = asked.dialect;
        meter.stream.lacks_model = asked.model.is_none();
        match decoder {
            Ok(decoder) => meter.decoder = decoder,
            Err(reason) => meter.give_up(reason),
        }
        meter
    }

    /// Whether these headers declare a stream.
    pub fn declares_stream(headers: &HeaderMap) -> bool {
        Format::declared(headers).is_stream()
    }

    /// Takes in one read of the body, as it came over the wire.
    pub fn read(&mut self, bytes: &[u8], arrival: Arrival, observe: &mut impl FnMut(Observation)) {
        self.last_arrival = arrival;
        self.stream.pattern.read(arrival.at, bytes.len());
        let Some(mut decoder) = self.decoder.take() else {
            return self.read_decoded(bytes, observe);
        };
        match decoder.feed(bytes, |decoded| self.read_decoded(decoded, observe)) {
            Err(reason) => self.give_up(reason),
            Ok(()) if matches!(self.body, Body::Opaque | Body::Unreadable(_)) => {}
            Ok(()) => self.decoder = Some(decoder),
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
            Body::Document(digest) => {
                digest.feed(bytes);
                if digest.is_foreign() {
                    self.give_up(Unmeasured::UnknownFormat);
                }
            }
            Body::Sniffing(sniffer) => {
                if let Some((format, opening, rest)) = sniffer.feed(bytes) {
                    self.begin(format);
                    self.read_decoded(&opening, observe);
                    self.read_decoded(rest, observe);
                }
            }
            Body::Opaque | Body::Unreadable(_) => {}
        }
    }

    fn begin(&mut self, format: Format) {
        self.format = format;
        self.body = match format {
            Format::Events(framing) => {
                Body::Events(Framer::new(framing, self.settings.budget.clone()))
            }
            Format::Document => Body::Document(Digest::new(dialect::reads_document_member)),
            Format::Opaque if self.stream_asked => Body::Unreadable(Unmeasured::UnknownFormat),
            Format::Opaque => Body::Opaque,
        };
    }

    /// Stops measuring. What was observed so far stands.
    pub fn give_up(&mut self, reason: Unmeasured) {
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

    /// How long a token event has been overdue; `None` if none is expected, or could be seen.
    pub fn silence(&self, now: Duration) -> Option<Duration> {
        let readable = !matches!(self.body, Body::Opaque | Body::Unreadable(_));
        let generating = self.stream.reading.progress < Progress::Finished;
        let expected = readable && generating && (self.format.is_stream() || self.stream_asked);
        expected.then(|| self.stream.timeline.silence(now))
    }

    /// Ends the measuring. `ending` is what happened to the connection: `Ok` for a clean end.
    pub fn finish(
        &mut self,
        ending: Outcome,
        at: Duration,
        observe: &mut impl FnMut(Observation),
    ) -> Summary {
        let (stream, arrival) = (&mut self.stream, self.last_arrival);
        let mut not_streamed = false;
        match &mut self.body {
            Body::Events(framer) if ending == Outcome::Ok => {
                framer.finish(&mut |frame| stream.frame(frame, arrival, observe));
            }
            Body::Document(digest) if digest.is_whole() => {
                let members = digest.object();
                let document = Json::new(&members);
                stream.recognised =
                    dialect::read_document(document, stream.suggested, &mut stream.reading);
                stream.reading.end();
                stream.announce_model(observe);
                // A stored object may describe a failure without being one.
                if self.stream_asked {
                    stream.reading.error(document.get("error"));
                    not_streamed = !stream.reading.failed;
                }
                if not_streamed {
                    stream.token(arrival, TokenKind::Answer, observe);
                }
            }
            _ => {}
        }
        stream.resolve_doubt(observe);
        stream.timeline.settle(observe);

        let mut summary = self.summarise(self.outcome(ending), at);
        if not_streamed {
            (summary.delivery, summary.cause) =
                (Some(Delivery::Buffered), Some(Cause::NotStreamed));
        } else if summary.streamed && !self.is_unreadable() {
            self.summarise_stream(&mut summary);
        }
        if !self.settings.flag_buffering && summary.delivery.is_some() {
            (summary.delivery, summary.cause) = (Some(Delivery::Undetermined), None);
        }
        summary
    }

    fn is_unreadable(&self) -> bool {
        matches!(self.body, Body::Unreadable(_))
    }

    fn outcome(&self, ending: Outcome) -> Outcome {
        let Stream { reading, may_have_ended, .. } = &self.stream;
        let owes_an_end =
            self.format.is_stream() && self.stream.dialect().is_some() && !self.is_unreadable();
        match ending {
            _ if self.is_http_error => Outcome::HttpError,
            _ if reading.failed => Outcome::StreamError,
            Outcome::ClientCancelled if reading.progress >= Progress::Finished => Outcome::Ok,
            Outcome::Ok
                if owes_an_end && reading.progress == Progress::Generating && !may_have_ended =>
            {
                Outcome::Truncated
            }
            ending => ending,
        }
    }

    /// What any response has, stream or not.
    fn summarise(&mut self, outcome: Outcome, duration: Duration) -> Summary {
        let streamed = self.format.is_stream();
        let dialect = self.stream.dialect().map(|dialect| dialect.name);
        let Stream { reading, timeline, skipped, .. } = &mut self.stream;
        Summary {
            outcome,
            streamed,
            dialect: dialect.or(streamed.then_some("sse")),
            response_model: reading.model.take(),
            duration,
            client_wait: timeline.client_wait,
            ttft: timeline.ttft(),
            time_to_answer: timeline.time_to_answer(),
            usage: reading.usage,
            token_source: reading.usage.output.map(|_| TokenSource::Usage),
            unmeasured: match self.body {
                Body::Unreadable(reason) => Some(reason),
                _ => *skipped,
            },
            ..Summary::default()
        }
    }

    fn summarise_stream(&mut self, summary: &mut Summary) {
        let Stream { reading, timeline, pattern, .. } = &mut self.stream;
        summary.token_events = Some(timeline.events);
        // A stream that broke off may have only its opening count, or a placeholder.
        let is_stale = |output| {
            output < timeline.events && (output == 0 || reading.progress < Progress::Finished)
        };
        if summary.usage.output.is_none_or(is_stale) {
            summary.usage.output = Some(timeline.events);
            summary.usage.reasoning = None;
            summary.token_source = Some(TokenSource::Events);
        }

        let reasoning = summary.usage.reasoning.unwrap_or(0);
        let hidden = reasoning.saturating_sub(timeline.reasoning_events);
        let (delivery, cause) = pattern.verdict(Circumstances {
            has_content_length: self.has_content_length,
            compressed: self.compressed,
            answer_bytes: reading.answer_bytes,
            whole_answer_is_normal: summary.dialect == Some("gemini"),
            hidden_share: hidden as f64 / summary.usage.output.unwrap_or(0).max(1) as f64,
        });
        (summary.delivery, summary.cause) = (Some(delivery), cause);
        // The gaps in a buffered stream are those of the replay, not of the model.
        if delivery == Delivery::Buffered {
            return;
        }

        if summary.outcome != Outcome::Ok {
            timeline.break_off(summary.duration);
        }
        summary.max_gap = timeline.max_gap;
        let uncounted_hidden_reasoning = reading.reasoned
            && timeline.reasoning_events == 0
            && summary.usage.reasoning.is_none()
            && summary.token_source == Some(TokenSource::Usage);
        if timeline.client_wait.is_zero() && !uncounted_hidden_reasoning {
            summary.rate_span =
                if reasoning > 0 { timeline.answer_span() } else { timeline.span() };
        }
    }
}
