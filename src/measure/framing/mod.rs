//! Cuts a decoded body into events. Any split of the bytes gives the same events.

mod sniff;
mod sse;

pub use sniff::{Format, Sniffer};

use super::Unmeasured;
use super::budget::{Budget, EventBuffer};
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
}

pub enum Framer {
    Sse(Sse),
}

impl Framer {
    pub fn new(framing: Framing, budget: Budget) -> Self {
        let buffer = EventBuffer::new(budget);
        match framing {
            Framing::Sse => Self::Sse(Sse::new(buffer)),
        }
    }

    /// Emits the events that `bytes` completes. After an error, no later event can be found.
    pub fn feed(&mut self, bytes: &[u8], emit: &mut impl FnMut(Frame)) -> Result<(), Unmeasured> {
        match self {
            Self::Sse(framer) => framer.feed(bytes, emit),
        }
        Ok(())
    }

    /// At a clean end of the body, emits a last event that lacks only its terminator.
    pub fn finish(&mut self, emit: &mut impl FnMut(Frame)) {
        match self {
            Self::Sse(framer) => framer.feed(b"\n\n\n", emit),
        }
    }
}
