//! Words the cause of a change or an incident.

use crate::analysis::{
    Analysis, Explanation, Factor, Load, Measure, Number, Service, Workload, WorkloadChange,
};
use crate::text;

const ALIKE: &str = "At like concurrency and prompt length";
const QUEUE_BY_CHANCE: &str = "The records do not show the cause. The workload is the same, and so is the server's speed \
    at like concurrency. Only the length of the queue differs, which can be chance on a server near its limit.";
const LIMIT_AT_USUAL_TRAFFIC: &str = "More traffic does not explain it, so look for a lower limit, a spent quota, or others who share the limit.";

/// `is_worse` says whether the server's answers became slower.
pub fn describe(explanation: &Explanation, workload: &Workload, is_worse: bool) -> String {
    let describe = |measure: &Measure| describe_measure(*measure, &workload.0[measure]);
    let causes = text::list(explanation.measures.iter().map(describe));
    let evidence = describe_service(explanation.service, is_worse);
    let text = match (causes.is_empty(), explanation.service) {
        (true, Service::Throttling) => format!("{evidence} {LIMIT_AT_USUAL_TRAFFIC}"),
        (true, _) if explanation.load == Load::QueueByChance => QUEUE_BY_CHANCE.into(),
        (true, Service::Same | Service::Unknown) => describe_by_exclusion(workload),
        (true, _) => format!("The cause is the server or the way to it. {evidence}"),
        (false, Service::Throttling) => format!("{evidence} The cause is {causes}."),
        (false, Service::SlightlySlower(..)) => format!("The main cause is {causes}. {evidence}"),
        (false, Service::Same) => format!("The cause is {causes}. {evidence}"),
        (false, Service::Unknown) => format!("The likely cause is {causes}. {evidence}"),
        (false, _) => format!("The causes are {causes}, and the server itself. {evidence}"),
    };
    let arrivals = workload.0.get(&Measure::Arrivals).filter(|arrivals| arrivals.changed);
    match arrivals.is_some_and(|arrivals| arrivals.difference.is_increase() == is_worse) {
        true if explanation.load == Load::RuledOut => {
            text + " The traffic changed too, but in these records no time rises with concurrency."
        }
        _ => text,
    }
}

fn describe_service(service: Service, is_worse: bool) -> String {
    match service {
        Service::Slower(number, factor) | Service::SlightlySlower(number, factor) => {
            let what = match number {
                Number::Ttft => "the first token",
                Number::Tpot => "each token",
                Number::MaxGap => "a stream's longest gap",
                _ => "a response",
            };
            let decimals = if factor < 1.5 { 2 } else { 1 };
            match is_worse {
                true => format!("{ALIKE}, {what} takes {factor:.decimals$} times as long."),
                false => format!("{ALIKE}, {what} took {factor:.decimals$} times as long before."),
            }
        }
        Service::Erratic(number, share) => format!(
            "{ALIKE}, at least {} of the requests {} a far longer {} than the rest.",
            text::percent(share),
            if is_worse { "now have" } else { "used to have" },
            number.name(),
        ),
        Service::Down => "Far fewer requests than usual succeeded.".into(),
        Service::Failing => {
            "It had no more open requests than usual, so it was not overloaded.".into()
        }
        Service::Throttling => "A rate limit or a quota refused them.".into(),
        Service::Same => format!("{ALIKE}, the server's speed is the same."),
        Service::Unknown => {
            "Too few requests are alike to tell whether the server changed too.".into()
        }
    }
}

fn describe_by_exclusion(workload: &Workload) -> String {
    let has = |measure| workload.0.contains_key(&measure);
    let caveat = match (has(Measure::Arrivals), has(Measure::InputTokens) || has(Measure::RequestBytes)) {
        (false, _) => return "There are too few requests to tell whether the workload or the server is the cause.".into(),
        (true, false) => " The records have too few prompt lengths to rule those out.",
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

/// Load is counted by route, so a server that is blamed for being slow may only be busy with another route.
pub fn describe_shared_backends(analysis: &Analysis) -> Option<String> {
    let comparisons = analysis.groups.iter().filter_map(|group| group.comparison.as_ref());
    let of_changes = comparisons
        .flat_map(|comparison| comparison.change.values().flat_map(|change| &change.explanation));
    let mut explanations =
        of_changes.chain(analysis.incidents.iter().map(|incident| &incident.explanation));
    explanations.find(|explanation| {
        explanation.factors.contains(&Factor::Service) && explanation.service != Service::Down
    })?;
    let backends = analysis.shared_backends.iter().take(3);
    let backends = Vec::from_iter(backends.map(|(address, routes)| {
        format!("{} lead to {address}", text::list(routes.iter().take(5).cloned()))
    }));
    (!backends.is_empty()).then(|| format!(
        "The routes {}. More traffic on one of them looks like a slower server on another, so check each of them before you blame the server.",
        backends.join("; "),
    ))
}
