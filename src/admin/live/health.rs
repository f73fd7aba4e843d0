//! Decides whether a route is in trouble, and says what is wrong in a sentence.

use std::cmp::Reverse;

use serde::Serialize;

use super::activity::{RouteActivity, SloStatus};
use crate::config::{DEFAULT_CLASS, Slo};
use crate::measure::ErrorReason;
use crate::metrics::OTHER_VALUE;
use crate::request::{Awaited, SloResult, WaitingRequest};
use crate::text;

/// The share of requests that a fault must affect. It is the budget of the default objective.
const MIN_FAULT_SHARE: f64 = 0.01;
/// The share for what is common on a healthy route: bad requests, buffering, a hang among many.
const MIN_COMMON_SHARE: f64 = 0.1;
/// Clients that give up sooner on average have only changed their minds, as code completion does.
const MIN_MEAN_HANG_SECONDS: f64 = 1.0;
/// With no SLO, a wait for the first token is unusual at this multiple of the route's p99 TTFT.
const UNUSUAL_WAIT_FACTOR: f64 = 3.0;

/// On a route that has had too few streams to have a p99, that wait is unusual from this length.
const UNUSUAL_FIRST_WAIT_MS: f64 = 10_000.0;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Failing,
    Degraded,
    /// It had trouble within the page's window, and has none now.
    Recovered,
    Healthy,
    Idle,
}

pub struct Problem {
    pub health: Health,
    /// A part of a sentence.
    pub clause: String,
}

/// The open requests of a route that have waited long.
pub struct Waits<'a> {
    pub hanging: u64,
    pub longest: Vec<&'a WaitingRequest>,
}

pub fn sentence(problems: &[Problem]) -> String {
    Vec::from_iter(problems.iter().map(|problem| problem.clause.as_str())).join("; ") + "."
}

/// What is wrong at this moment. `usual` is the route over the page's whole window.
pub fn open_problem(
    waits: &Waits,
    latest: &RouteActivity,
    usual: &RouteActivity,
) -> Option<Problem> {
    let longest = |includes: fn(&WaitingRequest) -> bool| {
        waits
            .longest
            .iter()
            .filter(|request| includes(request))
            .max_by(|a, b| a.wait_ms.total_cmp(&b.wait_ms))
    };
    if let Some(WaitingRequest { wait_ms, model, .. }) = longest(|request| request.is_hanging) {
        let is_widespread =
            waits.hanging > 1 && reaches(waits.hanging, usual.traffic.in_flight, MIN_COMMON_SHARE);
        let (count, wait) = (text::count(waits.hanging), text::millis(*wait_ms));
        let clause = match waits.hanging {
            1 => format!("1 request is hanging, for {wait} so far (model {model})"),
            _ => format!("{count} requests are hanging, the longest for {wait} (model {model})"),
        };
        return Some(Problem {
            health: if is_widespread { Health::Failing } else { Health::Degraded },
            clause,
        });
    }

    // With no SLO to say what is too long, the route's own history must.
    let lacks = |slo| usual.slos.iter().all(|status| status.slo != slo);
    let usual_limit = usual.usual_ttft.map(|seconds| UNUSUAL_WAIT_FACTOR * 1000.0 * seconds);
    let for_token = longest(|request| request.awaited == Awaited::FirstToken).filter(|request| {
        lacks(Slo::Ttft) && request.wait_ms > usual_limit.unwrap_or(UNUSUAL_FIRST_WAIT_MS)
    });
    let for_response = longest(|request| request.awaited == Awaited::Response)
        .filter(|_| lacks(Slo::Duration) && latest.traffic.requests <= latest.traffic.unserved());
    let WaitingRequest { wait_ms, model, .. } = for_token.or(for_response)?;
    let clause = format!(
        "a request may be hanging, with no output after {} (model {model})",
        text::millis(*wait_ms)
    );
    Some(Problem { health: Health::Degraded, clause })
}

/// What went wrong within a window.
pub fn problems(route: &RouteActivity) -> Vec<Problem> {
    let (failures, given_up) = (failures(route), given_up(route));
    let slos = slo_misses(route, failures.is_some(), given_up.is_some());
    let model = worst_model(route).filter(|_| failures.is_some() || given_up.is_some());
    [failures, given_up, model, slos, stalls(route), buffering(route)]
        .into_iter()
        .flatten()
        .collect()
}

fn reaches(part: u64, whole: u64, share: f64) -> bool {
    part > 0 && part as f64 >= share * whole as f64
}

/// A single request never makes a route fail.
fn health_of(affected: u64) -> Health {
    if affected > 1 { Health::Failing } else { Health::Degraded }
}

