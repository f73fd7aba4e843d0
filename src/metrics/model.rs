//! The series that each model has, and what a finished request adds to them.

use strum::VariantArray;

use super::catalogue::{CacheUse, Counter, Gauge, Histogram, PromptLength, TokenPhase, UsageKind};
use super::group::SeriesGroup;
use crate::measure::Delivery;
use crate::record::{Outcome, RequestRecord};

/// Status codes with a series of their own. Further ones count as `other`.
const MAX_STATUS_CODES: usize = 20;
/// The status codes that alerts read. 529 is a common one for an overloaded provider.
const SERVER_ERRORS: [u16; 5] = [500, 502, 503, 504, 529];
/// For estimating a prompt's length where there is no usage. It is about right for English in JSON.
const BYTES_PER_TOKEN: u64 = 4;

/// The histograms by prompt length are not here, since most models see only a few of the 15
/// combinations of prompt length and cache use.
const HISTOGRAMS: [Histogram; 10] = [
    Histogram::Ttft,
    Histogram::TimeToAnswer,
    Histogram::Itl,
    Histogram::MaxGap,
    Histogram::Tpot,
    Histogram::TokensPerSecond,
    Histogram::OutputTokens,
    Histogram::Duration { streamed: false },
    Histogram::Duration { streamed: true },
    Histogram::AbandonedWait,
];

/// Creates the series that a model has even before its first request.
pub fn create_counters_and_gauges(series: &mut SeriesGroup) {
    series.create_counters(Outcome::VARIANTS.iter().copied().map(Counter::Requests));
    series.create_counters(SERVER_ERRORS.map(Some).map(Counter::Responses));
    series.create_counters(Delivery::VARIANTS.iter().copied().map(Counter::Streams));
    series.create_counters(UsageKind::VARIANTS.iter().copied().map(Counter::Tokens));
    for &phase in TokenPhase::VARIANTS {
        series.add(Gauge::InFlight(phase), 0.0);
        series.add(Gauge::Stalled(phase), 0.0);
    }
}

/// Histograms are nine tenths of a model's series, so they wait for its first request. They are
/// then created together, so that `rate()` sees the first sample of one that is rarely used.
pub fn create_histograms(series: &mut SeriesGroup) {
    if series.histograms.is_empty() {
        HISTOGRAMS.into_iter().for_each(|histogram| _ = series.histogram_mut(histogram));
    }
}

/// Counts a request that has ended. Its TTFT, time to answer and ITL were counted as they came.
pub fn count_record(series: &mut SeriesGroup, record: &RequestRecord) {
    series.increment(Counter::Requests(record.outcome), 1);
    if let Some(status) = record.status {
        series.increment(responses_counter(series, status), 1);
    }
    if let Some(delivery) = record.delivery {
        series.increment(Counter::Streams(delivery), 1);
    }
    for (kind, tokens) in [
        (UsageKind::Input, record.input_tokens),
        (UsageKind::Cached, record.cached_tokens),
        (UsageKind::Output, record.output_tokens),
        (UsageKind::Reasoning, record.reasoning_tokens),
    ] {
        if let Some(tokens) = tokens {
            series.increment(Counter::Tokens(kind), tokens);
        }
    }

    let seconds = |time: Option<std::time::Duration>| time.map(|time| time.as_secs_f64());
    for (histogram, sample) in [
        (ttft_by_prompt(record), seconds(record.ttft)),
        (Histogram::AbandonedWait, seconds(was_abandoned(record).then_some(record.duration))),
        (Histogram::MaxGap, seconds(record.max_gap)),
        (Histogram::Tpot, seconds(record.tpot)),
        (Histogram::TokensPerSecond, record.tokens_per_second),
        (Histogram::Duration { streamed: record.streamed }, seconds(record.successful_duration())),
        (Histogram::OutputTokens, record.successful_output_tokens().map(|tokens| tokens as f64)),
    ] {
        if let Some(sample) = sample {
            series.observe(histogram, sample);
        }
    }
}

fn responses_counter(series: &SeriesGroup, status: u16) -> Counter {
    let own = Counter::Responses(Some(status));
    let codes =
        || series.counters.keys().filter(|key| matches!(key, Counter::Responses(_))).count();
    let has_room = series.counters.contains_key(&own) || codes() < MAX_STATUS_CODES;
    if has_room { own } else { Counter::Responses(None) }
}

fn ttft_by_prompt(record: &RequestRecord) -> Histogram {
    let tokens = record.input_tokens.unwrap_or(record.request_bytes / BYTES_PER_TOKEN);
    Histogram::TtftByPrompt(PromptLength::of(tokens), CacheUse::of(tokens, record.cached_tokens))
}

/// Whether it was a stream that was cancelled, or timed out, before any token.
fn was_abandoned(record: &RequestRecord) -> bool {
    matches!(record.outcome, Outcome::ClientCancelled | Outcome::Timeout)
        && record.ttft.is_none()
        && record.may_be_stream
        && record.unmeasured.is_none()
}
