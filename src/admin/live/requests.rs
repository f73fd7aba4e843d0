//! The single requests that the page lists.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::activity::Counts;
use super::filter::{Filter, Names, RequestList};
use crate::export::RecentRequest;
use crate::measure::BufferingCause;
use crate::proxy::WaitingRequests;
use crate::record::{Labels, PhaseOffsets, RequestRecord, as_millis};
use crate::request::WaitingRequest;

const MAX_ENDED: usize = 100;
const MAX_WAITING: usize = 10;

#[derive(Serialize)]
pub struct RequestRow<'a> {
    id: u64,
    log: &'a RequestRecord,
    offsets: PhaseOffsets,
    network_ms: Option<f64>,
    stalled: bool,
    /// Its client left during a long wait.
    given_up: bool,
    advice: Option<&'static str>,
    /// Milliseconds, and how many token events came then.
    arrivals: Vec<(u128, u16)>,
}

fn names<'a>(
    [route, class, model]: [&'a String; 3],
    labels: &'a Labels,
    counts: &Counts,
) -> Names<'a> {
    let labels = labels.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?)));
    Names {
        route,
        class,
        model,
        model_label: counts.model_label(route, model),
        labels: labels.collect(),
    }
}

/// Those that hang come first, and then the longest waits.
pub fn waiting<'a>(
    all: &'a WaitingRequests,
    filter: &Filter,
    counts: &Counts,
) -> Vec<&'a WaitingRequest> {
    let matches = |request: &&WaitingRequest| {
        filter.matches(&names(
            [&request.route, &request.class, &request.model],
            &request.labels,
            counts,
        ))
    };
    let mut waiting = Vec::from_iter(all.iter().filter(matches));
    waiting.sort_by_key(|request| Reverse((request.is_hanging, request.wait_ms as u64)));
    waiting.truncate(MAX_WAITING);
    waiting
}

/// `recent` has the newest first.
pub fn ended<'a>(
    recent: &'a [RecentRequest],
    filter: &Filter,
    counts: &Counts,
) -> Vec<RequestRow<'a>> {
    let mut listed = Vec::from_iter(recent.iter().filter(|RecentRequest { record, .. }| {
        (filter.shows_other || record.operation.is_inference())
            && (filter.list != RequestList::Flagged || record.is_flagged())
            && filter.matches(&names(
                [&record.route, &record.class, &record.model],
                &record.labels,
                counts,
            ))
    }));
    match filter.list {
        RequestList::Latest => {}
        RequestList::Flagged => keep_latest_of_each_model(&mut listed),
        RequestList::Slowest => {
            listed.sort_by_key(|request| Reverse(request.record.wait_for_output()))
        }
    }
    listed.into_iter().take(MAX_ENDED).map(row).collect()
}

/// Models take turns for the places, so that one which fails all the time cannot fill them.
fn keep_latest_of_each_model(requests: &mut Vec<&RecentRequest>) {
    let mut counts = HashMap::<_, usize>::new();
    let mut ranked = Vec::from_iter(requests.iter().map(|&request| {
        let count = counts.entry((&request.record.route, &request.record.model)).or_default();
        *count += 1;
        (*count, request)
    }));
    ranked.sort_by_key(|(rank, _)| *rank);
    *requests = ranked.into_iter().take(MAX_ENDED).map(|(_, request)| request).collect();
    requests.sort_by_key(|request| Reverse(request.id));
}

fn row(RecentRequest { id, record }: &RecentRequest) -> RequestRow<'_> {
    RequestRow {
        id: *id,
        log: record,
        offsets: record.offsets,
        network_ms: record.network_time().map(as_millis),
        stalled: record.stalled,
        given_up: record.was_given_up(),
        advice: record.buffering_cause.map(BufferingCause::advice),
        arrivals: record
            .token_arrivals
            .slots()
            .map(|(at, count)| (at.as_millis(), count))
            .collect(),
    }
}
