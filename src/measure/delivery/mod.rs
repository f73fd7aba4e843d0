//! Judges, from how token events arrive, whether something upstream held them back.
//!
//! A false alarm is worse than a miss. `docs/buffering.md` states the rule in prose.

mod clumps;
mod rhythm;

use std::time::Duration;

use super::Arrival;
use super::timeline::TokenKind;
use clumps::{CLUMP_SPACING, Clumps, MAX_STEP, PAUSE, spaced_within};
use rhythm::Rhythm;

/// Fewer events than this show no pattern.
const MIN_EVENTS: u64 = 8;
/// An answer this long took a model a while, even if it comes in a few events.
const LONG_ANSWER: usize = 400;
/// Faster than most models write, but not all of them.
const REPLAY_SPACING: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, enum_map::Enum, serde::Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Delivery {
    Smooth,
    Bursty,
    Buffered,
    Undetermined,
}

/// The likely reason for a `bursty` or `buffered` verdict.
#[derive(Clone, Copy, Debug, PartialEq, enum_map::Enum, serde::Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    NotStreamed,
    ContentLength,
    Compression,
    FixedSize,
    FixedInterval,
    Unknown,
}

impl Cause {
    /// What was seen, and what to check.
    pub fn cure(self) -> &'static str {
        match self {
            Self::NotStreamed => {
                "A stream was asked for and one JSON document came back. Check that every hop passes `stream: true` on, and that the model can stream."
            }
            Self::ContentLength => {
                "The reply has a Content-Length, so something read all of it first. Make that wrapper or gateway relay the body as it arrives."
            }
            Self::Compression => {
                "The reply is compressed, and the compressor does not flush. Exempt text/event-stream from compression, or set `proxy_buffering off` in nginx."
            }
            Self::FixedSize => {
                "The bursts are of equal size, so a buffer is filling. In nginx, set `proxy_buffering off`, or send `X-Accel-Buffering: no` from behind it."
            }
            Self::FixedInterval => {
                "The bursts are evenly spaced, so a timer releases them. In HAProxy, set `option http-no-delay`; elsewhere, look for a flush interval."
            }
            Self::Unknown => {
                "Nothing tells what held the tokens. Look for a wrapper that reads the whole body, a response filter or a guardrail, and probe each hop in turn."
            }
        }
    }
}

/// What the verdict takes into account besides arrival times.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    pub has_content_length: bool,
    pub compressed: bool,
    pub answer_bytes: usize,
    /// The provider is known to send a whole answer as one event.
    pub whole_answer_is_normal: bool,
    /// The share of the output tokens that were reasoning and never shown.
    pub hidden_share: f64,
}

/// The pattern of a stream's arrivals, in constant memory.
#[derive(Default)]
pub struct Pattern {
    /// The earliest that the first token event can have come, and whether the client delayed it.
    first: Option<(Duration, bool)>,
    last: Duration,
    events: u64,
    clumps: Clumps,
    rhythm: Rhythm,
}

impl Pattern {
    /// Notes a read of `bytes` from the wire.
    pub fn read(&mut self, at: Duration, bytes: usize) {
        self.rhythm.read(at, bytes);
    }

    /// Notes a token event. `held_up` means that the gap before it includes a wait for the client.
    pub fn token(&mut self, arrival: Arrival, kind: TokenKind, held_up: bool) {
        self.first.get_or_insert((arrival.at.saturating_sub(arrival.lag), held_up));
        self.last = arrival.at;
        self.events += 1;
        self.rhythm.token();
        self.clumps.token(arrival, kind != TokenKind::Tool, held_up);
    }

    pub fn verdict(&mut self, known: Circumstances) -> (Delivery, Option<Cause>) {
        self.clumps.close_run();
        let delivery = if self.is_buffered(known) {
            Delivery::Buffered
        } else if self.clumps.prose < MIN_EVENTS {
            return (Delivery::Undetermined, None);
        } else if 2 * self.clumps.prose_after_pauses >= self.clumps.prose && !self.is_one_hiccup() {
            Delivery::Bursty
        } else {
            return (Delivery::Smooth, None);
        };
        let rhythm = self.rhythm.cause().filter(|_| delivery == Delivery::Bursty);
        let cause = match rhythm {
            _ if known.has_content_length => Cause::ContentLength,
            // A compressor that holds data back releases it by size, never by time.
            Some(Cause::FixedInterval) => Cause::FixedInterval,
            _ if known.compressed => Cause::Compression,
            rhythm => rhythm.unwrap_or(Cause::Unknown),
        };
        (delivery, Some(cause))
    }

    /// Whether the clumps hold less than a pause's worth of tokens, at the pace of the others. A
    /// lost packet does that to the start of a short and very fast answer.
    fn is_one_hiccup(&self) -> bool {
        let clumped = self.clumps.prose_after_pauses;
        let others = self.clumps.prose - clumped;
        let span = self.last.saturating_sub(self.first.unwrap_or_default().0);
        others >= MIN_EVENTS && span.mul_f64(clumped as f64 / others as f64) < PAUSE
    }

    fn is_buffered(&self, known: Circumstances) -> bool {
        let Some((first, false)) = self.first else {
            return false;
        };
        if first < PAUSE {
            return false;
        }
        let span = self.last.saturating_sub(first);
        if self.events < MIN_EVENTS {
            let excused = self.events == 1 && known.whole_answer_is_normal;
            return span <= MAX_STEP && known.answer_bytes >= LONG_ANSWER && !excused;
        }
        // Hidden reasoning explains its share of the wait.
        let time_to_write = self.last.as_secs_f64() * (1.0 - known.hidden_share);
        let within_last = |share: f64| span.as_secs_f64() <= share * time_to_write;
        let at_once = spaced_within(span, self.events, CLUMP_SPACING);
        // A lost packet makes one large clump too, but in a stream that was already flowing.
        let in_round_trips =
            2 * self.clumps.in_large >= self.events && self.clumps.paced_opening < MIN_EVENTS;
        // The fastest models do write at this pace, so it takes a far longer wait to suspect it.
        let replayed = spaced_within(span, self.events, REPLAY_SPACING) && within_last(0.02);
        within_last(0.1) && (at_once || in_round_trips || replayed)
    }
}
