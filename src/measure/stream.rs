//! Follows a stream's events: settles on their dialect, and puts their tokens on the timeline.

use super::delivery::Pattern;
use super::dialect::{self, Dialect, Event, Reading};
use super::framing::Frame;
use super::json::{Json, lossy};
use super::timeline::{Timeline, TokenKind};
use super::{Arrival, Observation, Unmeasured};

/// After this many events in no known dialect, the stream is taken to be in none.
const MAX_UNKNOWN_EVENTS: usize = 8;
const PINGS: [&str; 5] = ["ping", "heartbeat", "keepalive", "keep-alive", "keep_alive"];

#[derive(Default)]
pub struct Stream {
    /// The dialect that the path suggests, until the events refute it.
    pub suggested: Option<&'static Dialect>,
    refuted: Option<&'static Dialect>,
    pub recognised: Option<&'static Dialect>,
    pub lacks_model: bool,
    unknown_events: usize,
    /// Events that are tokens only if the stream proves to be in no known dialect.
    in_doubt: Vec<Arrival>,
    /// Events in no known dialect had structure, so which part of them was output is unknown.
    pub text_is_unknown: bool,
    pub reading: Reading,
    pub timeline: Timeline,
    pub pattern: Pattern,
    /// Why an event was first passed over.
    pub skipped: Option<Unmeasured>,
    /// The latest event was too large to read, so it may have been the end marker.
    pub may_have_ended: bool,
}

impl Stream {
    pub fn dialect(&self) -> Option<&'static Dialect> {
        self.recognised.or(self.suggested)
    }

    pub fn frame(&mut self, frame: Frame, arrival: Arrival, observe: &mut impl FnMut(Observation)) {
        self.may_have_ended = matches!(frame, Frame::Skipped(_));
        match frame {
            Frame::Failure | Frame::Event { name: b"error", .. } => self.reading.failed = true,
            Frame::Skipped(reason) => _ = self.skipped.get_or_insert(reason),
            Frame::Event { name, data } => match data.trim_ascii() {
                b"[DONE]" => self.reading.end(),
                b"" if self.dialect().is_some() => {}
                _ => self.event(name, data, arrival, observe),
            },
        }
    }

    fn event(
        &mut self,
        name: &[u8],
        data: &[u8],
        arrival: Arrival,
        observe: &mut impl FnMut(Observation),
    ) {
        let text = lossy(data);
        let event = Event { name, json: Json::new(&text) };
        if self.recognised.is_none() && self.unknown_events < MAX_UNKNOWN_EVENTS {
            self.recognised = dialect::recognise(event, self.suggested);
        } else if let Some(late) = self.refuted.take_if(|dialect| (dialect.recognises)(event)) {
            // The rest can still be read, but what came before was wrongly taken for tokens.
            self.recognised = Some(late);
            self.skipped.get_or_insert(Unmeasured::UnknownFormat);
        }
        let Some(dialect) = self.recognised else {
            return self.unknown_event(event, data, arrival, observe);
        };
        if (dialect.read)(event, &mut self.reading).is_none() {
            self.skipped.get_or_insert(Unmeasured::MalformedEvent);
        }
        self.announce_model(observe);
        self.end_event(arrival, observe);
    }

    pub fn announce_model(&mut self, observe: &mut impl FnMut(Observation)) {
        if self.lacks_model
            && let Some(model) = &self.reading.model
        {
            self.lacks_model = false;
            observe(Observation::Model(model.clone()));
        }
    }

    fn unknown_event(
        &mut self,
        event: Event,
        data: &[u8],
        arrival: Arrival,
        observe: &mut impl FnMut(Observation),
    ) {
        let [error, kind, choices] = event.json.fields(["error", "type", "choices"]);
        if error.is_set() || kind.word() == "error" {
            self.reading.failed = true;
            return;
        }
        // Known dialects may open with these, before an event that gives them away.
        let is_ping =
            PINGS.iter().any(|ping| kind.word() == *ping || event.name == ping.as_bytes());
        if choices.raw() == "[]" || (self.suggested.is_some() && is_ping) {
            return;
        }
        self.unknown_events += 1;
        self.text_is_unknown |= event.json.is_object() || self.suggested.is_some();
        if self.suggested.is_none() {
            self.reading.answer_text(data);
            self.end_event(arrival, observe);
        } else if !data.is_empty() {
            self.doubt(arrival);
        }
        if self.unknown_events == MAX_UNKNOWN_EVENTS {
            self.resolve_doubt(observe);
        }
    }

    /// Notes an event that is a token only if [`Self::resolve_doubt`] says so.
    pub fn doubt(&mut self, arrival: Arrival) {
        if self.in_doubt.len() < MAX_UNKNOWN_EVENTS {
            self.in_doubt.push(arrival);
        }
    }

    pub fn dismiss_doubt(&mut self) {
        self.in_doubt.clear();
    }

    /// Puts the output that was read since the last call, if any, on the timeline.
    pub fn end_event(&mut self, arrival: Arrival, observe: &mut impl FnMut(Observation)) {
        if let Some(kind) = self.reading.take_kind() {
            self.token(arrival, kind, observe);
        }
        if let Some(transcript) = &mut self.reading.transcript {
            transcript.spill(|batch| observe(Observation::Text(batch)));
        }
    }

    /// If no dialect has shown itself by now, the events in doubt were tokens, at their own times.
    pub fn resolve_doubt(&mut self, observe: &mut impl FnMut(Observation)) {
        if self.recognised.is_none() {
            for arrival in std::mem::take(&mut self.in_doubt) {
                self.refuted = self.suggested.take().or(self.refuted);
                self.token(arrival, TokenKind::Answer, observe);
            }
        }
    }

    pub fn token(
        &mut self,
        arrival: Arrival,
        kind: TokenKind,
        observe: &mut impl FnMut(Observation),
    ) {
        self.pattern.token(arrival, kind, self.timeline.held_up);
        self.timeline.token(arrival.at, kind, observe);
    }
}
