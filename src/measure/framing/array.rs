//! One JSON array that grows, as Gemini sends without `alt=sse`. Each object in it is an event.

use memchr::memchr;

use super::Frame;
use crate::measure::budget::EventBuffer;
use crate::measure::json::{Nesting, Stop};

enum Position {
    Before,
    Inside(Nesting),
    After,
}

pub struct Array {
    position: Position,
    item: EventBuffer,
}

impl Array {
    pub fn new(item: EventBuffer) -> Self {
        Self { position: Position::Before, item }
    }

    pub fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Frame)) {
        if let (Position::Before, Some(bracket)) = (&self.position, memchr(b'[', bytes)) {
            self.position = Position::Inside(Nesting::default());
            bytes = &bytes[bracket + 1..];
        }
        while let Position::Inside(nesting) = &mut self.position {
            let Some((stop, at)) = nesting.scan(bytes) else {
                return self.item.push(bytes);
            };
            match stop {
                // The comma comes only with the next item, too late to time this one by.
                Stop::ValueClosed => {
                    self.item.push(&bytes[..=at]);
                    emit(Frame::collected(b"", &self.item));
                }
                Stop::Comma => {}
                Stop::End => self.position = Position::After,
            }
            self.item.clear();
            bytes = &bytes[at + 1..];
        }
    }
}
