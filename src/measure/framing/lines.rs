//! Newline-delimited JSON: each line that is not blank is an event.

use memchr::memchr;

use super::Frame;
use crate::measure::event_buffer::EventBuffer;

pub struct LinesFramer(EventBuffer);

impl LinesFramer {
    pub fn new(line: EventBuffer) -> Self {
        Self(line)
    }

    pub fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Frame)) {
        while let Some(end) = memchr(b'\n', bytes) {
            self.0.push(&bytes[..end]);
            let is_blank = self.0.contents().is_ok_and(|line| line.trim_ascii().is_empty());
            emit(if is_blank { Frame::Ping } else { Frame::from_buffer(b"", &self.0) });
            self.0.clear();
            bytes = &bytes[end + 1..];
        }
        self.0.push(bytes);
    }
}
