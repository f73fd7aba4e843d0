//! Gives each of a group's numbers a verdict on how it has changed at the split.
//!
//! A group gets 19 tests, and chance alone must pass one in under 1% of groups. TTFT matters
//! most, so it has 0.65% of that, and the other tests share the rest. Once any test has shown that
//! the group has changed, each number's median is tested as TTFT's is.

use std::collections::BTreeMap;

use serde::Serialize;

use super::periods::{Difference, MIN_SAMPLES, Periods, SIGNIFICANT};
use super::row::{Number, OutcomeKind};
use super::workload::{Explanation, Workload};
use crate::text;

/// Chance reaches this z-score 0.015% of the time.
const HIGHLY_SIGNIFICANT: f64 = 3.8;

/// A tail that has changed by this much more than the median is the figure to give.
const TAIL_PRECEDENCE: f64 = 2.0;

const FAULTS: [OutcomeKind; 3] =
    [OutcomeKind::Failed, OutcomeKind::GivenUp, OutcomeKind::Cancelled];
const SPEEDS: [Number; 6] = [
    Number::Ttft,
    Number::TimeToAnswer,
    Number::MaxGap,
    Number::Tpot,
    Number::TokensPerSecond,
    Number::Duration,
];

/// What is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Subject {
    /// The share of requests with this kind of outcome.
    Share(OutcomeKind),
    Number(Number),
}

impl Subject {
    pub fn format(self, value: f64) -> String {
        match self {
            Self::Share(_) => text::percent(value),
            Self::Number(number) => number.format(value),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Worse,
    Better,
    NoChange,
    TooFew,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub verdict: Verdict,
    /// The figure that decided the verdict. `None` if there are too few requests.
    #[serde(flatten)]
    pub difference: Option<Difference>,
    /// For a speed that is worse or better.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub requests_before: u64,
    pub requests_after: u64,
    pub change: BTreeMap<Subject, Change>,
    pub workload: Workload,
}

impl Comparison {
    pub fn of(periods: &Periods) -> Self {
        let subjects = FAULTS.map(Subject::Share).into_iter().chain(SPEEDS.map(Subject::Number));
        let tests = Vec::from_iter(subjects.map(|subject| Tests::run(subject, periods)));
        let has_changed = tests.iter().any(|tests| tests.verdict(false).0.is_change());
        let workload = Workload::of(periods);
        let change = tests.iter().map(|tests| {
            let (verdict, difference) = tests.verdict(has_changed);
            let explanation = match (tests.subject, &difference) {
                (Subject::Number(number), Some(difference)) if verdict.is_change() => {
                    Some(workload.explain(periods, number, difference, verdict == Verdict::Worse))
                }
                _ => None,
            };
            (tests.subject, Change { verdict, difference, explanation })
        });
        Self {
            requests_before: periods.before.len() as u64,
            requests_after: periods.after.len() as u64,
            change: change.collect(),
            workload,
        }
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.change.values().any(|change| change.verdict == verdict)
    }
}

impl Verdict {
    pub fn is_change(self) -> bool {
        matches!(self, Self::Worse | Self::Better)
    }
}

struct Tests {
    subject: Subject,
    /// The median or the share, and then any tails. It is empty if there are too few requests.
    differences: Vec<Difference>,
}

impl Tests {
    fn run(subject: Subject, periods: &Periods) -> Self {
        let differences = match subject {
            // A few requests can show an outage, though not that there was none.
            Subject::Share(kind) => {
                let has_enough = periods.before.len().min(periods.after.len()) >= MIN_SAMPLES;
                Vec::from_iter(
                    periods.share(kind).filter(|difference| {
                        has_enough || difference.is_change(HIGHLY_SIGNIFICANT)
                    }),
                )
            }
            Subject::Number(number) => match periods.samples(|row| row.get(number)) {
                None => Vec::new(),
                // Its slow tail is that of TPOT.
                Some(samples) if number == Number::TokensPerSecond => vec![samples.median()],
                Some(samples) => [samples.median()].into_iter().chain(samples.tails()).collect(),
            },
        };
        Self { subject, differences }
    }

    /// Worse wins over better, so a faster median cannot hide a slower tail.
    fn verdict(&self, has_group_changed: bool) -> (Verdict, Option<Difference>) {
        let is_favoured = has_group_changed || self.subject == Subject::Number(Number::Ttft);
        let is_higher_worse = self.subject != Subject::Number(Number::TokensPerSecond);
        let changes = self.differences.iter().copied().filter(|difference| {
            difference.is_change(if is_favoured && difference.tail_start.is_none() {
                SIGNIFICANT
            } else {
                HIGHLY_SIGNIFICANT
            })
        });
        let most_telling = |is_increase| {
            let alike =
                changes.clone().filter(|difference| difference.is_increase() == is_increase);
            alike.reduce(|first, tail| {
                if tail.factor() > TAIL_PRECEDENCE * first.factor() { tail } else { first }
            })
        };
        match (
            most_telling(is_higher_worse),
            most_telling(!is_higher_worse),
            self.differences.first(),
        ) {
            (Some(worse), ..) => (Verdict::Worse, Some(worse)),
            (_, Some(better), _) => (Verdict::Better, Some(better)),
            (_, _, Some(unchanged)) => (Verdict::NoChange, Some(*unchanged)),
            _ => (Verdict::TooFew, None),
        }
    }
}
