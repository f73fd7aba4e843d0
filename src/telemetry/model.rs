//! The series of one model on one route.

use std::time::{Duration, Instant};

use enum_map::{Enum, EnumMap};
use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter, IntGauge};
use strum::IntoStaticStr;

use super::Record;
use super::group::{About, Group};
use super::prompt::ByPrompt;
use super::window::{Counts, History, Snapshot};
use crate::config::Buckets;
use crate::measure::{Delivery, Outcome};

/// Status codes with a series of their own; later ones count as `other`.
const MAX_CODES: usize = 20;
/// Alerts read these, and `increase()` would miss the first of a series that began at 1.
const SERVER_ERRORS: [u16; 5] = [500, 502, 503, 504, 529];

const TTFT: About = About("ttft_seconds", "Time from the request's head to the first token event.");
const TIME_TO_ANSWER: About =
    About("time_to_answer_seconds", "Time to the first token event that is not reasoning.");
const ITL: About = About("itl_seconds", "Time between consecutive token events.");
const MAX_GAP: About =
    About("max_gap_seconds", "The longest silence in a stream, after its first token.");
const TPOT: About =
    About("tpot_seconds", "A stream's mean time per output token, after the first.");
const TOKENS_PER_SECOND: About =
    About("tokens_per_second", "A stream's output rate, after its first token.");
const OUTPUT_TOKENS: About = About("output_tokens", "Output tokens in a response that ended well.");
const DURATION: About = About("duration_seconds", "Time to the end of a response that ended well.");
const REQUESTS: About = About("requests_total", "Requests that have ended, by outcome.");
const RESPONSES: About =
    About("responses_total", "Responses by the status that the client was sent.");
const STREAMS: About = About("streams_total", "Streams that have ended, by delivery verdict.");
const TOKENS: About =
    About("tokens_total", "Tokens by kind. Input includes cached, and output includes reasoning.");
const IN_FLIGHT: About = About("in_flight", "Open requests, before and after their first token.");
const STALLED: About = About("stalled", "Open streams that have had no token event for too long.");
const ABANDONED_WAIT: About = About(
    "abandoned_wait_seconds",
    "The wait of streams that were left or timed out with no token.",
);

#[derive(Clone, Copy, Debug, PartialEq, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Waiting,
    Streaming,
}

#[derive(Clone, Copy, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum TokenCount {
    Input,
    Cached,
    Output,
    Reasoning,
}

pub struct ModelSeries {
    pub class: String,
    pub model: String,
    pub group: Group,
    pub ttft: Histogram,
    pub time_to_answer: Histogram,
    pub itl: Histogram,
    pub in_flight: EnumMap<Phase, IntGauge>,
    pub stalled: EnumMap<Phase, IntGauge>,
    by_prompt: ByPrompt,
    abandoned_wait: Histogram,
    max_gap: Histogram,
    tpot: Histogram,
    tokens_per_second: Histogram,
    output_tokens: Histogram,
    /// By whether the response was a stream.
    duration: EnumMap<bool, Histogram>,
    requests: EnumMap<Outcome, IntCounter>,
    streams: EnumMap<Delivery, IntCounter>,
    tokens: EnumMap<TokenCount, IntCounter>,
    responses: Mutex<Vec<(Option<u16>, IntCounter)>>,
    history: Mutex<History>,
}

