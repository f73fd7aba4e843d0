//! Says in plain sentences which hop buffers, which adds delay, and whether the probe passes.

use std::collections::HashMap;

use super::attempt::Attempt;
use super::config::ProbeConfig;
use super::hop::HopReport;
use crate::measure::{BufferingCause, Delivery};
use crate::record::{Distribution, as_millis};

/// A hop is blamed if this share of its judged streams or more are buffered or bursty. It is low,
/// so that one bad backend among several shows.
const MIN_BUFFERING_SHARE: f64 = 0.1;
/// With fewer rounds, no difference in delay can be told from chance.
const MIN_ROUNDS: usize = 4;
/// Less added delay than this is not worth a sentence.
const MIN_DELAY_MS: f64 = 2.0;

/// How badly a hop buffers, from best to worst.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Severity {
    None,
    Bursty,
    Buffered,
}

/// Returns the findings, faults first, and whether there was no fault.
pub fn diagnose(
    config: &ProbeConfig,
    hops: &[HopReport],
    attempts: &[Vec<Attempt>],
) -> (Vec<String>, bool) {
    let (mut faults, mut remarks) = (Vec::new(), Vec::new());
    let mut worst_so_far = Severity::None;
    for (index, hop) in hops.iter().enumerate() {
        let name = if hops.len() == 1 {
            hop.url.clone()
        } else {
            format!("Hop {} ({})", index + 1, hop.url)
        };
        let severity = severity(hop);
        if severity > worst_so_far {
            let is_previous_hop_judged = index > 0 && judged(&hops[index - 1]) > 0;
            faults.push(describe_buffering(&name, hop, severity, is_previous_hop_judged));
            worst_so_far = severity;
        } else if severity > Severity::None {
            remarks.push(format!(
                "{name} gets its tokens already held back, so its own part cannot be seen."
            ));
        } else if judged(hop) == 0 && hop.ttft_ms.samples > 0 {
            remarks.push(format!(
                "{name} gave too few token events to judge their delivery: raise --max-tokens."
            ));
        } else if index > 0
            && let Some(delay) = added_delay(&attempts[index - 1], &attempts[index])
        {
            remarks.push(format!("{name} adds {delay:.0} ms before the first token: look at its distance, its load and any check that it runs on a request."));
        }
        if severity == Severity::None && buffered_or_bursty(hop) > 0 {
            remarks.push(format!(
                "{name} had {} of {} streams held back, which is too few to blame it.",
                buffered_or_bursty(hop),
                judged(hop)
            ));
        }
        for (reason, count) in &hop.failures {
            faults.push(format!("{name} failed {count} of {} requests: {reason}", hop.requests));
        }
        if let Some((p99, limit)) =
            hop.ttft_ms.p99.zip(config.slo_ttft.map(as_millis)).filter(|(p99, limit)| p99 > limit)
        {
            faults.push(format!(
                "{name} misses --slo-ttft: its p99 TTFT is {p99:.0} ms, over {limit} ms."
            ));
        }
    }
    if hops.iter().any(|hop| hop.requests < config.requests) {
        faults.push("The probe was stopped before it had sent all of its requests.".into());
    }
    let passed = faults.is_empty();
    if hops.len() > 1 && config.requests < MIN_ROUNDS {
        remarks.push(format!("It takes {MIN_ROUNDS} requests or more to compare the hops' delay."));
    }
    if passed && hops.iter().all(|hop| judged(hop) > 0 && buffered_or_bursty(hop) == 0) {
        let delay = if hops.len() > 1 && remarks.is_empty() {
            ", and no hop adds a delay that shows"
        } else {
            ""
        };
        remarks.push(format!("Nothing buffers, no request failed{delay}."));
    }
    ([faults, remarks].concat(), passed)
}

fn judged(hop: &HopReport) -> u64 {
    hop.statistics.judged_streams()
}

fn buffered_or_bursty(hop: &HopReport) -> u64 {
    hop.statistics.buffered_or_bursty_streams()
}

fn severity(hop: &HopReport) -> Severity {
    let verdicts = hop.statistics.verdicts;
    // One stream among several may have met a lost packet.
    let enough = (MIN_BUFFERING_SHARE * judged(hop) as f64).max(judged(hop).clamp(1, 2) as f64);
    if (buffered_or_bursty(hop) as f64) < enough {
        Severity::None
    } else if verdicts[Delivery::Buffered] >= verdicts[Delivery::Bursty] {
        Severity::Buffered
    } else {
        Severity::Bursty
    }
}

fn describe_buffering(
    name: &str,
    hop: &HopReport,
    severity: Severity,
    is_previous_hop_judged: bool,
) -> String {
    let who = if is_previous_hop_judged { " is the one that" } else { ", or something behind it," };
    let (delivery, how) = match severity {
        Severity::Buffered => (Delivery::Buffered, "all at once"),
        _ => (Delivery::Bursty, "in bursts"),
    };
    let advice = hop.buffering_cause.unwrap_or(BufferingCause::Unknown).advice();
    format!(
        "{name}{who} buffers: {} of {} streams came {how}. {advice}",
        hop.statistics.verdicts[delivery],
        judged(hop)
    )
}

/// The median of what the current hop added to the previous one's TTFT, round by round, if a sign
/// test confirms it.
fn added_delay(previous: &[Attempt], current: &[Attempt]) -> Option<f64> {
    let ttft = |attempt: &Attempt| Some((attempt.round, as_millis(attempt.record.ttft?)));
    let before: HashMap<_, _> = previous.iter().filter_map(ttft).collect();
    let added = current
        .iter()
        .filter_map(ttft)
        .filter_map(|(round, ttft)| Some(ttft - before.get(&round)?));
    let added: Vec<f64> = added.collect();
    let (pairs, slower) = (added.len() as f64, added.iter().filter(|delay| **delay > 0.0).count());
    // Two standard deviations above what chance would give.
    let is_consistent = slower as f64 >= pairs / 2.0 + pairs.sqrt();
    Distribution::from_iter(added).median().filter(|delay| is_consistent && *delay >= MIN_DELAY_MS)
}
