//! The first stage of measuring: from the bytes of an HTTP response's body to its events.

use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use super::decoding::Decoder;
use super::framing::{BodyFormat, FormatHints, Frame, Framer, Sniffer};
use super::json::{FieldExtractor, Json};
use super::memory::MemoryBudget;
use super::{Unmeasured, dialect};

/// What a [`BodyParser`] finds.
pub enum BodyItem<'a> {
    /// A read of a body that is declared as plain text, but whose first bytes may still show SSE.
    PossibleText,
    /// The first bytes have shown the format.
    Format(BodyFormat),
    Frame(Frame<'a>),
    Text(&'a [u8]),
    /// The fields that dialects need, from a body that was one JSON object.
    Document(Json<'a>),
}

enum State {
    Sniffing(Sniffer),
    Events(Framer),
    Text,
    Document(FieldExtractor),
    /// There is nothing in it to measure.
    Opaque,
    /// It should have been measured, but cannot be from here on.
    Unreadable(Unmeasured),
}

pub struct BodyParser {
    state: State,
    decoder: Option<Box<Decoder>>,
    /// As declared, until the first bytes have been seen.
    format: BodyFormat,
    is_compressed: bool,
    stream_requested: bool,
    budget: MemoryBudget,
}

impl BodyParser {
    pub fn new(headers: &HeaderMap, hints: FormatHints, budget: MemoryBudget) -> Self {
        let format = BodyFormat::declared(headers);
        let encoding = headers.get(CONTENT_ENCODING).map_or(&[][..], |value| value.as_bytes());
        let decoder = Decoder::new(encoding, &budget);
        let mut parser = Self {
            state: State::Sniffing(Sniffer::new(format, hints)),
            decoder: None,
            format,
            is_compressed: matches!(decoder, Ok(Some(_))),
            stream_requested: hints.stream_requested,
            budget,
        };
        match decoder {
            Ok(decoder) => parser.decoder = decoder,
            Err(reason) => parser.stop(reason),
        }
        parser
    }

    /// For a body that is not output, such as an error's.
    pub fn opaque(budget: MemoryBudget) -> Self {
        Self {
            state: State::Opaque,
            decoder: None,
            format: BodyFormat::Opaque,
            is_compressed: false,
            stream_requested: false,
            budget,
        }
    }

    pub fn format(&self) -> BodyFormat {
        self.format
    }

    pub fn is_compressed(&self) -> bool {
        self.is_compressed
    }

    /// Whether later bytes could still give an item.
    pub fn is_parsing(&self) -> bool {
        !matches!(self.state, State::Opaque | State::Unreadable(_))
    }

    pub fn is_plain_text(&self) -> bool {
        matches!(self.state, State::Text)
    }

    /// Why parsing stopped early, if it did.
    pub fn error(&self) -> Option<Unmeasured> {
        if let State::Unreadable(reason) = self.state { Some(reason) } else { None }
    }

    /// Takes one chunk of the body, as it came over the wire.
    pub fn feed(&mut self, chunk: &[u8], emit: &mut impl FnMut(BodyItem)) {
        let Some(mut decoder) = self.decoder.take() else {
            return self.feed_decoded(chunk, emit);
        };
        match decoder.feed(chunk, |decoded| self.feed_decoded(decoded, emit)) {
            Ok(()) => self.decoder = self.is_parsing().then_some(decoder),
            Err(reason) => self.stop(reason),
        }
    }

    fn feed_decoded(&mut self, bytes: &[u8], emit: &mut impl FnMut(BodyItem)) {
        match &mut self.state {
            State::Events(framer) => {
                if let Err(reason) = framer.feed(bytes, &mut |frame| emit(BodyItem::Frame(frame))) {
                    self.stop(reason);
                }
            }
            State::Text => emit(BodyItem::Text(bytes)),
            State::Document(extractor) => {
                extractor.feed(bytes);
                if extractor.is_invalid() {
                    self.stop(Unmeasured::UnknownFormat);
                }
            }
            State::Sniffing(sniffer) => {
                if let Some((format, prefix, rest)) = sniffer.feed(bytes) {
                    self.set_format(format);
                    emit(BodyItem::Format(format));
                    self.feed_decoded(&prefix, emit);
                    self.feed_decoded(rest, emit);
                } else if self.format == BodyFormat::Text && !bytes.is_empty() {
                    emit(BodyItem::PossibleText);
                }
            }
            State::Opaque | State::Unreadable(_) => {}
        }
    }

    fn set_format(&mut self, format: BodyFormat) {
        self.format = format;
        self.state = match format {
            BodyFormat::Events(framing) => State::Events(Framer::new(framing, self.budget.clone())),
            BodyFormat::Text => State::Text,
            BodyFormat::Document => {
                State::Document(FieldExtractor::new(dialect::is_document_field))
            }
            BodyFormat::Opaque if self.stream_requested => {
                State::Unreadable(Unmeasured::UnknownFormat)
            }
            BodyFormat::Opaque => State::Opaque,
        };
    }

    /// Emits what only the end of the body completes. `is_complete` is false if it was cut short.
    pub fn finish(&mut self, is_complete: bool, emit: &mut impl FnMut(BodyItem)) {
        match &mut self.state {
            State::Events(framer) if is_complete => {
                framer.finish(&mut |frame| emit(BodyItem::Frame(frame)));
            }
            State::Document(extractor) if extractor.is_complete() => {
                emit(BodyItem::Document(Json::new(&extractor.object())));
            }
            _ => {}
        }
    }

    /// Ignores the rest of the body.
    pub fn stop(&mut self, reason: Unmeasured) {
        self.decoder = None;
        if self.error().is_none() {
            let was_measurable = self.format != BodyFormat::Opaque || self.stream_requested;
            self.state = if was_measurable { State::Unreadable(reason) } else { State::Opaque };
        }
    }
}
