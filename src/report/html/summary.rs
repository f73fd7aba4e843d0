//! The verdict, the terms that the report uses, and the findings that have no chart.

use maud::{Markup, html};

use super::{Isolated, incidents, section};
use crate::analysis::{Analysis, Group, Incident};
use crate::findings::{Finding, Topic, verdict};
use crate::report::Report;
use crate::text::{self, Tone};

/// With no SLO and no incident, the headline still warns if this share of the requests fared badly.
const NOTABLE_SHARE: f64 = 0.01;

const TERMS: [(&str, &str); 6] = [
    ("TTFT", "Time to first token: how long a user waits until the reply begins to appear."),
    (
        "TPOT",
        "Time per output token: how long each further token takes. A token is a short word or a part of one.",
    ),
    ("p50, p90, p99", "The times within which 50%, 90% and 99% of the requests stayed."),
    (
        "SLO",
        "A goal, such as a TTFT within 1 s for 99% of the requests. Its budget is the share that may miss.",
    ),
    (
        "Slow",
        "A request that missed an SLO or, where there is none, took far longer than its model usually does.",
    ),
    (
        "Concurrency",
        "How many requests were open at once. The capacity is the most that still meets the SLO.",
    ),
];

/// `shown` are the incidents that have numbers.
pub fn verdict(Report { analysis, findings, .. }: &Report, shown: &[&Incident]) -> Markup {
    let graded = analysis.options.grading.is_given() && analysis.requests > 0;
    let slo = graded.then(|| verdict::describe(analysis));
    let (tone, headline) = headline(analysis, slo.as_ref().map(|(tone, _)| *tone));
    html! {
        section.card.verdict data-tone=(text::name(tone)) {
            h2 { (headline) }
            @if analysis.requests > 0 { p { (outcomes(analysis)) } }
            (incidents::name_worst(shown))
            @match &slo {
                Some((_, sentences)) => @for sentence in sentences { p { (Isolated(sentence)) } },
                None => p.quiet { "No SLO was given. For a verdict on one, add " code { "--slo" } " or " code { "--config" } "." },
            }
            @for caveat in findings.iter().filter(|finding| finding.topic == Topic::Caveat) {
                p.warn { (Isolated(&caveat.text)) }
            }
        }
    }
}

/// `slo` is the tone of the verdict on the SLOs, if there is one.
fn headline(analysis: &Analysis, slo: Option<Tone>) -> (Tone, String) {
    let count = analysis.incidents.len() as u64;
    let incidents = match count {
        0 => "no incident was found".into(),
        1 => "there was 1 incident".into(),
        _ => format!("there were {} incidents", text::count(count)),
    };
    let harmed = total(analysis, Group::harmed) as f64 / analysis.requests as f64;
    let unanswered = total(analysis, |group| group.counts.failed() + group.counts.given_up) as f64
        / analysis.requests as f64;
    let (tone, headline) = match slo {
        _ if analysis.requests == 0 => (Tone::Warning, "there is no request to report on".into()),
        _ if unanswered > 0.5 => (
            Tone::Bad,
            format!("{} of the requests failed or were given up", text::percent(unanswered)),
        ),
        Some(Tone::Good) if count > 0 => {
            (Tone::Warning, format!("the SLO was met, but {incidents}"))
        }
        Some(Tone::Good) => (Tone::Good, format!("the SLO was met, and {incidents}")),
        Some(Tone::Bad) if count == 0 => {
            (Tone::Bad, "the SLO was missed, though not through any one incident".into())
        }
        Some(Tone::Bad) => (Tone::Bad, format!("the SLO was missed, and {incidents}")),
        Some(tone) => (tone, format!("the SLO cannot be fully judged, and {incidents}")),
        None if count > 0 => (Tone::Bad, incidents),
        None if harmed >= NOTABLE_SHARE => (
            Tone::Warning,
            format!(
                "{incidents}, but {} of the requests failed or were slow",
                text::percent(harmed)
            ),
        ),
        None => (Tone::Good, incidents),
    };
    (tone, text::capitalised(&headline))
}

fn total(analysis: &Analysis, count: fn(&Group) -> u64) -> u64 {
    analysis.groups.iter().map(count).sum()
}

fn outcomes(analysis: &Analysis) -> String {
    let counts = [
        (total(analysis, |group| group.counts.failed()), "failed", "failed"),
        (
            total(analysis, |group| group.counts.given_up),
            "was given up by its client",
            "were given up by their clients",
        ),
        (total(analysis, |group| group.slow), "was slow", "were slow"),
    ];
    let clauses =
        counts.into_iter().filter(|(count, ..)| *count > 0).map(|(count, one, several)| {
            let share = text::percent_of(count, analysis.requests);
            format!("{} ({share}) {}", text::count(count), if count == 1 { one } else { several })
        });
    let clauses = Some(text::list(clauses)).filter(|clauses| !clauses.is_empty());
    format!(
        "Of {}, {}.",
        text::counted(analysis.requests, "request"),
        clauses.as_deref().unwrap_or("none failed")
    )
}

pub fn terms() -> Markup {
    html! {
        dl.terms { @for (term, meaning) in TERMS { div { dt { (term) } " " dd { (meaning) } } } }
    }
}

pub fn findings(report: &Report) -> Markup {
    let findings =
        Vec::from_iter(report.findings.iter().filter(|finding| finding.topic == Topic::Other));
    let list = html! {
        ul.card.findings {
            @for Finding { tone, group, text, .. } in &findings {
                li data-tone=(text::name(*tone)) {
                    @if let Some(group) = group { b { (Isolated(group)) } " " }
                    (Isolated(text))
                }
            }
        }
    };
    html! { @if !findings.is_empty() { (section("Findings", "", list)) } }
}
