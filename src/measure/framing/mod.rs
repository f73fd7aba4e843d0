//! Cuts a decoded body into events. Any split of the bytes gives the same events.

mod array;
mod aws;
mod lines;
mod sniff;
mod sse;

pub use sniff::{Expected, Format, Sniffer};

use super::Unmeasured;
use super::budget::{Budget, EventBuffer};
use array::Array;
use aws::EventStream;
use lines::Lines;
use sse::Sse;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame<'a> {
    /// An event. Its name is empty if it has none.
    Event { name: &'a [u8], data: &'a [u8] },
    /// An error that the upstream reported in the framing itself.
    Failure,
    /// An event that had to be passed over.
    Skipped(Unmeasured),
}

impl<'a> Frame<'a> {
    fn collected(name: &'a [u8], buffer: &'a EventBuffer) -> Self {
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
    Sse(Sse),
    Lines(Lines),
    Array(Array),
    Aws(EventStream),
}

impl Framer {
    pub fn new(framing: Framing, budget: Budget) -> Self {
        let buffer = EventBuffer::new(budget);
        match framing {
            Framing::Sse => Self::Sse(Sse::new(buffer)),
            Framing::Lines => Self::Lines(Lines::new(buffer)),
            Framing::Array => Self::Array(Array::new(buffer)),
            Framing::Aws => Self::Aws(EventStream::new(buffer)),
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
            Self::Sse(framer) => framer.feed(b"\n\n\n", emit),
            Self::Lines(framer) => framer.feed(b"\n", emit),
            Self::Array(_) | Self::Aws(_) => {}
        }
    }
}
