//! Splits a decoded body into events. They are the same however the bytes are divided into chunks.

mod array;
mod audio;
mod aws;
mod lines;
mod sniff;
mod sse;

pub use audio::AudioHeader;
pub use sniff::{BodyFormat, FormatHints, Sniffer, has_web_page_type};

use super::Unmeasured;
use super::event_buffer::EventBuffer;
use super::memory::MemoryBudget;
use array::ArrayFramer;
use aws::AwsFramer;
use lines::LinesFramer;
use sse::SseFramer;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame<'a> {
    /// An event. Its name is empty if it has none.
    Event { name: &'a [u8], data: &'a [u8] },
    /// An SSE comment, an SSE event with no data, or a blank line between lines of JSON.
    Ping,
    /// An SSE field that the standard does not define, with the start of its value.
    UnknownField { name: &'a [u8], value: &'a [u8] },
    /// An AWS message whose headers mark it as an error, with the error's name.
    Exception(&'a [u8]),
    /// An event that could not be read.
    Skipped(Unmeasured),
}

impl<'a> Frame<'a> {
    fn from_buffer(name: &'a [u8], buffer: &'a EventBuffer) -> Self {
        buffer.contents().map_or_else(Self::Skipped, |data| Self::Event { name, data })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Sse,
    Lines,
    Array,
    Aws,
}

pub enum Framer {
    Sse(SseFramer),
    Lines(LinesFramer),
    Array(ArrayFramer),
    Aws(AwsFramer),
}

impl Framer {
    pub fn new(framing: Framing, budget: MemoryBudget) -> Self {
        let buffer = EventBuffer::new(budget);
        match framing {
            Framing::Sse => Self::Sse(SseFramer::new(buffer)),
            Framing::Lines => Self::Lines(LinesFramer::new(buffer)),
            Framing::Array => Self::Array(ArrayFramer::new(buffer)),
            Framing::Aws => Self::Aws(AwsFramer::new(buffer)),
        }
    }

    /// Emits the events that `bytes` completes. After an error, no later event can be found.
    pub fn feed(&mut self, bytes: &[u8], emit: &mut impl FnMut(Frame)) -> Result<(), Unmeasured> {
        match self {
            Self::Sse(framer) => framer.feed(bytes, emit),
            Self::Lines(framer) => framer.feed(bytes, emit),
            Self::Array(framer) => framer.feed(bytes, emit),
            Self::Aws(framer) => framer.feed(bytes, emit)?,
        }
        Ok(())
    }

    /// At a clean end of the body, emits a last event that lacks only its terminator.
    pub fn finish(&mut self, emit: &mut impl FnMut(Frame)) {
        match self {
            Self::Sse(framer) => framer.finish(emit),
            Self::Lines(framer) => framer.feed(b"\n", emit),
            Self::Array(_) | Self::Aws(_) => {}
        }
    }
}
