//! Turns bytes, and the times at which they arrived, into numbers.
//!
//! Nothing here does I/O or reads a clock. A [`RequestScanner`] reads a request's body, and a
//! [`ResponseObserver`] reads its response in two stages:
//!
//! ```text
//! body:        bytes  -> decoding -> framing  -> events
//! generation:  events -> dialect  -> timeline -> delivery verdict
//! ```
//!
//! The second stage needs only events, so it does not depend on how they were carried. Times are
//! durations on the request's clock. A stream's state is bounded, however long it runs.
#![deny(clippy::disallowed_methods)]

mod arrivals;
mod body;
mod decoding;
mod delivery;
pub mod dialect;
mod framing;
mod generation;
mod json;
mod measurements;
mod memory;
mod request;
mod response;
#[cfg(test)]
mod tests;
mod text_buffer;
mod timeline;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

pub use arrivals::ArrivalHistogram;
pub use decoding::decode_prefix;
pub use delivery::{BufferingCause, Delivery};
pub use framing::BodyFormat;
pub use generation::MeasureOptions;
pub use measurements::{ContentEnd, Measurements, TokenSource, Usage};
pub use memory::MemoryBudget;
pub use request::{RequestInfo, RequestScanner};
pub use response::ResponseObserver;
pub use timeline::{Gap, GapEndedBy};

/// The most bytes of a peer's text, such as a model name, that are kept.
pub const MAX_NAME_BYTES: usize = 256;

/// When a chunk of a response was read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Arrival {
    pub at: Duration,
    /// How much earlier it may have arrived, because the reader itself was running late.
    pub lag: Duration,
}

/// Something that is known before the response ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    /// The response names its model, and the request did not. It precedes that event's token.
    Model(String),
    FirstToken(Duration),
    FirstAnswer(Duration),
    /// The time between two consecutive token events.
    Gap(Duration),
    /// A batch of the output, for a tokenizer. The last one is in the [`Measurements`].
    Text(String),
}

/// Why a response, or a part of it, could not be measured.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray,
)]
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

/// `None` if `measure` panics. A bug in measuring must lose only numbers, and never the stream.
fn catch_panic<T>(measure: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(measure)).ok()
}

/// A peer's text as a string. Text over [`MAX_NAME_BYTES`] is cut there, and `…` is appended.
pub fn truncate_name(text: &[u8]) -> String {
    match text.get(..MAX_NAME_BYTES) {
        Some(start) if text.len() > MAX_NAME_BYTES => format!("{}…", json::utf8_lossy(start)),
        _ => json::utf8_lossy(text).into_owned(),
    }
}