fn failures(RouteActivity { traffic, errors, .. }: &RouteActivity) -> Option<Problem> {
    let failed: u64 = errors.values().sum();
    let bad_requests = errors.get(&ErrorReason::BadRequest).copied().unwrap_or(0);
    let health = if reaches(failed - bad_requests, traffic.requests, MIN_FAULT_SHARE) {
        health_of(failed - bad_requests)
    } else {
        reaches(bad_requests, traffic.requests, MIN_COMMON_SHARE).then_some(Health::Degraded)?
    };
    let mut reasons = Vec::from_iter(errors);
    reasons.sort_by_key(|(_, count)| Reverse(**count));
    let reasons =
        text::list(reasons.into_iter().map(|(reason, count)| describe_errors(*reason, *count)));
    let statuses = Vec::from_iter(traffic.statuses.keys().map(u16::to_string)).join(", ");
    let statuses = if statuses.is_empty() { statuses } else { format!(" (HTTP {statuses})") };
    // The two counts are read a moment apart.
    let part = text::part_of(failed, traffic.requests.max(failed), "request");
    Some(Problem { health, clause: format!("{part} failed, with {reasons}{statuses}") })
}

fn describe_errors(reason: ErrorReason, count: u64) -> String {
    let noun = match reason {
        ErrorReason::Auth => "authentication error",
        ErrorReason::Quota => "out-of-credit error",
        ErrorReason::RateLimit => "rate limit error",
        ErrorReason::BadRequest => "bad request",
        ErrorReason::Server => "server error",
        ErrorReason::Network => "network error",
        ErrorReason::Timeout => "timeout",
        ErrorReason::Proxy => "proxy error",
    };
    text::counted(count, noun)
}

fn given_up(RouteActivity { traffic, slos, .. }: &RouteActivity) -> Option<Problem> {
    let is_common = reaches(traffic.given_up, traffic.requests, MIN_COMMON_SHARE);
    let is_serious = is_common || slos.iter().any(|status| status.is_met == Some(false));
    let part = text::part_of(traffic.given_up, traffic.requests, "request");
    let are_hangs = traffic.abandoned_wait >= MIN_MEAN_HANG_SECONDS * traffic.given_up as f64;
    (are_hangs && reaches(traffic.given_up, traffic.requests, MIN_FAULT_SHARE)).then(|| Problem {
        health: if is_serious { health_of(traffic.given_up) } else { Health::Degraded },
        clause: format!("{part} hung until the client gave up"),
    })
}

fn stalls(RouteActivity { traffic, .. }: &RouteActivity) -> Option<Problem> {
    reaches(traffic.past_stalls, traffic.requests, MIN_FAULT_SHARE).then(|| Problem {
        health: Health::Degraded,
        clause: format!(
            "{} stalled for a while",
            text::percent_of(traffic.past_stalls, traffic.requests)
        ),
    })
}

/// Names the model that has most of the trouble, on a route with several.
fn worst_model(
    RouteActivity { unserved_by_model, traffic, .. }: &RouteActivity,
) -> Option<Problem> {
    let (model, count) = unserved_by_model.iter().max_by_key(|(_, count)| **count)?;
    let is_most =
        unserved_by_model.len() > 1 && 2 * count > traffic.unserved() && model != OTHER_VALUE;
    let which = if *count == traffic.unserved() { "all" } else { "most" };
    is_most.then(|| Problem {
        health: Health::Degraded,
        clause: format!("{which} of those were for {model}"),
    })
}

/// Misses are left out if they only repeat the failures or the hangs that are named already.
fn slo_misses(route: &RouteActivity, names_failures: bool, names_hangs: bool) -> Option<Problem> {
    let misses = |status: &SloStatus| {
        let slow = status.count(SloResult::Slow) + status.count(SloResult::Lagged);
        let failed = status.graded() - status.count(SloResult::Met) - slow;
        let are_mostly_hangs = names_hangs && slow <= 2 * route.traffic.given_up;
        (if are_mostly_hangs { 0 } else { slow }) + (if names_failures { 0 } else { failed })
    };
    let missed =
        Vec::from_iter(route.slos.iter().filter(|status| status.exceeds_budget(misses(status))));
    let health = health_of(missed.iter().map(|status| misses(status)).max()?);
    let describe = |status: &&SloStatus| {
        let share =
            text::percent_of(status.graded() - status.count(SloResult::Met), status.graded());
        let class = if status.class == DEFAULT_CLASS {
            String::new()
        } else {
            format!(" of class {}", status.class)
        };
        let threshold = text::threshold(status.threshold_ms);
        format!("{share}{class} missed the {} SLO of {threshold}", text::name(status.slo))
    };
    let is_lag = missed.iter().all(|status| 2 * status.count(SloResult::Lagged) > misses(status));
    let cause = if is_lag { ", which the proxy's own lag could explain" } else { "" };
    Some(Problem { health, clause: text::list(missed.iter().map(describe)) + cause })
}

fn buffering(RouteActivity { traffic, .. }: &RouteActivity) -> Option<Problem> {
    let verdicts = [(traffic.buffered, "buffered"), (traffic.bursty, "in bursts")];
    let common =
        verdicts.into_iter().filter(|(count, _)| reaches(*count, traffic.judged, MIN_COMMON_SHARE));
    let clause = text::list(common.map(|(count, how)| {
        format!("{} of streams arrived {how}", text::percent_of(count, traffic.judged))
    }));
    (!clause.is_empty()).then_some(Problem { health: Health::Degraded, clause })
}
