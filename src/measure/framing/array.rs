//! One JSON array that is streamed. Each object in it is an event.

use memchr::memchr;

use super::Frame;
use crate::measure::event_buffer::EventBuffer;
use crate::measure::json::{Boundary, JsonScanner};

enum Position {
    Before,
    Inside(JsonScanner),
    After,
}

pub struct ArrayFramer {
    position: Position,
    item: EventBuffer,
}

impl ArrayFramer {
    pub fn new(item: EventBuffer) -> Self {
        Self { position: Position::Before, item }
    }

    pub fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Frame)) {
        if let (Position::Before, Some(bracket)) = (&self.position, memchr(b'[', bytes)) {
            self.position = Position::Inside(JsonScanner::default());
            bytes = &bytes[bracket + 1..];
        }
        while let Position::Inside(scanner) = &mut self.position {
            let Some((boundary, at)) = scanner.scan(bytes) else {
                return self.item.push(bytes);
            };
            match boundary {
                // Emit at the closing brace: the comma arrives only with the next item.
                Boundary::ValueClosed => {
                    self.item.push(&bytes[..=at]);
                    emit(Frame::from_buffer(b"", &self.item));
                }
                Boundary::Comma => {}
                Boundary::End => self.position = Position::After,
            }
            self.item.clear();
            bytes = &bytes[at + 1..];
        }
    }
}
