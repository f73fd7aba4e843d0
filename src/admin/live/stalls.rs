//! Decides which open requests are stalled, by `stall_after` or by what is usual for their model.

use std::time::Duration;

use super::activity::RouteActivity;
use super::problem::{Health, Problem, Prose, sentences};
use super::sources::Sources;
use super::symptoms::{MIN_COMMON_SHARE, health_of, reaches};
use crate::admin::window::WINDOW;
use crate::analysis::{Timing, UsualTimes};
use crate::proxy::WaitingGroup;
use crate::record::{Outcome, RequestRecord, as_millis};
use crate::request::{Awaited, OpenRequest, Wait};
use crate::text;

/// A model has stopped answering if this many requests in a row have each waited for its response
/// for twice the usual median, and for at least [`MIN_UNANSWERED_WAIT`].
const MIN_UNANSWERED: usize = 5;
const MIN_UNANSWERED_WAIT: Duration = Duration::from_secs(10);

pub struct Stalls<'a> {
    pub groups: Vec<JudgedGroup<'a>>,
    usual: &'a UsualTimes,
}

pub struct JudgedGroup<'a> {
    pub group: &'a WaitingGroup,
    /// The record of one of the requests, whose names the others share.
    pub names: &'a RequestRecord,
    first_token_limit: Duration,
    next_token_limit: Duration,
    response_limit: Duration,
}

fn timing(awaited: Awaited) -> Timing {
    match awaited {
        Awaited::FirstToken => Timing::FirstToken,
        Awaited::NextToken => Timing::MaxGap,
        Awaited::Response => Timing::Response,
    }
}

impl JudgedGroup<'_> {
    pub fn is_stalled(&self, wait: &Wait) -> bool {
        let limit = match wait.awaited {
            Awaited::FirstToken => self.first_token_limit,
            Awaited::NextToken => self.next_token_limit,
            Awaited::Response => self.response_limit,
        };
        wait.is_past_stall_after || wait.silence >= limit
    }

    pub fn stalled(&self) -> impl Iterator<Item = &Wait> + Clone {
        self.group.waits.iter().filter(|wait| self.is_stalled(wait))
    }
}

impl<'a> Stalls<'a> {
    pub fn of(sources: &Sources<'a>) -> Self {
        let usual = &sources.conclusions.usual;
        let judge = |group: &'a WaitingGroup| {
            let names = &group.longest.first()?.record;
            let response_limit = usual.stall_limit(names, Timing::Response);
            Some(JudgedGroup {
                group,
                names,
                first_token_limit: usual.stall_limit(names, Timing::FirstToken),
                next_token_limit: usual.stall_limit(names, Timing::MaxGap),
                response_limit: unanswered_limit(names, sources)
                    .map_or(response_limit, |limit| limit.min(response_limit)),
            })
        };
        Self { groups: sources.waiting.groups.values().filter_map(judge).collect(), usual }
    }

    /// The requests that have waited longest, each with whether it is stalled.
    pub fn longest(&self) -> impl Iterator<Item = (&'a OpenRequest, bool)> {
        self.groups.iter().flat_map(|judged| {
            let requests = judged.group.longest.iter();
            requests
                .map(|request| (request, request.wait.is_some_and(|wait| judged.is_stalled(&wait))))
        })
    }

    pub fn count(&self, includes: impl Fn(&RequestRecord) -> bool) -> u64 {
        let groups = self.groups.iter().filter(|judged| includes(judged.names));
        groups.map(|judged| judged.stalled().count() as u64).sum()
    }

    pub fn problem(&self, route: &str, latest: &RouteActivity) -> Option<Problem> {
        let groups = self.groups.iter().filter(|judged| judged.names.route == route);
        let stalled = groups.flat_map(|judged| judged.stalled().map(|wait| (judged.names, wait)));
        let (names, longest) = stalled.clone().max_by_key(|(_, wait)| wait.length)?;
        let count = stalled.clone().count() as u64;
        let wait = text::millis(as_millis(longest.length));
        let awaited = match longest.awaited {
            Awaited::FirstToken => "its first token",
            Awaited::NextToken => "its next token",
            Awaited::Response => "its response",
        };
        let what = match count {
            1 => format!("1 request is stalled now, and has waited {wait} for {awaited}"),
            _ => format!(
                "{} requests are stalled now. The longest has waited {wait} for {awaited}",
                text::count(count)
            ),
        };
        let usual = self.usual.get(names, timing(longest.awaited));
        let what = match usual {
            Some(usual) => format!("{what}, where {} is usual.", text::millis(usual.median)),
            None => format!("{what}."),
        };
        let is_certain = usual.is_some() || longest.is_past_stall_after;
        let is_serving = latest.traffic.requests > latest.traffic.unserved();
        let is_widespread = reaches(count, latest.traffic.in_flight, MIN_COMMON_SHARE);
        let health = if is_widespread && (is_certain || !is_serving) {
            health_of(count)
        } else {
            Health::Degraded
        };

        let model = stalled
            .clone()
            .all(|(other, _)| other.model == names.model)
            .then(|| format!("model={}", names.model));
        let labels = names.labels.iter().filter_map(|(label, value)| {
            let is_shared =
                stalled.clone().all(|(other, _)| other.labels.get(label) == Some(value));
            Some(format!("{label}={}", value.as_ref().filter(|_| is_shared)?))
        });
        let shared = text::list(model.into_iter().chain(labels));
        let why = sentences([
            (!shared.is_empty())
                .then(|| format!("{} {shared}.", if count == 1 { "It has" } else { "All have" })),
            (!is_certain)
                .then(|| "No such request has succeeded yet, so this wait may be usual.".into()),
        ]);
        Some(Problem::new(health, "stalled requests".into(), Prose::new(what), why))
    }
}

/// Responses can vary so much that one must wait for minutes to stand out. Many that wait while none
/// is answered stand out far sooner, and this returns the wait from which they do.
fn unanswered_limit(names: &RequestRecord, sources: &Sources) -> Option<Duration> {
    let median = sources.conclusions.usual.get(names, Timing::Response)?.median;
    let twice_median = Duration::from_millis(2 * median as u64);
    let limit = twice_median.max(MIN_UNANSWERED_WAIT);
    let is_of_model =
        |record: &RequestRecord| record.route == names.route && record.model == names.model;
    let groups = sources.waiting.groups.values();
    let groups = groups
        .filter(|group| group.longest.first().is_some_and(|first| is_of_model(&first.record)));
    let waits = groups.flat_map(|group| &group.waits);
    let waits = waits.filter(|wait| wait.awaited == Awaited::Response && wait.length >= limit);
    waits.clone().nth(MIN_UNANSWERED - 1)?;

    let mut latest = sources.latest(&names.route, WINDOW);
    let last_answer = latest.find(|record| record.outcome == Outcome::Ok && is_of_model(record));
    let silence = last_answer
        .map_or(WINDOW, |record| sources.now.duration_since(record.end_time()).unwrap_or_default());
    // Requests that began long before the last answer are only the slowest of their time.
    let unanswered = waits.filter(|wait| wait.length <= silence + twice_median);
    (silence >= limit && unanswered.count() >= MIN_UNANSWERED).then_some(limit)
}
