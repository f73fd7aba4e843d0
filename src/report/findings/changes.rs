//! Says what has changed at the split, by how much, and what explains it.

use crate::report::change::{Change, Comparison, Subject, Verdict};
use crate::report::group::Group;
use crate::report::periods::{Difference, MIN_SAMPLES};
use crate::report::row::{Number, OutcomeKind};
use crate::report::workload::{Explanation, Factor, Workload};
use crate::text;

/// Factors that explain this much of a change are said to explain it. The estimate is not exact
/// enough to call the rest a change of its own.
const FULL_SHARE: f64 = 0.85;
const MOST_SHARE: f64 = 0.65;

/// All of a group's changes that have this verdict.
pub fn describe(group: &Group, verdict: Verdict) -> Option<String> {
    let comparison = group.comparison.as_ref()?;
    let repeats = |subject: Subject| match subject {
        Subject::Number(Number::TimeToAnswer) => {
            group.numbers[&Number::TimeToAnswer] == group.numbers[&Number::Ttft]
        }
        Subject::Number(Number::TokensPerSecond) => {
            comparison.change[&Subject::Number(Number::Tpot)].verdict == verdict
        }
        _ => false,
    };
    let changes = comparison
        .change
        .iter()
        .filter(|(subject, change)| change.verdict == verdict && !repeats(**subject));
    let (mut sentences, mut previous_factors) = (Vec::new(), None);
    for (subject, Change { difference, explanation, .. }) in changes {
        sentences
            .extend(difference.map(|difference| describe_change(*subject, &difference, verdict)));
        if let (Subject::Number(number), Some(explanation)) = (subject, explanation) {
            // An explanation is not repeated for each number that shares it.
            if previous_factors.replace(&explanation.factors) != Some(&explanation.factors) {
                sentences.push(explain(*number, explanation, &comparison.workload));
            }
        }
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn describe_change(subject: Subject, difference: &Difference, verdict: Verdict) -> String {
    let [before, after] = [difference.before, difference.after].map(|value| subject.format(value));
    let moved = if difference.is_increase() { "rose" } else { "fell" };
    match subject {
        Subject::Share(kind) => {
            let which = match kind {
                OutcomeKind::Ok => "Successes",
                OutcomeKind::Failed => "Failures",
                OutcomeKind::GivenUp => "Requests whose client left before any output",
                OutcomeKind::Cancelled => "Requests whose client left during the response",
            };
            format!("{which} {moved} from {before} to {after}.")
        }
        Subject::Number(number) => format!(
            "{} got {}: {} {moved} from {before} to {after}{}.",
            text::capitalised(number.name()),
            if verdict == Verdict::Worse { "worse" } else { "better" },
            text::name(difference.statistic),
            text::relative_change(difference.before, difference.after)
                .map(|relative| format!(" ({relative})"))
                .unwrap_or_default(),
        ),
    }
}

fn explain(number: Number, explanation: &Explanation, workload: &Workload) -> String {
    if explanation.factors.is_empty() {
        let checked = workload.0.keys().filter(|factor| factor.can_affect(number));
        return match Vec::from_iter(checked.map(|factor| neutral_name(*factor))).split_last() {
            None => "The log has no token counts or concurrency that could explain it.".into(),
            Some((only, [])) => format!("It is not explained by {only}."),
            Some((last, others)) => {
                format!("It is not explained by {} or {last}.", others.join(", "))
            }
        };
    }
    let causes = text::list(
        explanation.factors.iter().map(|factor| describe_factor(*factor, &workload.0[factor])),
    );
    match explanation.share {
        Some(FULL_SHARE..) => format!("It is explained by {causes}."),
        Some(MOST_SHARE..) => format!("Most of it is explained by {causes}."),
        Some(share) => {
            format!("About {:.0}% of it is explained by {causes}.", (share * 10.0).round() * 10.0)
        }
        // Slower responses stay open for longer, which raises the concurrency.
        None if explanation.factors == [Factor::Concurrency] => {
            format!("It came with {causes}, which may be its cause or its effect.")
        }
        None => format!(
            "It is probably explained by {causes}, but the periods have too few requests alike to confirm that."
        ),
    }
}

fn neutral_name(factor: Factor) -> &'static str {
    match factor {
        Factor::InputTokens => "prompt length",
        Factor::CacheHits => "cache hits",
        Factor::OutputTokens => "output length",
        Factor::Concurrency => "concurrency",
    }
}

fn describe_factor(factor: Factor, difference: &Difference) -> String {
    let (more, less, unit) = match factor {
        Factor::InputTokens => ("longer prompts", "shorter prompts", " tokens on average"),
        Factor::CacheHits => ("more cache hits", "fewer cache hits", " of a prompt on average"),
        Factor::OutputTokens => ("longer outputs", "shorter outputs", " tokens on average"),
        Factor::Concurrency => {
            ("more concurrency", "less concurrency", " open requests on average")
        }
    };
    let format = if factor == Factor::CacheHits { text::percent } else { text::amount };
    let [before, after] = [difference.before, difference.after].map(format);
    format!(
        "{} (from {before} to {after}{unit})",
        if difference.is_increase() { more } else { less }
    )
}

/// Accounts for the groups that have no change to describe.
pub fn describe_unchanged(groups: &[Group]) -> Option<String> {
    let count = |holds: fn(&Comparison) -> bool| {
        groups
            .iter()
            .filter_map(|group| group.comparison.as_ref())
            .filter(|comparison| holds(comparison))
            .count() as u64
    };
    let unchanged = count(|comparison| {
        comparison.has(Verdict::NoChange)
            && !comparison.has(Verdict::Worse)
            && !comparison.has(Verdict::Better)
    });
    let too_few = count(|comparison| {
        comparison.change.values().all(|change| change.verdict == Verdict::TooFew)
    });
    if count(|comparison| comparison.requests_before == 0) == groups.len() as u64 {
        return Some(
            "The split is before the first request, so there is nothing to compare.".into(),
        );
    } else if count(|comparison| comparison.requests_after == 0) == groups.len() as u64 {
        return Some("The split is after the last request, so there is nothing to compare.".into());
    }
    let which = |count| match count {
        _ if count == groups.len() as u64 => "any group".to_owned(),
        _ => format!("{} of {}", text::count(count), text::counted(groups.len() as u64, "group")),
    };
    let sentences = [
        (unchanged > 0).then(|| format!("No change was found in {}.", which(unchanged))),
        (too_few > 0).then(|| {
            format!("There are too few requests to compare in {}: each side of the split needs {MIN_SAMPLES}.", which(too_few))
        }),
    ];
    sentences.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
}
