//! Tells a body's format from its content type and its first bytes, since the type can mislead.

use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};

use super::Framing;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const SSE_OPENINGS: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];
const LONGEST_OPENING: usize = 6;

const TYPES: [(&str, Format); 10] = [
    ("text/event-stream", Format::Events(Framing::Sse)),
    ("application/json", Format::Document),
    ("application/vnd.amazon.eventstream", Format::Events(Framing::Aws)),
    ("application/x-ndjson", Format::Events(Framing::Lines)),
    ("application/ndjson", Format::Events(Framing::Lines)),
    ("application/jsonl", Format::Events(Framing::Lines)),
    ("application/jsonlines", Format::Events(Framing::Lines)),
    ("application/x-jsonlines", Format::Events(Framing::Lines)),
    ("application/stream+json", Format::Events(Framing::Lines)),
    ("text/plain", Format::Text),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Events(Framing),
    /// Plain text of unknown length, in which each read is an event.
    Text,
    /// One JSON document.
    Document,
    /// Nothing that can be measured, such as a file.
    Opaque,
}

impl Format {
    /// The format that a response's headers declare.
    pub fn declared(headers: &HeaderMap) -> Self {
        let value = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let essence = value.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
        match TYPES.iter().find(|(name, _)| essence.eq_ignore_ascii_case(name.as_bytes())) {
            Some((_, Self::Text)) if headers.contains_key(CONTENT_LENGTH) => Self::Opaque,
            Some((_, format)) => *format,
            None => Self::Opaque,
        }
    }

    pub fn is_stream(self) -> bool {
        matches!(self, Self::Events(_) | Self::Text)
    }
}

/// What the request leads one to expect.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub stream: bool,
    /// The path is that of a known API, all of which speak JSON.
    pub json: bool,
    /// That API streams lines of JSON, and this reply could be such a stream.
    pub lines: bool,
}

pub struct Sniffer {
    declared: Format,
    expected: Expected,
    /// The first bytes after any byte-order mark and white space.
    opening: Vec<u8>,
}

impl Sniffer {
    pub fn new(declared: Format, expected: Expected) -> Self {
        Self { declared, expected, opening: Vec::new() }
    }

    /// Looks at more of the body. Once the format is clear, returns it with the body so far, in
    /// two parts.
    pub fn feed<'a>(&mut self, whole: &'a [u8]) -> Option<(Format, Vec<u8>, &'a [u8])> {
        let held = self.opening.len();
        let mut bytes = whole;
        while let [first, rest @ ..] = bytes {
            bytes = rest;
            // Some providers keep a connection alive with blank lines before a JSON reply.
            if self.opening.is_empty() && first.is_ascii_whitespace() {
                continue;
            }
            self.opening.push(*first);
            if self.opening == BYTE_ORDER_MARK {
                self.opening.clear();
            } else if let Some(format) = self.decide() {
                // In plain text, white space is output like any other.
                let is_verbatim = format == Format::Text && held == 0;
                let opening = std::mem::take(&mut self.opening);
                return Some(if is_verbatim {
                    (format, Vec::new(), whole)
                } else {
                    (format, opening, rest)
                });
            }
        }
        None
    }

    fn decide(&self) -> Option<Format> {
        let opening = self.opening.as_slice();
        if SSE_OPENINGS.contains(&opening) {
            return Some(Format::Events(Framing::Sse));
        }
        let mut candidates = SSE_OPENINGS.iter().chain([&BYTE_ORDER_MARK]);
        if opening.len() < LONGEST_OPENING && candidates.any(|whole| whole.starts_with(opening)) {
            return None;
        }
        Some(match (self.declared, opening) {
            (Format::Text, _) if !self.expected.json => Format::Text,
            (Format::Events(Framing::Lines), _) => self.declared,
            (_, b"{") if self.expected.lines => Format::Events(Framing::Lines),
            (_, b"{") => Format::Document,
            (_, b"[") if self.expected.stream => Format::Events(Framing::Array),
            (Format::Document, _) => Format::Opaque,
            (declared, _) => declared,
        })
    }
}
