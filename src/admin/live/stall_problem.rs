//! Says how many of a route's requests are stalled, how serious that is, and whether it goes on.

use std::time::SystemTime;

use super::problem::{Health, Problem, Prose, sentences};
use super::sources::PageSources;
use super::stalls::{JudgedGroup, Stalls};
use super::symptoms::{MIN_FAULT_SHARE, health_of, reaches};
use crate::analysis::Timing;
use crate::record::{Outcome, RequestRecord, as_millis};
use crate::request::{Awaited, Wait};
use crate::text;

/// After fewer successes, it may be that some waits of this length are usual and none has ended yet.
const MIN_EARLIER_SUCCESSES: u64 = 50;
/// Requests have stopped stalling once a run of successes is this many times the distance between stalls.
const RUN_FACTOR: u64 = 5;

pub fn problem(route: &str, stalls: &Stalls, sources: &PageSources) -> Option<Problem> {
    let groups = stalls.groups.iter().filter(|judged| judged.names.route == route);
    let groups = Vec::from_iter(groups.filter(|judged| judged.stalled().next().is_some()));
    let stalled =
        groups.iter().flat_map(|judged| judged.stalled().map(move |wait| (*judged, wait)));
    let (judged, longest) = stalled.clone().max_by_key(|(_, wait)| wait.length)?;
    let (_, latest) = stalled.clone().min_by_key(|(_, wait)| wait.length)?;
    let count = stalled.count() as u64;

    // A later request is left out, since the stalls among those cannot be seen yet.
    let judged_until = sources.ago(judged.limit(latest.awaited).min(latest.length));
    let edges = [sources.ago(longest.length), sources.ago(latest.length), judged_until];
    let [before, during, since] = count_successes(route, &groups, edges, sources);
    let is_over = since * count >= RUN_FACTOR * (count + during);
    let is_total = since == 0 && count >= during;
    let is_known = longest.is_past_stall_after || before >= MIN_EARLIER_SUCCESSES;
    let is_serious =
        is_total || (is_known && reaches(count, count + during + since, MIN_FAULT_SHARE));

    let what = Prose::new(describe_wait(count, longest, judged.names, sources));
    let what =
        what.text(if count == 1 { " That wait began at " } else { " The latest wait began at " });
    let what = what.time(edges[1]).text(match is_over {
        true => {
            format!(". Requests are succeeding again: {} in a row since then.", text::count(since))
        }
        false => ".".into(),
    });
    let doubt = match before {
        _ if is_known => None,
        0 if is_total => Some("No such request has succeeded yet, so this wait may be usual."),
        _ if is_total => None,
        _ => Some("The proxy has seen few such requests, so this wait may be usual for some."),
    };
    let shared = text::list(shared_names(&groups, judged.names, sources));
    let shared = (!shared.is_empty())
        .then(|| format!("{} {shared}.", if count == 1 { "It has" } else { "All have" }));
    let (health, title) = match is_over {
        true => (Health::Degraded, "earlier requests that are still stalled"),
        false if is_serious => (health_of(count), "stalled requests"),
        false => (Health::Degraded, "stalled requests"),
    };
    Some(Problem::new(health, title.into(), what, sentences([shared, doubt.map(str::to_owned)])))
}

fn successes<'a>(
    route: &str,
    sources: &PageSources<'a>,
) -> impl Iterator<Item = &'a RequestRecord> {
    let records = sources.kept.ring.of_route(route).map(|request| &*request.record);
    records.filter(|record| record.outcome == Outcome::Ok)
}

/// Counts the successes of the groups' models that began before each edge, and after the edge before.
fn count_successes(
    route: &str,
    groups: &[&JudgedGroup],
    edges: [SystemTime; 3],
    sources: &PageSources,
) -> [u64; 3] {
    let mut counts = [0; 3];
    for record in successes(route, sources) {
        if let Some(index) = edges.iter().position(|edge| record.time.0 < *edge)
            && groups.iter().any(|judged| judged.names.model == record.model)
        {
            counts[index] += 1;
        }
    }
    counts
}

fn describe_wait(
    count: u64,
    longest: &Wait,
    names: &RequestRecord,
    sources: &PageSources,
) -> String {
    let (awaited, timing) = match longest.awaited {
        Awaited::FirstToken => ("its first token", Timing::FirstToken),
        Awaited::NextToken => ("its next token", Timing::MaxGap),
        Awaited::Response => ("its response", Timing::Response),
    };
    let subject = match count {
        1 => "1 request is stalled now, and".into(),
        _ => format!("{} requests are stalled now. The longest", text::count(count)),
    };
    // A short `stall_after` can make a usual wait a stall.
    let usual = sources.conclusions.usual.get(names, timing);
    let usual = usual.filter(|usual| usual.median < as_millis(longest.length) / 2.0);
    let usual = usual.map(|usual| format!(", where {} is usual", text::millis(usual.median)));
    let wait = text::length(as_millis(longest.length));
    format!("{subject} has waited {wait} for {awaited}{}.", usual.unwrap_or_default())
}

/// The model and the labels that all of the groups have, and that some successful request does not.
fn shared_names(
    groups: &[&JudgedGroup],
    names: &RequestRecord,
    sources: &PageSources,
) -> Vec<String> {
    let sets_apart = |has: &dyn Fn(&RequestRecord) -> bool| {
        groups.iter().all(|judged| has(judged.names)) && !successes(&names.route, sources).all(has)
    };
    let model =
        sets_apart(&|record| record.model == names.model).then(|| format!("model={}", names.model));
    let labels = names.labels.iter().filter_map(|(label, value)| {
        let name = format!("{label}={}", value.as_ref()?);
        sets_apart(&|record| record.labels.get(label) == Some(value)).then_some(name)
    });
    model.into_iter().chain(labels).collect()
}
