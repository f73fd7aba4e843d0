//! Decides which open requests are stalled, by `stall_after` or by what is usual for their model.

use std::time::Duration;

use super::sources::PageSources;
use crate::admin::window::WINDOW;
use crate::analysis::Timing;
use crate::proxy::WaitingGroup;
use crate::record::{Outcome, RequestRecord};
use crate::request::{Awaited, OpenRequest, Wait};

/// A model has stopped answering if this many requests in a row have each waited for its response
/// for twice the usual median, and for at least [`MIN_UNANSWERED_WAIT`].
const MIN_UNANSWERED: usize = 5;
const MIN_UNANSWERED_WAIT: Duration = Duration::from_secs(10);

pub struct Stalls<'a> {
    pub groups: Vec<JudgedGroup<'a>>,
}

pub struct JudgedGroup<'a> {
    pub group: &'a WaitingGroup,
    /// The record of one of the requests, whose names the others share.
    pub names: &'a RequestRecord,
    first_token_limit: Duration,
    next_token_limit: Duration,
    response_limit: Duration,
}

impl JudgedGroup<'_> {
    /// The wait from which a request is stalled, unless `stall_after` is shorter.
    pub fn limit(&self, awaited: Awaited) -> Duration {
        match awaited {
            Awaited::FirstToken => self.first_token_limit,
            Awaited::NextToken => self.next_token_limit,
            Awaited::Response => self.response_limit,
        }
    }

    pub fn is_stalled(&self, wait: &Wait) -> bool {
        wait.is_past_stall_after || wait.silence >= self.limit(wait.awaited)
    }

    pub fn stalled(&self) -> impl Iterator<Item = &Wait> + Clone {
        self.group.waits.iter().filter(|wait| self.is_stalled(wait))
    }
}

impl<'a> Stalls<'a> {
    pub fn of(sources: &PageSources<'a>) -> Self {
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
        Self { groups: sources.waiting.groups.values().filter_map(judge).collect() }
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
}

/// Responses can vary so much that one must wait for minutes to stand out. Many that wait while none
/// is answered stand out far sooner, and this returns the wait from which they do.
fn unanswered_limit(names: &RequestRecord, sources: &PageSources) -> Option<Duration> {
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
