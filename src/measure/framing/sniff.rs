//! Tells a body's format from its content type and its first bytes, since the type can mislead.

use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::Framing;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const SSE_OPENINGS: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];
const LONGEST_OPENING: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Events(Framing),
    /// One JSON document.
    Document,
    /// Nothing that can be measured, such as a file.
    Opaque,
}

impl Format {
    /// The format that a response's content type declares.
    pub fn declared(headers: &HeaderMap) -> Self {
        let value = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let essence = value.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
        let is = |name: &str| essence.eq_ignore_ascii_case(name.as_bytes());
        if is("text/event-stream") {
            Self::Events(Framing::Sse)
        } else if is("application/json") {
            Self::Document
        } else {
            Self::Opaque
        }
    }

    pub fn is_stream(self) -> bool {
        matches!(self, Self::Events(_))
    }
}

pub struct Sniffer {
    pub declared: Format,
    /// The first bytes after any byte-order mark and white space.
    opening: Vec<u8>,
}

impl Sniffer {
    pub fn new(declared: Format) -> Self {
        Self { declared, opening: Vec::new() }
    }

    /// Looks at more of the body. Once the format is clear, returns it with the body so far, in
    /// two parts.
    pub fn feed<'a>(&mut self, mut bytes: &'a [u8]) -> Option<(Format, Vec<u8>, &'a [u8])> {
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
                return Some((format, std::mem::take(&mut self.opening), rest));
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
            (_, b"{") => Format::Document,
            (Format::Document, _) => Format::Opaque,
            (declared, _) => declared,
        })
    }
}
