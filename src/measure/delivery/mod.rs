//! Decides, from when token events arrive, whether something upstream buffered them.
//!
//! Even the fastest models write tokens over 0.25 ms apart on average, and a buffer releases them
//! microseconds apart. So [`bursts`] counts the events that arrive closer together than a model
//! writes. A pause is a gap of 100 ms or more. The first row that fits gives the verdict:
//!
//! | Verdict | When |
//! |---|---|
//! | `buffered` | After a pause, all events arrived together at the end |
//! | `undetermined` | There are too few answer and reasoning events to tell |
//! | `bursty` | Half of those events arrived in bursts that follow a pause |
//! | `smooth` | Otherwise |
//!
//! The headers and [`flushes`] then give a likely cause. A false alarm is worse than a miss, so
//! each threshold is set beyond what fast models and lost packets produce. `docs/buffering.md` has
//! the rule for users, and its measured error rates.

mod bursts;
mod flushes;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Arrival;
use super::timeline::OutputKind;
use bursts::{BurstCounter, MAX_BURST_GAP, MAX_BURST_SPACING, MIN_PAUSE, is_spaced_within};
use flushes::FlushPattern;

/// Fewer events than this show no pattern.
const MIN_EVENTS: u64 = 8;
/// About 100 tokens. No model writes that many at once, even if they arrive in a few events.
const LONG_ANSWER_BYTES: usize = 400;
/// A buffered stream's events all arrive in this last share of its time. The share leaves room for
/// the few round trips that a large body takes.
const BUFFERED_SHARE: f64 = 0.1;
/// A wrapper may release buffered events this far apart, but so may the fastest models.
const FAST_SPACING: Duration = Duration::from_millis(1);
/// So at that pace, the events must fall in a much smaller share of the time.
const FAST_BUFFERED_SHARE: f64 = 0.02;

/// The verdict on how a stream's tokens were delivered.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    enum_map::Enum,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Delivery {
    Smooth,
    Bursty,
    Buffered,
    Undetermined,
}

/// The likely reason for a `bursty` or `buffered` verdict.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    enum_map::Enum,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BufferingCause {
    NotStreamed,
    ContentLength,
    Compression,
    FixedSize,
    FixedInterval,
    Unknown,
}

impl BufferingCause {
    /// What was seen, and what to check.
    pub fn advice(self) -> &'static str {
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
#[derive(Clone, Copy)]
pub struct VerdictInputs {
    pub has_content_length: bool,
    pub is_compressed: bool,
    pub answer_bytes: usize,
    /// The provider is known to send a whole answer as one event.
    pub may_answer_in_one_event: bool,
    /// The share of the output tokens that were reasoning and were not sent.
    pub hidden_reasoning_share: f64,
}

/// Follows a stream's arrivals, in constant memory.
#[derive(Default)]
pub struct BufferingDetector {
    /// The earliest that the first token event can have arrived, given the reader's lag.
    first_token: Duration,
    /// The client delayed the first token event, so the wait for it is no sign of buffering.
    had_backpressure_at_start: bool,
    last_token: Duration,
    events: u64,
    bursts: BurstCounter,
    flushes: FlushPattern,
}

impl BufferingDetector {
    /// Notes a read of `bytes` from the socket.
    pub fn on_read(&mut self, at: Duration, bytes: usize) {
        self.flushes.on_read(at, bytes);
    }

    /// `had_backpressure` means that the gap before this event includes a wait for the client.
    pub fn on_token(&mut self, arrival: Arrival, kind: OutputKind, had_backpressure: bool) {
        if self.events == 0 {
            self.first_token = arrival.at.saturating_sub(arrival.lag);
            self.had_backpressure_at_start = had_backpressure;
        }
        self.last_token = arrival.at;
        self.events += 1;
        self.flushes.on_token();
        self.bursts.on_token(arrival, kind != OutputKind::Tool, had_backpressure);
    }

    pub fn verdict(&mut self, inputs: VerdictInputs) -> (Delivery, Option<BufferingCause>) {
        self.bursts.end_group();
        let delivery = if self.is_buffered(inputs) {
            Delivery::Buffered
        } else if self.bursts.non_tool_events < MIN_EVENTS {
            return (Delivery::Undetermined, None);
        } else if self.is_bursty() {
            Delivery::Bursty
        } else {
            return (Delivery::Smooth, None);
        };
        let flush_cause = self.flushes.cause().filter(|_| delivery == Delivery::Bursty);
        let cause = match flush_cause {
            _ if inputs.has_content_length => BufferingCause::ContentLength,
            // A compressor releases data by size, and never by time.
            Some(BufferingCause::FixedInterval) => BufferingCause::FixedInterval,
            _ if inputs.is_compressed => BufferingCause::Compression,
            cause => cause.unwrap_or(BufferingCause::Unknown),
        };
        (delivery, Some(cause))
    }

    /// From the first token event to the last.
    fn output_duration(&self) -> Duration {
        self.last_token.saturating_sub(self.first_token)
    }

    fn is_bursty(&self) -> bool {
        let in_bursts = self.bursts.non_tool_events_after_pauses;
        let others = self.bursts.non_tool_events - in_bursts;
        // One lost packet can delay half of a short and very fast answer. So the bursts must hold
        // at least a pause's worth of output, at the pace of the other events.
        let is_brief = others >= MIN_EVENTS
            && self.output_duration().mul_f64(in_bursts as f64 / others as f64) < MIN_PAUSE;
        in_bursts >= others && !is_brief
    }

    fn is_buffered(&self, inputs: VerdictInputs) -> bool {
        if self.first_token < MIN_PAUSE || self.had_backpressure_at_start {
            return false;
        }
        let duration = self.output_duration();
        if self.events < MIN_EVENTS {
            let is_normal = self.events == 1 && inputs.may_answer_in_one_event;
            return duration <= MAX_BURST_GAP
                && inputs.answer_bytes >= LONG_ANSWER_BYTES
                && !is_normal;
        }
        // Hidden reasoning explains its share of the wait.
        let time_to_write = self.last_token.as_secs_f64() * (1.0 - inputs.hidden_reasoning_share);
        let is_within_last = |share: f64| duration.as_secs_f64() <= share * time_to_write;

        let came_at_once = is_spaced_within(duration, self.events, MAX_BURST_SPACING);
        // A lost packet makes one large burst too, but only after events have begun to arrive.
        let came_in_round_trips = 2 * self.bursts.events_in_large_bursts >= self.events
            && self.bursts.events_before_large_bursts < MIN_EVENTS;
        let came_fast_and_late = is_spaced_within(duration, self.events, FAST_SPACING)
            && is_within_last(FAST_BUFFERED_SHARE);
        is_within_last(BUFFERED_SHARE)
            && (came_at_once || came_in_round_trips || came_fast_and_late)
    }
}
