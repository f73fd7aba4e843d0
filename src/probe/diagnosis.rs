//! Says in plain sentences which hop buffers, which adds delay, and whether the probe passes.

use std::collections::HashMap;

use super::Plan;
use super::call::Call;
use super::report::{Hop, ms};
use crate::measure::{Cause, Delivery, Samples};

/// A hop is blamed from this share of its streams, so that one bad backend among several shows.
const FLAGGED_SHARE: f64 = 0.1;
/// With fewer rounds, no difference in delay can be told from chance.
const MIN_ROUNDS: usize = 4;
/// Less added delay than this is not worth a sentence.
const MIN_DELAY_MS: f64 = 2.0;

/// From best to worst.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Holding {
    Nothing,
    Bursts,
    Everything,
}

pub fn diagnose(plan: &Plan, hops: &[Hop], calls: &[Vec<Call>]) -> (Vec<String>, bool) {
    let (mut faults, mut remarks) = (Vec::new(), Vec::new());
    let mut held_within = Holding::Nothing;
    for (index, hop) in hops.iter().enumerate() {
        let name = if hops.len() == 1 {
            hop.url.clone()
        } else {
            format!("Hop {} ({})", index + 1, hop.url)
        };
        let holding = holding(hop);
        if holding > held_within {
            let is_cleared_within = index > 0 && judged(&hops[index - 1]) > 0;
            faults.push(blame(&name, hop, holding, is_cleared_within));
            held_within = holding;
        } else if holding > Holding::Nothing {
            remarks.push(format!(
                "{name} gets its tokens already held back, so its own part cannot be seen."
            ));
        } else if judged(hop) == 0 && hop.ttft_ms.samples > 0 {
            remarks.push(format!(
                "{name} gave too few token events to judge their delivery: raise --max-tokens."
            ));
        } else if index > 0
            && let Some(delay) = added_delay(&calls[index - 1], &calls[index])
        {
            remarks.push(format!("{name} adds {delay:.0} ms before the first token: look at its distance, its load and any check that it runs on a request."));
        }
        if holding == Holding::Nothing && flagged(hop) > 0 {
            remarks.push(format!(
                "{name} had {} of {} streams held back, which is too few to blame it.",
                flagged(hop),
                judged(hop)
            ));
        }
        for (reason, count) in &hop.failures {
            faults.push(format!("{name} failed {count} of {} requests: {reason}", hop.requests));
        }
        if let Some((p99, limit)) =
            hop.ttft_ms.p99.zip(plan.slo_ttft.map(ms)).filter(|(p99, limit)| p99 > limit)
        {
            faults.push(format!(
                "{name} misses --slo-ttft: its p99 TTFT is {p99:.0} ms, over {limit} ms."
            ));
        }
    }
    if hops.iter().any(|hop| hop.requests < plan.requests) {
        faults.push("The probe was stopped before it had sent all of its requests.".into());
    }
    let passed = faults.is_empty();
    if hops.len() > 1 && plan.requests < MIN_ROUNDS {
        remarks.push(format!("It takes {MIN_ROUNDS} requests or more to compare the hops' delay."));
    }
    if passed && hops.iter().all(|hop| judged(hop) > 0 && flagged(hop) == 0) {
        let delay = if hops.len() > 1 && remarks.is_empty() {
            ", and no hop adds a delay that shows"
        } else {
            ""
        };
        remarks.push(format!("Nothing buffers, no request failed{delay}."));
    }
    ([faults, remarks].concat(), passed)
}

fn judged(hop: &Hop) -> usize {
    [Delivery::Smooth, Delivery::Bursty, Delivery::Buffered]
        .map(|delivery| hop.streams(delivery))
        .iter()
        .sum()
}

fn flagged(hop: &Hop) -> usize {
    hop.streams(Delivery::Buffered) + hop.streams(Delivery::Bursty)
}

fn holding(hop: &Hop) -> Holding {
    let (buffered, bursty) = (hop.streams(Delivery::Buffered), hop.streams(Delivery::Bursty));
    // One stream among several may be a hiccup.
    let enough = (FLAGGED_SHARE * judged(hop) as f64).max(judged(hop).clamp(1, 2) as f64);
    if (flagged(hop) as f64) < enough {
        Holding::Nothing
    } else if buffered >= bursty {
        Holding::Everything
    } else {
        Holding::Bursts
    }
}

fn blame(name: &str, hop: &Hop, holding: Holding, is_cleared_within: bool) -> String {
    let who = if is_cleared_within { " is the one that" } else { ", or something behind it," };
    let (delivery, how) = match holding {
        Holding::Everything => (Delivery::Buffered, "all at once"),
        _ => (Delivery::Bursty, "in bursts"),
    };
    let cure = hop.buffering_cause.unwrap_or(Cause::Unknown).cure();
    format!(
        "{name}{who} buffers: {} of {} streams came {how}. {cure}",
        hop.streams(delivery),
        judged(hop)
    )
}

/// The median of what the outer hop added to TTFT, round by round, if a sign test bears it out.
fn added_delay(inner: &[Call], outer: &[Call]) -> Option<f64> {
    let ttft = |call: &Call| Some((call.round, ms(call.summary.ttft?)));
    let before: HashMap<_, _> = inner.iter().filter_map(ttft).collect();
    let added =
        outer.iter().filter_map(ttft).filter_map(|(round, ttft)| Some(ttft - before.get(&round)?));
    let added: Vec<f64> = added.collect();
    let (pairs, slower) = (added.len() as f64, added.iter().filter(|delay| **delay > 0.0).count());
    // Two standard deviations above what chance would give.
    let is_consistent = slower as f64 >= pairs / 2.0 + pairs.sqrt();
    Samples::from_iter(added).quantile(0.5).filter(|delay| is_consistent && *delay >= MIN_DELAY_MS)
}
