//! Undoes a response's `Content-Encoding`, on a copy, with bounded work and memory.

use std::io::Write;

use flate2::write::MultiGzDecoder;

use super::Unmeasured;
use super::budget::{Budget, Claim, MAX_EVENT};

/// The most that one read may expand to. It has room for the largest event.
const MAX_ALLOWANCE: usize = 2 * MAX_EVENT;
/// What each byte on the wire earns. Real streams reach about a fifth of this.
const MAX_RATIO: usize = 256;
/// Output comes in pieces of this size at most.
const PIECE: usize = 16 << 10;

pub struct Decoder {
    codec: Codec,
    allowance: usize,
    decoded: usize,
    window: Claim,
}

impl Decoder {
    /// The decoder for a `Content-Encoding` value, or `None` if it needs none.
    pub fn new(encoding: &[u8], budget: &Budget) -> Result<Option<Box<Self>>, Unmeasured> {
        let codec = match encoding.trim_ascii().to_ascii_lowercase().as_slice() {
            b"" | b"identity" | b"none" => return Ok(None),
            b"gzip" | b"x-gzip" => Codec::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))),
            _ => return Err(Unmeasured::UnknownEncoding),
        };
        let window = Claim::new(budget.clone());
        Ok(Some(Box::new(Self { codec, allowance: MAX_ALLOWANCE, decoded: 0, window })))
    }

    /// Hands `emit` all that `input` decodes to. After an error, the decoder is of no more use.
    pub fn feed(
        &mut self,
        mut input: &[u8],
        mut emit: impl FnMut(&[u8]),
    ) -> Result<(), Unmeasured> {
        let earned = input.len().saturating_mul(MAX_RATIO);
        self.allowance = self.allowance.saturating_add(earned).min(MAX_ALLOWANCE);
        let mut output = [0; PIECE];
        loop {
            let step = self.codec.step(input, &mut output).ok_or(Unmeasured::CorruptEncoding)?;
            if step.read == 0 && step.written == 0 {
                return Ok(());
            }
            input = &input[step.read..];
            self.allowance =
                self.allowance.checked_sub(step.written).ok_or(Unmeasured::DecodeLimit)?;
            // A window takes real memory only as output fills it.
            self.decoded = self.decoded.saturating_add(step.written);
            self.window.cover(self.decoded.min(self.codec.max_window()))?;
            emit(&output[..step.written]);
        }
    }
}

enum Codec {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
}

struct Step {
    read: usize,
    written: usize,
}

impl Codec {
    /// Decodes a little. `None` means that the input is corrupt.
    fn step(&mut self, input: &[u8], output: &mut [u8]) -> Option<Step> {
        match self {
            Self::Gzip(gzip) => {
                let mut read = 0;
                if gzip.get_ref().is_empty() && !input.is_empty() {
                    read = gzip.write(input).ok()?;
                    gzip.flush().ok()?;
                }
                let ready = gzip.get_mut();
                let written = ready.len().min(output.len());
                output[..written].copy_from_slice(&ready[..written]);
                ready.drain(..written);
                Some(Step { read, written })
            }
        }
    }

    fn max_window(&self) -> usize {
        match self {
            Self::Gzip(_) => 32 << 10,
        }
    }
}
