//! Words the cause of a change or an incident.

use crate::analysis::{Explanation, Measure, Number, Service, Workload, WorkloadChange};
use crate::text;

const ALIKE: &str = "At like concurrency and prompt length";

/// `is_worse` says whether the server's answers became slower.
pub fn describe(explanation: &Explanation, workload: &Workload, is_worse: bool) -> String {
    let describe = |measure: &Measure| describe_measure(*measure, &workload.0[measure]);
    let causes = text::list(explanation.measures.iter().map(describe));
    let speed = |number, factor: f64| {
        let what = if number == Number::Ttft { "the first token" } else { "each token" };
        let decimals = if factor < 1.5 { 2 } else { 1 };
        match is_worse {
            true => format!("{ALIKE}, {what} takes {factor:.decimals$} times as long."),
            false => format!("{ALIKE}, {what} comes {factor:.decimals$} times as fast."),
        }
    };
    match (causes.is_empty(), explanation.service) {
        (_, Service::Down) => "The cause is the server or the way to it, since it answered far fewer requests than usual.".into(),
        (true, Service::Slower(number, factor) | Service::SlightlySlower(number, factor)) => {
            format!("The cause is the server or the way to it. {}", speed(number, factor))
        }
        (true, _) if explanation.may_be_chance => {
            "The log does not show the cause. The workload is the same, and so is the server's speed at like concurrency. \
             Only the length of the queue differs, which can be chance on a server near its limit.".into()
        }
        (true, _) => describe_by_exclusion(workload),
        (false, Service::Slower(number, factor)) => {
            format!("The causes are {causes}, and the server itself. {}", speed(number, factor))
        }
        (false, Service::SlightlySlower(number, factor)) => {
            format!("The main cause is {causes}. {}", speed(number, factor))
        }
        (false, Service::Same) => format!("The cause is {causes}. {ALIKE}, the server's speed is the same."),
        (false, Service::Unknown) => format!(
            "The likely cause is {causes}. Too few requests are alike to tell whether the server changed too."
        ),
    }
}

fn describe_by_exclusion(workload: &Workload) -> String {
    let has = |measure| workload.0.contains_key(&measure);
    let caveat = match (has(Measure::Arrivals), has(Measure::InputTokens) || has(Measure::RequestBytes)) {
        (false, _) => return "There are too few requests to tell whether the workload or the server is the cause.".into(),
        (true, false) => " The log has too few prompt lengths to rule those out.",
        (true, true) => "",
    };
    format!(
        "No change in the workload explains it, so the likely cause is the server or the way to it.{caveat}"
    )
}

pub fn describe_measure(measure: Measure, change: &WorkloadChange) -> String {
    let (more, less, unit) = match measure {
        Measure::Arrivals => ("more requests", "fewer requests", "a second"),
        Measure::InputTokens => ("longer prompts", "shorter prompts", "tokens on average"),
        Measure::RequestBytes => ("longer prompts", "shorter prompts", "bytes on average"),
        Measure::CacheHits => ("more cache hits", "fewer cache hits", "of a prompt on average"),
        Measure::OutputTokens => ("longer outputs", "shorter outputs", "tokens on average"),
        Measure::Concurrency => {
            ("more concurrency", "less concurrency", "open requests on average")
        }
    };
    let WorkloadChange { difference, of_route, .. } = change;
    let (scale, unit) = match measure {
        Measure::Arrivals if difference.before.min(difference.after) < 1.0 => (60.0, "a minute"),
        _ => (1.0, unit),
    };
    let format = if measure == Measure::CacheHits { text::percent } else { text::amount };
    let [before, after] = [difference.before, difference.after].map(|value| format(scale * value));
    format!(
        "{}{} (from {before} to {after} {unit})",
        if difference.is_increase() { more } else { less },
        if *of_route { " on the route" } else { "" },
    )
}
