//! What is known about a response once it has ended.

use std::time::Duration;

use enum_map::Enum;
use serde::Serialize;
use strum::IntoStaticStr;

use super::strip::Strip;
use super::{Cause, Delivery, GapBefore, Unmeasured};

/// A rate over a shorter span is mostly noise.
const MIN_RATE_SPAN: Duration = Duration::from_millis(50);

/// How a request ended. Each has exactly one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Enum, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    #[default]
    Ok,
    HttpError,
    StreamError,
    Truncated,
    ClientCancelled,
    Timeout,
    UpstreamFailed,
    Rejected,
    Shutdown,
}

/// Token counts as the provider reports them. Input includes cached; output includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: Option<u64>,
    pub cached: Option<u64>,
    pub output: Option<u64>,
    pub reasoning: Option<u64>,
}

impl Usage {
    /// Repeated usage is cumulative, so each count keeps its latest value.
    pub(super) fn update(&mut self, newer: Self) {
        self.input = newer.input.or(self.input);
        self.cached = newer.cached.or(self.cached);
        self.output = newer.output.or(self.output);
        self.reasoning = newer.reasoning.or(self.reasoning);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenSource {
    Usage,
    Tokenizer,
    Events,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub outcome: Outcome,
    pub streamed: bool,
    pub dialect: Option<&'static str>,
    pub response_model: Option<String>,
    pub duration: Duration,
    pub client_wait: Duration,
    pub ttft: Option<Duration>,
    pub time_to_answer: Option<Duration>,
    pub max_gap: Option<(Duration, GapBefore)>,
    pub strip: Strip,
    pub token_events: Option<u64>,
    /// Its `output` comes from wherever `token_source` says.
    pub usage: Usage,
    pub token_source: Option<TokenSource>,
    /// The last batch of the output, if there is no usage and a tokenizer could count it all.
    pub uncounted_text: Option<String>,
    pub delivery: Option<Delivery>,
    pub cause: Option<Cause>,
    pub unmeasured: Option<Unmeasured>,
    /// The time over which the tokens that make up the rate arrived, if they have a true rate.
    pub rate_span: Option<Duration>,
}

impl Summary {
    /// The summary of a request that got no response.
    pub fn unanswered(outcome: Outcome, duration: Duration) -> Self {
        Self { outcome, duration, ..Self::default() }
    }

    pub fn tokens_per_second(&self) -> Option<f64> {
        let span = self.rate_span.filter(|span| *span >= MIN_RATE_SPAN)?;
        let tokens = self.usage.output?.checked_sub(self.usage.reasoning.unwrap_or(0))?;
        (tokens > 1).then(|| (tokens - 1) as f64 / span.as_secs_f64())
    }

    /// Time per output token.
    pub fn tpot(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.tokens_per_second()?.recip()).ok()
    }
}