impl ModelSeries {
    pub fn new(route: &str, class: &str, model: &str, buckets: &Buckets) -> Self {
        let group = Group::new(&[("route", route), ("class", class), ("model", model)]);
        let histogram = |about, bounds: &[f64]| group.histogram(about, &[], bounds);
        let by_phase =
            |about| EnumMap::from_fn(|phase: Phase| group.gauge(about, &[("phase", phase.into())]));
        let responses =
            |code: u16| (Some(code), group.counter(RESPONSES, &[("code", &code.to_string())]));
        Self {
            class: class.to_owned(),
            model: model.to_owned(),
            history: Mutex::new(History::new(Instant::now())),
            ttft: histogram(TTFT, &buckets.ttft_seconds),
            time_to_answer: histogram(TIME_TO_ANSWER, &buckets.time_to_answer_seconds),
            itl: histogram(ITL, &buckets.itl_seconds),
            in_flight: by_phase(IN_FLIGHT),
            stalled: by_phase(STALLED),
            by_prompt: ByPrompt::new(&buckets.ttft_by_prompt_seconds),
            abandoned_wait: histogram(ABANDONED_WAIT, &buckets.abandoned_wait_seconds),
            max_gap: histogram(MAX_GAP, &buckets.max_gap_seconds),
            tpot: histogram(TPOT, &buckets.tpot_seconds),
            tokens_per_second: histogram(TOKENS_PER_SECOND, &buckets.tokens_per_second),
            output_tokens: histogram(OUTPUT_TOKENS, &buckets.output_tokens),
            duration: EnumMap::from_fn(|streamed: bool| {
                group.histogram(
                    DURATION,
                    &[("streamed", &streamed.to_string())],
                    &buckets.duration_seconds,
                )
            }),
            requests: group.counters(REQUESTS, "outcome"),
            streams: group.counters(STREAMS, "delivery"),
            tokens: group.counters(TOKENS, "kind"),
            responses: Mutex::new(SERVER_ERRORS.map(responses).into()),
            group,
        }
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot {
            ttft: Counts::of(&self.ttft),
            itl: Counts::of(&self.itl),
            max_gap: Counts::of(&self.max_gap),
            tpot: Counts::of(&self.tpot),
            streams: EnumMap::from_fn(|delivery| self.streams[delivery].get()),
            requests: self.ended_requests(),
            output_tokens: self.tokens[TokenCount::Output].get(),
        }
    }

    pub fn take_snapshot(&self, now: Instant) {
        self.history.lock().push(now, self.snapshot());
    }

    /// What was counted lately, and over how long.
    pub fn window(&self, now: Instant) -> (Snapshot, Duration) {
        self.history.lock().since_oldest(now, self.snapshot())
    }

    pub fn ended_requests(&self) -> u64 {
        self.requests.values().map(IntCounter::get).sum()
    }

    /// Counts a request that has ended.
    pub fn count(&self, record: &Record) {
        let Record { asked, trip, summary, .. } = record;
        self.requests[summary.outcome].inc();
        if let Some(status) = trip.status {
            self.count_response(status);
        }
        if let Some(delivery) = summary.delivery {
            self.streams[delivery].inc();
        }
        let gave_up = matches!(summary.outcome, Outcome::ClientCancelled | Outcome::Timeout);
        if let Some(ttft) = summary.ttft {
            self.by_prompt.observe(&self.group, ttft, summary.usage, asked.bytes);
        } else if gave_up && record.may_stream() && summary.unmeasured.is_none() {
            self.abandoned_wait.observe(summary.duration.as_secs_f64());
        }
        if let Some((gap, _)) = summary.max_gap {
            self.max_gap.observe(gap.as_secs_f64());
        }
        if let Some(rate) = summary.tokens_per_second() {
            self.tokens_per_second.observe(rate);
            self.tpot.observe(rate.recip());
        }
        let usage = summary.usage;
        for (counter, count) in
            self.tokens.values().zip([usage.input, usage.cached, usage.output, usage.reasoning])
        {
            if let Some(count) = count {
                counter.inc_by(count);
            }
        }
        // A quick failure must not make responses look short and fast.
        if summary.outcome == Outcome::Ok && !record.is_tunnel() {
            self.duration[summary.streamed].observe(summary.duration.as_secs_f64());
            if let Some(output) = usage.output {
                self.output_tokens.observe(output as f64);
            }
        }
    }

    fn count_response(&self, status: u16) {
        let mut responses = self.responses.lock();
        let has_room =
            responses.len() < MAX_CODES || responses.iter().any(|(code, _)| *code == Some(status));
        let code = has_room.then_some(status);
        if let Some((_, counter)) = responses.iter().find(|(known, _)| *known == code) {
            return counter.inc();
        }
        let label = code.map_or_else(|| "other".to_owned(), |code| code.to_string());
        let counter = self.group.counter(RESPONSES, &[("code", &label)]);
        counter.inc();
        responses.push((code, counter));
    }
}
