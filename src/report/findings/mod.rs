//! What a report has found, in plain sentences, with the most urgent first.

mod changes;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::change::Verdict;
use super::group::Group;
use super::options::Options;
use super::row::{Number, sorted};
use crate::config::Slo;
use crate::measure::Delivery;
use crate::record::{as_millis, nearest_rank};
use crate::text::{self, Tone};

/// The groups that get a finding of each kind. The tables have the others.
const MAX_GROUPS_PER_KIND: usize = 8;
/// A rarer fault is left to the tables. It is the budget of the default objective.
const NOTABLE_SHARE: f64 = 0.01;
/// Fewer requests cannot show what 99% of them meet.
const MIN_REQUESTS_FOR_THRESHOLDS: u64 = 100;
/// A group carries the tail if its share of that exceeds its share of the requests by this much.
const MIN_TAIL_EXCESS: f64 = 0.12;

/// In JSON, it is one string.
pub struct Finding {
    pub tone: Tone,
    /// The group that it is about, if it is about one.
    pub group: Option<String>,
    pub text: String,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.group {
            Some(group) => write!(f, "{group}: {}", self.text),
            None => f.write_str(&self.text),
        }
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub fn find(groups: &[Group], options: &Options) -> Vec<Finding> {
    let general = |tone, text| Finding { tone, group: None, text };
    if groups.is_empty() {
        return vec![general(
            Tone::Plain,
            "The logs have no inference request in this period.".into(),
        )];
    }
    let mut findings = Vec::new();
    let for_groups = |tone, find: &dyn Fn(&Group) -> Option<String>| {
        let found = groups.iter().filter_map(|group| Some((group.key.title(), find(group)?)));
        let mut found =
            Vec::from_iter(found.map(|(group, text)| Finding { tone, group: Some(group), text }));
        if found.len() > MAX_GROUPS_PER_KIND + 1 {
            let more = text::count(found.drain(MAX_GROUPS_PER_KIND..).len() as u64);
            found.push(general(
                tone,
                format!("{more} smaller groups have a finding of this kind too."),
            ));
        }
        found
    };
    findings.extend(for_groups(Tone::Bad, &|group| changes::describe(group, Verdict::Worse)));
    findings.extend(for_groups(Tone::Good, &|group| changes::describe(group, Verdict::Better)));
    findings.extend(for_groups(Tone::Bad, &failures));
    findings.extend(for_groups(Tone::Bad, &given_up));
    findings.extend(for_groups(Tone::Bad, &|group| missed_slos(group, options)));
    findings.extend(for_groups(Tone::Warning, &buffering));
    findings.extend(changes::describe_unchanged(groups).map(|text| general(Tone::Plain, text)));
    findings.extend(tail(groups));
    findings.extend(for_groups(Tone::Plain, &thresholds));
    findings
}

/// `None` if the part is too small to mention.
fn notable_part(part: u64, whole: u64, noun: &str) -> Option<String> {
    let is_notable = part > 0 && part as f64 >= NOTABLE_SHARE * whole as f64;
    is_notable.then(|| text::part_of(part, whole, noun))
}

fn most_common_first<K>(counts: &BTreeMap<K, u64>) -> Vec<(&K, u64)> {
    let mut counts = Vec::from_iter(counts.iter().map(|(key, count)| (key, *count)));
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

fn failures(Group { counts, .. }: &Group) -> Option<String> {
    let part = notable_part(counts.failed(), counts.requests, "request")?;
    let kinds = match &most_common_first(&counts.failures)[..] {
        [(only, _)] => format!(" with {only}"),
        kinds => {
            let describe =
                |(kind, count): &(&String, u64)| format!("{} with {kind}", text::count(*count));
            format!(": {}", text::list(kinds.iter().take(3).map(describe)))
        }
    };
    Some(format!("{part} failed{kinds}."))
}

fn given_up(group: &Group) -> Option<String> {
    let part = notable_part(group.counts.given_up, group.counts.requests, "request")?;
    let wait = text::millis(group.numbers[&Number::AbandonedWait].p50?);
    Some(format!(
        "{part} got no output before the client left, after a median wait of {wait}. \
         They are in no percentile, and miss only a threshold that is shorter than their wait."
    ))
}

/// Against the thresholds that were given, or else those that the proxy had.
fn missed_slos(Group { counts, .. }: &Group, options: &Options) -> Option<String> {
    let describe = |(slo, threshold): (Slo, &Option<_>)| {
        let name = text::name(slo);
        let Some(threshold) = threshold else {
            let (missed, gradable) = counts.logged_misses(slo)?;
            let part = notable_part(missed, gradable, "request")?;
            return Some(format!("{part} missed the {name} SLO that the proxy had"));
        };
        let (met, graded) = counts.attainment(slo)?;
        let part = notable_part(graded - met, graded, "request")?;
        Some(format!("{part} missed a {name} SLO of {}", text::threshold(as_millis(*threshold))))
    };
    let misses = text::list(options.slos.iter().filter_map(describe));
    (!misses.is_empty()).then(|| format!("{misses}."))
}

fn buffering(Group { counts, .. }: &Group) -> Option<String> {
    let flagged = counts.streams(&[Delivery::Buffered, Delivery::Bursty]);
    let part = notable_part(flagged, flagged + counts.streams(&[Delivery::Smooth]), "stream")?;
    let cause =
        most_common_first(&counts.buffering_causes).first().map(|(cause, _)| cause.advice());
    Some(
        format!("{part} arrived buffered or in bursts. {}", cause.unwrap_or_default())
            .trim_end()
            .to_owned(),
    )
}

/// Which group has the longest waits for a first token, out of proportion to its size.
fn tail(groups: &[Group]) -> Option<Finding> {
    fn waits(group: &Group) -> impl Iterator<Item = f64> {
        group
            .periods
            .rows()
            .filter_map(|row| row.get(Number::Ttft).or(row.get(Number::AbandonedWait)))
    }
    let all = sorted(groups.iter().flat_map(waits));
    let (name, share) = match all.len() {
        _ if groups.len() < 2 => return None,
        ..100 => return None,
        100..1000 => ("10%", 0.9),
        1000.. => ("1%", 0.99),
    };
    let start = nearest_rank(&all, share)?;
    let tail_length = all.len() - all.partition_point(|wait| *wait < start);
    let shares = groups.iter().map(|group| {
        let in_tail = waits(group).filter(|wait| *wait >= start).count();
        (group, in_tail as f64 / tail_length as f64, waits(group).count() as f64 / all.len() as f64)
    });
    let (group, of_tail, of_all) = shares.max_by(|a, b| (a.1 - a.2).total_cmp(&(b.1 - b.2)))?;
    let tail =
        format!("the longest {name} of waits for a first token ({} and up)", text::millis(start));
    let (group, text) = if of_tail - of_all >= MIN_TAIL_EXCESS {
        let [of_tail, of_all] = [of_tail, of_all].map(text::percent);
        (
            Some(group.key.title()),
            format!("It carries the tail, with {of_all} of the streams and {of_tail} of {tail}."),
        )
    } else {
        (None, format!("No one group carries the tail, which is {tail}."))
    };
    Some(Finding { tone: Tone::Plain, group, text })
}

/// For TTFT, or for the duration if the group has no streams.
fn thresholds(group: &Group) -> Option<String> {
    let (slo, thresholds) =
        [Slo::Ttft, Slo::Duration].iter().find_map(|slo| group.thresholds.get_key_value(slo))?;
    if group.counts.gradable(*slo) < MIN_REQUESTS_FOR_THRESHOLDS {
        return None;
    }
    let (name, time) = (text::name(*slo), |millis: u64| text::threshold(millis as f64));
    let sentence = match (thresholds.met_99_ms, thresholds.met_95_ms) {
        (Some(at_99), Some(at_95)) => format!(
            "99% would meet a {name} SLO of {}, and 95% one of {}.",
            time(at_99),
            time(at_95)
        ),
        (_, Some(at_95)) => format!(
            "95% would meet a {name} SLO of {}. Too many failed for 99% to meet any.",
            time(at_95)
        ),
        _ => {
            return Some(format!(
                "Too many requests failed for 99%, or even 95%, to meet any {name} SLO."
            ));
        }
    };
    let left_out = notable_part(group.counts.given_up, group.counts.requests, "request");
    Some(match left_out {
        Some(part) => {
            format!("{sentence} That counts on hangs being over by then: {part} were given up.")
        }
        None => sentence,
    })
}
