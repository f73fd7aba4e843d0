//! The AWS event stream: binary messages, each of a prelude, headers, a payload and a checksum.
//!
//! `aws-smithy-eventstream` parses these too, but it is internal to the AWS SDK, discourages direct
//! use, and cannot skip an oversized message without buffering it.

use super::Frame;
use crate::measure::Unmeasured;
use crate::measure::event_buffer::EventBuffer;

/// The message's length, the headers' length, and a checksum of those two.
const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;

pub struct AwsFramer {
    prelude: [u8; PRELUDE],
    /// How much of the current message has come, prelude included.
    received: usize,
    /// What follows the prelude.
    rest: EventBuffer,
}

impl AwsFramer {
    pub fn new(rest: EventBuffer) -> Self {
        Self { prelude: [0; PRELUDE], received: 0, rest }
    }

    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        emit: &mut impl FnMut(Frame),
    ) -> Result<(), Unmeasured> {
        while !bytes.is_empty() {
            let in_prelude = self.received < PRELUDE;
            let length = if in_prelude { PRELUDE } else { self.prelude_word(0) };
            let chunk;
            (chunk, bytes) = bytes.split_at(bytes.len().min(length - self.received));
            if in_prelude {
                self.prelude[self.received..][..chunk.len()].copy_from_slice(chunk);
            } else {
                self.rest.push(chunk);
            }
            self.received += chunk.len();
            if self.received < length {
                break;
            }
            if in_prelude {
                self.check_prelude()?;
            } else {
                emit(self.frame().unwrap_or_else(Frame::Skipped));
                self.rest.clear();
                self.received = 0;
            }
        }
        Ok(())
    }

    fn prelude_word(&self, index: usize) -> usize {
        u32::from_be_bytes(self.prelude.as_chunks().0[index]) as usize
    }

    /// Without a length that can be trusted, the next message cannot be found.
    fn check_prelude(&self) -> Result<(), Unmeasured> {
        let [total, headers, checksum] = [0, 1, 2].map(|index| self.prelude_word(index));
        let intact = crc32fast::hash(&self.prelude[..PRELUDE - CHECKSUM]) as usize == checksum;
        let fits = total.checked_sub(PRELUDE + CHECKSUM).is_some_and(|room| headers <= room);
        if intact && fits { Ok(()) } else { Err(Unmeasured::CorruptFraming) }
    }

    fn frame(&self) -> Result<Frame<'_>, Unmeasured> {
        self.parse(self.rest.contents()?).ok_or(Unmeasured::CorruptFraming)
    }

    fn parse<'a>(&self, rest: &'a [u8]) -> Option<Frame<'a>> {
        let (body, checksum) = rest.split_last_chunk::<CHECKSUM>()?;
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.prelude);
        hasher.update(body);
        if hasher.finalize() != u32::from_be_bytes(*checksum) {
            return None;
        }
        let (mut headers, data) = body.split_at_checked(self.prelude_word(1))?;
        let (mut name, mut is_exception) = (&[][..], false);
        while !headers.is_empty() {
            match take_header(&mut headers)? {
                (b":message-type", b"exception" | b"error") => is_exception = true,
                (b":event-type" | b":exception-type" | b":error-code", value) => name = value,
                _ => {}
            }
        }
        Some(if is_exception { Frame::Exception(name) } else { Frame::Event { name, data } })
    }
}

/// Takes one header's name and value off the front of `headers`.
fn take_header<'a>(headers: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let name_length = *headers.split_off_first()?;
    let name = headers.split_off(..usize::from(name_length))?;
    let value_length = match headers.split_off_first()? {
        0 | 1 => 0,                                                            // true, false
        2 => 1,                                                                // byte
        3 => 2,                                                                // short
        4 => 4,                                                                // integer
        5 | 8 => 8,                                                            // long, timestamp
        9 => 16,                                                               // UUID
        6 | 7 => u16::from_be_bytes(headers.split_off(..2)?.try_into().ok()?), // bytes, string
        _ => return None,
    };
    Some((name, headers.split_off(..usize::from(value_length))?))
}
