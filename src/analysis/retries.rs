//! Joins the attempts of each call that an SDK retried, to give the wait that its caller saw.
//!
//! Nothing on the wire names the call. So a retry continues a call with the same route, model, labels
//! and body size, whose attempt before it had failed a short time earlier.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;

use super::percentiles::Percentiles;
use super::row::{OutcomeKind, Row};
use crate::measure::ErrorReason;
use crate::record::{RequestRecord, as_millis};

/// No official SDK sleeps for longer between attempts, unless the provider asks it to.
const MAX_BACKOFF_MILLIS: u64 = 60_000;
/// The clocks of two replicas, which may each log an attempt of one call, can differ by this much.
const CLOCK_SKEW_MILLIS: u64 = 50;

#[derive(Default, Serialize)]
pub struct Retries {
    /// The calls that had more than one attempt.
    pub calls: u64,
    /// Those of them that got an answer in the end.
    pub recovered: u64,
    /// From the first attempt to the first token, for the calls that recovered.
    pub wait_ms: Percentiles,
}

/// A retry, or a first attempt that may have been retried. Times are in Unix milliseconds.
struct LoggedAttempt {
    /// A hash of what all attempts of a call share.
    call: u64,
    start: u64,
    end: u64,
    retry_after_millis: u32,
    /// From the start to the first output. `None` if the attempt got no answer.
    wait_millis: Option<f32>,
    number: u16,
    group: u16,
}

#[derive(Default)]
pub struct RetryFinder(Vec<LoggedAttempt>);

/// A call, up to its latest attempt.
struct RetriedCall<'a> {
    /// `None` if the log lacks the first attempt.
    start: Option<u64>,
    latest: &'a LoggedAttempt,
}

impl RetryFinder {
    pub fn add(&mut self, record: &RequestRecord, row: &Row) {
        let Some(number) = record.attempt else { return };
        let is_answered = matches!(row.outcome_kind, OutcomeKind::Ok | OutcomeKind::Cancelled);
        let is_final = is_answered || record.error_reason == Some(ErrorReason::BadRequest);
        if number <= 1 && is_final {
            return;
        }
        let mut call = DefaultHasher::new();
        (&record.route, &record.model, &record.labels, record.request_bytes).hash(&mut call);
        let wait = as_millis(record.client_upload + record.wait_for_output());
        self.0.push(LoggedAttempt {
            call: call.finish(),
            start: row.start,
            end: row.end(),
            retry_after_millis: record.retry_after.map_or(0.0, as_millis) as u32,
            wait_millis: is_answered.then_some(wait as f32),
            number,
            group: row.group,
        });
    }

    /// A call counts in the group of its last attempt.
    pub fn by_group(mut self) -> BTreeMap<u16, Retries> {
        self.0.sort_unstable_by_key(|attempt| (attempt.call, attempt.start, attempt.number));
        let mut groups = BTreeMap::<u16, (Retries, Vec<f64>)>::new();
        for call in self.0.chunk_by(|a, b| a.call == b.call).flat_map(join) {
            let (retries, waits) = groups.entry(call.latest.group).or_default();
            retries.calls += 1;
            retries.recovered += u64::from(call.latest.wait_millis.is_some());
            waits.extend(call.start.zip(call.latest.wait_millis).map(|(start, wait)| {
                ((call.latest.start - start) as f64 + f64::from(wait)).round()
            }));
        }
        let finish = |(group, (retries, waits)): (u16, (Retries, Vec<f64>))| {
            (group, Retries { wait_ms: waits.into_iter().collect(), ..retries })
        };
        groups.into_iter().map(finish).collect()
    }
}

/// The calls that were retried, among attempts that look alike and are in order of time.
fn join(attempts: &[LoggedAttempt]) -> Vec<RetriedCall<'_>> {
    let mut ended = Vec::new();
    // These are the calls that may yet be retried, by the number of their latest attempt.
    let mut waiting = BTreeMap::<u16, VecDeque<RetriedCall>>::new();
    for attempt in attempts {
        let start = if attempt.number <= 1 {
            Some(attempt.start)
        } else {
            let earlier = waiting.entry(attempt.number - 1).or_default();
            let is_over =
                |call: &mut RetriedCall| call.latest.due() + MAX_BACKOFF_MILLIS < attempt.start;
            ended.extend(std::iter::from_fn(|| earlier.pop_front_if(is_over)));
            continued_by(attempt, earlier).and_then(|call| call.start)
        };
        let call = RetriedCall { start, latest: attempt };
        match attempt.wait_millis {
            Some(_) => ended.push(call),
            None => waiting.entry(attempt.number).or_default().push_back(call),
        }
    }
    ended.extend(waiting.into_values().flatten());
    ended.retain(|call| call.latest.number > 1);
    ended
}

/// Takes the oldest call whose retry was due, or else the oldest whose attempt had ended.
fn continued_by<'a>(
    retry: &LoggedAttempt,
    calls: &mut VecDeque<RetriedCall<'a>>,
) -> Option<RetriedCall<'a>> {
    /// Among more calls than this, any of them is as good a match as another.
    const MAX_CANDIDATES: usize = 1000;
    let oldest = |time: fn(&LoggedAttempt) -> u64| {
        let mut candidates = calls.iter().take(MAX_CANDIDATES);
        candidates.position(|call| time(call.latest) <= retry.start + CLOCK_SKEW_MILLIS)
    };
    let position = oldest(LoggedAttempt::due).or_else(|| oldest(|attempt| attempt.end))?;
    calls.remove(position)
}

impl LoggedAttempt {
    /// When the provider allowed a retry.
    fn due(&self) -> u64 {
        self.end + u64::from(self.retry_after_millis)
    }
}
