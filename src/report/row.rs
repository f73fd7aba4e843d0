//! What is kept of each request, so that percentiles can be exact. It takes 48 bytes.

use std::time::UNIX_EPOCH;

use enum_map::{Enum, EnumMap};
use serde::Serialize;

use crate::record::{Outcome, RequestRecord, as_millis, nearest_rank};
use crate::text;

/// A number that a request may have. Times are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Number {
    #[serde(rename = "ttft_ms")]
    Ttft,
    #[serde(rename = "time_to_answer_ms")]
    TimeToAnswer,
    #[serde(rename = "max_gap_ms")]
    MaxGap,
    #[serde(rename = "tpot_ms")]
    Tpot,
    TokensPerSecond,
    #[serde(rename = "duration_ms")]
    Duration,
    #[serde(rename = "abandoned_wait_ms")]
    AbandonedWait,
    InputTokens,
    OutputTokens,
    Concurrency,
}

impl Number {
    fn of(self, record: &RequestRecord) -> Option<f64> {
        let count = |count: u64| count as f64;
        match self {
            Self::Ttft => record.ttft.map(as_millis),
            Self::TimeToAnswer => record.time_to_answer.map(as_millis),
            Self::MaxGap => record.max_gap.map(as_millis),
            Self::Tpot => record.tpot.map(as_millis),
            Self::TokensPerSecond => record.tokens_per_second,
            Self::Duration => record.successful_duration().map(as_millis),
            Self::AbandonedWait => record.abandoned_wait().map(as_millis),
            Self::InputTokens => record.input_tokens.map(count),
            Self::OutputTokens => record.successful_output_tokens().map(count),
            Self::Concurrency => record.concurrency.map(count),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ttft => "TTFT",
            Self::TimeToAnswer => "time to answer",
            Self::MaxGap => "max gap",
            Self::Tpot => "TPOT",
            Self::TokensPerSecond => "tokens/s",
            Self::Duration => "duration",
            Self::AbandonedWait => "abandoned wait",
            Self::InputTokens => "prompt tokens",
            Self::OutputTokens => "output tokens",
            Self::Concurrency => "concurrency",
        }
    }

    pub fn format(self, value: f64) -> String {
        match self {
            Self::TokensPerSecond | Self::InputTokens | Self::OutputTokens | Self::Concurrency => {
                text::amount(value)
            }
            _ => text::millis(value),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeKind {
    Ok,
    Failed,
    /// The client left before any output.
    GivenUp,
    /// The client left later.
    Cancelled,
}

impl OutcomeKind {
    pub fn of(record: &RequestRecord) -> Self {
        match record.outcome {
            Outcome::Ok => Self::Ok,
            Outcome::ClientCancelled if record.was_given_up() => Self::GivenUp,
            Outcome::ClientCancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Row {
    /// Seconds since the Unix epoch.
    pub time: u32,
    pub outcome_kind: OutcomeKind,
    /// How much of the prompt was cached.
    pub cached_percent: Option<u8>,
    numbers: EnumMap<Number, PackedNumber>,
}

impl Row {
    pub fn of(record: &RequestRecord) -> Self {
        let time = record.time.0.duration_since(UNIX_EPOCH).unwrap_or_default();
        let percent = |(part, whole): (u64, u64)| {
            (100.0 * part as f64 / whole.max(1) as f64).min(100.0) as u8
        };
        Self {
            time: time.as_secs().try_into().unwrap_or(u32::MAX),
            outcome_kind: OutcomeKind::of(record),
            cached_percent: record.cached_tokens.zip(record.input_tokens).map(percent),
            numbers: EnumMap::from_fn(|number: Number| PackedNumber::new(number.of(record))),
        }
    }

    pub fn get(&self, number: Number) -> Option<f64> {
        self.numbers[number].get()
    }
}

/// An optional number in four bytes. It keeps the log's three decimals up to 2,147,483, which as a
/// time is 35 minutes, and whole units beyond.
#[derive(Clone, Copy)]
struct PackedNumber(u32);

impl PackedNumber {
    const NONE: u32 = u32::MAX;
    /// The bit that marks whole units.
    const WHOLE: u32 = 1 << 31;

    fn new(value: Option<f64>) -> Self {
        Self(value.map_or(Self::NONE, |value| match (value * 1000.0).round() as u32 {
            thousandths @ ..Self::WHOLE => thousandths,
            _ => (value.round() as u32).saturating_add(Self::WHOLE).min(Self::NONE - 1),
        }))
    }

    fn get(self) -> Option<f64> {
        match self.0 {
            Self::NONE => None,
            thousandths @ ..Self::WHOLE => Some(f64::from(thousandths) / 1000.0),
            whole => Some(f64::from(whole - Self::WHOLE)),
        }
    }
}

pub fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Percentiles {
    pub count: u64,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
}

impl FromIterator<f64> for Percentiles {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let values = sorted(values.into_iter());
        let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|share| nearest_rank(&values, share));
        Self { count: values.len() as u64, p50, p90, p99 }
    }
}
