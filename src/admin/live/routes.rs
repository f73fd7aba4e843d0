//! A row for each route, with its health and its SLOs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::activity::{Counts, RouteActivity, SloStatus};
use super::health::{self, Health, Waits};
use crate::admin::window::WINDOW;
use crate::measure::ErrorReason;
use crate::metrics::UNMATCHED_ROUTE;
use crate::proxy::WaitingRequests;
use crate::text;

/// Health is judged over this, so that minutes of good traffic do not hide a new fault.
const HEALTH_WINDOW: Duration = Duration::from_mins(1);

#[derive(Serialize)]
pub struct RouteRow {
    name: String,
    /// `None` for a route that is not in the config.
    base_url: Option<String>,
    health: Health,
    /// What is wrong, if anything is.
    sentence: Option<String>,
    requests: u64,
    other_requests: u64,
    pub in_flight: u64,
    hanging: u64,
    given_up: u64,
    errors: BTreeMap<ErrorReason, u64>,
    slos: Vec<SloStatus>,
}

/// Those in trouble come first.
pub fn rows(
    counts: &Counts,
    waiting: &WaitingRequests,
    base_urls: &BTreeMap<String, String>,
) -> Vec<RouteRow> {
    let latest = counts.by_route(HEALTH_WINDOW);
    let row = |((name, whole), latest): ((&str, RouteActivity), &RouteActivity)| {
        let waits = Waits {
            hanging: waiting.hanging.get(name).copied().unwrap_or(0),
            longest: waiting.iter().filter(|request| request.route == name).collect(),
        };
        let (health, mut sentence) = judge(&waits, latest, &whole);
        if name == UNMATCHED_ROUTE {
            sentence =
                sentence.map(|sentence| format!("{sentence} {}", describe_unmatched(base_urls)));
        }
        RouteRow {
            name: name.to_owned(),
            base_url: base_urls.get(name).cloned(),
            health,
            sentence,
            requests: whole.traffic.requests,
            other_requests: whole.other_requests,
            in_flight: whole.traffic.in_flight,
            hanging: waits.hanging,
            given_up: whole.traffic.given_up,
            errors: whole.errors,
            slos: whole.slos,
        }
    };
    let mut rows =
        Vec::from_iter(counts.by_route(WINDOW).into_iter().zip(latest.values()).map(row));
    rows.retain(|row| row.base_url.is_some() || row.health != Health::Idle);
    rows.sort_by_key(|row| row.health);
    rows
}

fn describe_unmatched(base_urls: &BTreeMap<String, String>) -> String {
    let example = base_urls.values().next().map(|url| format!(", which should be like {url}"));
    format!("They match no route: check the client's base URL{}.", example.unwrap_or_default())
}

fn judge(waits: &Waits, latest: &RouteActivity, whole: &RouteActivity) -> (Health, Option<String>) {
    let mut problems = Vec::from_iter(health::open_problem(waits, latest, whole));
    problems.extend(health::problems(latest));
    if let Some(worst) = problems.iter().map(|problem| problem.health).min() {
        return (worst, Some(text::capitalised(&health::sentence(&problems))));
    }
    let earlier = health::problems(whole);
    match earlier.iter().map(|problem| problem.health).min() {
        // With no request since, nothing shows that the trouble is over.
        Some(worst) if latest.traffic.requests == 0 => (
            worst,
            Some(format!(
                "No request has ended in the last minute. Before that, {}",
                health::sentence(&earlier)
            )),
        ),
        Some(_) => (
            Health::Recovered,
            Some(format!("Fine in the last minute. Before that, {}", health::sentence(&earlier))),
        ),
        None if whole.traffic.requests + whole.traffic.in_flight == 0 => (Health::Idle, None),
        None => (Health::Healthy, None),
    }
}
