//! Finds the cause of an incident, by comparing its first requests with earlier ones.

use std::collections::BTreeSet;
use std::ops::Range;

use super::chance::{baseline, span};
use crate::analysis::blocks::MIN_SAMPLES;
use crate::analysis::cause::Explanation;
use crate::analysis::row::{OutcomeKind, Row, during};
use crate::analysis::service::Service;
use crate::analysis::workload::Workload;

/// Traffic drifts through the day. A change by less than this factor is no cause beside a fault.
const MAX_DRIFT: f64 = 1.3;
/// The workload is measured over at most this long on each side, so that little drift is in it.
const MAX_PERIOD_MILLIS: u64 = 20 * 60_000;
/// It is measured over at least this many requests, however long they took.
const MIN_PERIOD_REQUESTS: usize = 5 * MIN_SAMPLES;
/// Each further baseline lies this many times as far before the incident.
const BASELINE_STEP: usize = 4;

/// What the affected requests of an incident had, for the most part.
#[derive(Clone, Copy, PartialEq)]
pub enum Symptom {
    Slow,
    Throttled,
    Failed,
}

pub struct Diagnosis<'a> {
    /// The route's requests that were compared: the usual ones, and the first of the incident.
    pub compared: [&'a [&'a Row]; 2],
    pub workload: Workload,
    pub explanation: Explanation,
}

impl<'a> Diagnosis<'a> {
    /// `route` has all requests of a route, and `hit` has the groups that were affected.
    pub fn of(
        route: &'a [&'a Row],
        incident: Range<usize>,
        hit: &BTreeSet<u16>,
        symptom: Symptom,
    ) -> Self {
        let (rows, usual) = (&route[incident.clone()], baseline(route, incident.clone()));
        let nearest = Self::against(usual, rows, hit, symptom, false);
        if symptom == Symptom::Failed
            || !nearest.is_as_fast()
            || !nearest.explanation.measures.is_empty()
        {
            return nearest;
        }
        // Load may have risen for a long time before the server fell behind.
        let distances = std::iter::successors(Some(usual.len()), |distance| {
            (*distance < incident.start).then_some(distance * BASELINE_STEP)
        });
        let earlier = distances.skip(1).map(|distance| {
            let start = incident.start.saturating_sub(distance);
            Self::against(&route[start..start + usual.len()], rows, hit, symptom, true)
        });
        let mut explained = earlier.filter(|earlier| !earlier.explanation.measures.is_empty());
        explained.find(Self::is_as_fast).unwrap_or(nearest)
    }

    fn against(
        usual: &'a [&'a Row],
        rows: &'a [&'a Row],
        hit: &BTreeSet<u16>,
        symptom: Symptom,
        is_distant: bool,
    ) -> Self {
        let (own_usual, own) = (of_groups(usual, hit), of_groups(rows, hit));
        let usual = latest_period(usual);
        let own_latest = of_groups(usual, hit);
        let workload_of = |onset| {
            let of_route = Workload::of_route([usual, onset]);
            (onset, Workload::of_group([&own_latest, &of_groups(onset, hit)], &of_route))
        };
        let clearest =
            onsets(rows).map(workload_of).max_by(|a, b| a.1.evidence().total_cmp(&b.1.evidence()));
        let (onset, mut workload) = clearest.unwrap_or((rows, Workload::default()));
        let mut explanation = Explanation::of([&own_usual, &own], &workload, true);
        if symptom != Symptom::Slow && has_stopped_serving(&own_usual, &own) {
            explanation = Explanation::of_outage();
        } else if is_distant
            || symptom == Symptom::Failed
            || matches!(explanation.service, Service::Slower(..))
        {
            workload.disregard_changes_under(MAX_DRIFT);
            explanation = Explanation::of([&own_usual, &own], &workload, true);
        }
        Self { compared: [usual, onset], workload, explanation }
    }

    fn is_as_fast(&self) -> bool {
        self.explanation.service.is_about_the_same()
    }
}

pub fn of_groups<'a>(rows: &[&'a Row], groups: &BTreeSet<u16>) -> Vec<&'a Row> {
    rows.iter().copied().filter(|row| groups.contains(&row.group)).collect()
}

/// An overloaded server still answers as many requests as usual. One that does not has a fault, and any
/// extra arrivals are its callers trying again.
fn has_stopped_serving(usual: &[&Row], rows: &[&Row]) -> bool {
    let [usual, now] = [usual, rows].map(|rows| {
        let answered = rows.iter().filter(|row| row.outcome_kind == OutcomeKind::Ok).count();
        answered as f64 / (span(rows).end - span(rows).start) as f64
    });
    now < usual / 2.0
}

/// The first parts of an incident that may hold its cause. A queue can grow after its cause has ended,
/// and take far longer to drain than that lasted.
fn onsets<'a>(rows: &'a [&'a Row]) -> impl Iterator<Item = &'a [&'a Row]> {
    let first = during(rows, 0..span(rows).start + MAX_PERIOD_MILLIS).len();
    let mut lengths = Vec::from(
        [1, 3, 9, 27].map(|parts| (first / parts).max(MIN_PERIOD_REQUESTS).min(rows.len())),
    );
    lengths.dedup();
    lengths.into_iter().map(|length| &rows[..length])
}

fn latest_period<'a>(rows: &'a [&'a Row]) -> &'a [&'a Row] {
    let latest = during(rows, span(rows).end.saturating_sub(MAX_PERIOD_MILLIS)..u64::MAX).len();
    &rows[rows.len().saturating_sub(latest.max(MIN_PERIOD_REQUESTS))..]
}
