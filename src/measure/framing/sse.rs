//! Server-sent events, as the HTML standard's section "Parsing an event stream" has them.

use memchr::{memchr, memchr2};

use super::Frame;
use crate::measure::budget::{EventBuffer, MAX_EVENT};

/// Longer field and event names are cut. No name that matters is near it.
const MAX_NAME: usize = 32;

/// What the rest of the current line is.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    FieldName,
    Data,
    EventName,
    Ignored,
}

pub struct Sse {
    part: Part,
    /// A value's first byte is dropped if it is a space.
    at_value_start: bool,
    /// A line feed that follows a carriage return ends no second line.
    after_carriage_return: bool,
    has_data: bool,
    field_name: Vec<u8>,
    event_name: Vec<u8>,
    data: EventBuffer,
}

impl Sse {
    pub fn new(data: EventBuffer) -> Self {
        Self {
            part: Part::FieldName,
            at_value_start: false,
            after_carriage_return: false,
            has_data: false,
            field_name: Vec::new(),
            event_name: Vec::new(),
            data,
        }
    }

    pub fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Frame)) {
        while let [first, rest @ ..] = bytes {
            if std::mem::take(&mut self.after_carriage_return) && *first == b'\n' {
                bytes = rest;
                continue;
            }
            if let Some((data, rest)) = self.whole_event(bytes) {
                emit(Frame::Event { name: b"", data });
                bytes = rest;
                continue;
            }
            let Some(end) = memchr2(b'\n', b'\r', bytes) else {
                return self.extend_line(bytes, emit);
            };
            self.extend_line(&bytes[..end], emit);
            self.end_line(emit);
            self.after_carriage_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
    }

    /// The usual event, one `data` line that has come whole, and what follows it. It is read in
    /// place, since with many streams open each buffer that is touched is a cache miss.
    fn whole_event<'a>(&self, bytes: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let is_between_events = self.part == Part::FieldName
            && !self.has_data
            && self.field_name.is_empty()
            && self.event_name.is_empty();
        let line = bytes.strip_prefix(b"data: ").filter(|_| is_between_events)?;
        let (data, rest) = line.split_at(memchr2(b'\n', b'\r', line)?);
        (data.len() <= MAX_EVENT).then_some((data, rest.strip_prefix(b"\n\n")?))
    }

    fn extend_line(&mut self, mut piece: &[u8], emit: &mut impl FnMut(Frame)) {
        if self.part == Part::FieldName {
            let Some(colon) = memchr(b':', piece) else {
                return extend_name(&mut self.field_name, piece);
            };
            extend_name(&mut self.field_name, &piece[..colon]);
            self.begin_value(emit);
            piece = &piece[colon + 1..];
        }
        if !piece.is_empty() && std::mem::take(&mut self.at_value_start) {
            piece = piece.strip_prefix(b" ").unwrap_or(piece);
        }
        match self.part {
            Part::Data => self.data.push(piece),
            Part::EventName => extend_name(&mut self.event_name, piece),
            Part::FieldName | Part::Ignored => {}
        }
    }

    fn begin_value(&mut self, emit: &mut impl FnMut(Frame)) {
        self.at_value_start = true;
        self.part = match self.field_name.as_slice() {
            b"data" => {
                if std::mem::replace(&mut self.has_data, true) {
                    self.data.push(b"\n");
                }
                Part::Data
            }
            b"event" => {
                self.event_name.clear();
                Part::EventName
            }
            // To the standard these are unknown fields. But older llama.cpp reports an error in
            // a field of that name, and Gemini as bare JSON between the events.
            other => {
                if matches!(other.trim_ascii(), b"error" | b"\"error\"" | b"{\"error\"") {
                    emit(Frame::Failure);
                }
                Part::Ignored
            }
        };
    }

    fn end_line(&mut self, emit: &mut impl FnMut(Frame)) {
        match self.part {
            Part::FieldName if self.field_name.is_empty() => self.dispatch(emit),
            Part::FieldName => self.begin_value(emit),
            _ => {}
        }
        self.part = Part::FieldName;
        self.field_name.clear();
    }

    fn dispatch(&mut self, emit: &mut impl FnMut(Frame)) {
        if std::mem::take(&mut self.has_data) {
            emit(Frame::collected(&self.event_name, &self.data));
        }
        self.data.clear();
        self.event_name.clear();
    }
}

fn extend_name(name: &mut Vec<u8>, piece: &[u8]) {
    name.extend_from_slice(&piece[..piece.len().min(MAX_NAME - name.len())]);
}
