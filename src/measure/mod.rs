//! Turns bytes, and the times at which they arrived, into numbers.
//!
//! Nothing here does I/O or reads a clock. A response goes through one [`Meter`]:
//!
//! ```text
//! decoding -> framing -> dialect -> timeline -> delivery verdict
//! ```
//!
//! Times are durations on the request's own clock. A stream's state is bounded, however long it
//! runs.
#![deny(clippy::disallowed_methods)]

mod budget;
mod decoding;
mod delivery;
mod dialect;
mod framing;
mod json;
mod meter;
mod request;
mod samples;
mod stream;
mod strip;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;
mod transcript;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

pub use budget::Budget;
pub use decoding::decode_start;
pub use delivery::{Cause, Delivery};
pub use meter::{Meter, Settings};
pub use request::{Asked, RequestScanner};
pub use samples::{Samples, commonest};
pub use summary::{Outcome, Summary, TokenSource, Usage};
pub use timeline::GapBefore;

/// The most bytes of a peer's text, such as a model name, that are kept.
pub const MAX_NAME: usize = 256;

/// When a piece of a response was read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Arrival {
    pub at: Duration,
    /// How much earlier it may have come, because the reader itself was running late.
    pub lag: Duration,
}

/// A number that is known before the response ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    /// The response names its model, and the request did not. It precedes that event's token.
    Model(String),
    FirstToken(Duration),
    FirstAnswer(Duration),
    /// The time between two consecutive token events.
    Gap(Duration),
    /// A batch of the output, for a tokenizer. The last one is in the [`Summary`].
    Text(String),
}

/// Why a response, or a part of it, could not be measured.
#[derive(Clone, Copy, Debug, PartialEq, enum_map::Enum, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Unmeasured {
    UnknownEncoding,
    CorruptEncoding,
    DecodeLimit,
    UnknownFormat,
    CorruptFraming,
    MalformedEvent,
    OversizedEvent,
    MemoryLimit,
    InternalError,
}

/// `None` if `measure` panics. A bug in measuring may cost a stream's numbers, never the stream.
fn contain<T>(measure: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(measure)).ok()
}

/// A peer's text as a string of bounded length. One that was cut ends in `…`, past [`MAX_NAME`].
pub fn bounded_name(text: &[u8]) -> String {
    match text.get(..MAX_NAME) {
        Some(start) if text.len() > MAX_NAME => format!("{}…", String::from_utf8_lossy(start)),
        _ => String::from_utf8_lossy(text).into_owned(),
    }
}
