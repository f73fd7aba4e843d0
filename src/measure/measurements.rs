//! What is known about a generation once it has ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Unmeasured;
use super::arrivals::ArrivalHistogram;
use super::delivery::{BufferingCause, Delivery};
use super::timeline::{Gap, TokenTime};

/// A rate over a shorter interval is mostly noise.
const MIN_RATE_INTERVAL: Duration = Duration::from_millis(50);

/// What the content of a response says about how it ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ContentEnd {
    /// It has a finish reason or an end marker.
    Finished,
    /// It reports an error.
    Failed,
    /// It is a stream in a known dialect, and has neither a finish reason nor an end marker.
    Unfinished,
    /// The content does not say.
    #[default]
    Unknown,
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

/// Where the count of output tokens came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenSource {
    Usage,
    Tokenizer,
    Events,
}

/// The default is that of a request with no response to measure.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurements {
    pub content_end: ContentEnd,
    pub streamed: bool,
    pub dialect: Option<&'static str>,
    pub response_model: Option<String>,
    pub client_wait: Duration,
    pub first_token: Option<TokenTime>,
    pub first_answer: Option<TokenTime>,
    /// The longest gap between two token events.
    pub max_gap: Option<Gap>,
    /// From the last token event to the end of the response.
    pub final_gap: Option<Gap>,
    pub arrivals: ArrivalHistogram,
    pub token_events: Option<u64>,
    /// Its `output` comes from wherever `token_source` says.
    pub usage: Usage,
    pub token_source: Option<TokenSource>,
    /// The last batch of the output, if there is no usage and a tokenizer could count it all.
    pub uncounted_text: Option<String>,
    pub delivery: Option<Delivery>,
    pub buffering_cause: Option<BufferingCause>,
    pub unmeasured: Option<Unmeasured>,
    /// The time over which the rate's tokens arrived. `None` if a rate would be misleading.
    pub rate_interval: Option<Duration>,
}

impl Measurements {
    pub fn ttft(&self) -> Option<Duration> {
        self.first_token.map(|time| time.excluding_client_wait)
    }

    pub fn time_to_answer(&self) -> Option<Duration> {
        self.first_answer.map(|time| time.excluding_client_wait)
    }

    pub fn tokens_per_second(&self) -> Option<f64> {
        let interval = self.rate_interval.filter(|interval| *interval >= MIN_RATE_INTERVAL)?;
        let tokens = self.usage.output?.checked_sub(self.usage.reasoning.unwrap_or(0))?;
        (tokens > 1).then(|| (tokens - 1) as f64 / interval.as_secs_f64())
    }

    /// Time per output token.
    pub fn tpot(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.tokens_per_second()?.recip()).ok()
    }
}
