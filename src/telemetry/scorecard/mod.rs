//! Judges one request against its SLOs. Each gets at most one result, as early as it is certain.

use std::time::Duration;

use enum_map::{Enum, EnumMap};

use crate::config::{Slo, Targets};
use crate::measure::{Outcome, Summary};

#[derive(Clone, Copy, Debug, PartialEq, Enum, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Grade {
    Met,
    Slow,
    Throttled,
    Error,
}

/// Every method passes the results that it reaches to `count`.
#[derive(Default)]
pub struct Scorecard {
    grades: EnumMap<Slo, Option<Grade>>,
    first_miss: Option<Grade>,
}

/// How a request ended, as far as its SLOs care.
pub struct Ending<'a> {
    pub status: Option<u16>,
    /// False if it is known that no stream was asked for.
    pub may_stream: bool,
    pub summary: &'a Summary,
}

impl Scorecard {
    /// The number is known.
    pub fn measured(
        &mut self,
        targets: &Targets,
        slo: Slo,
        value: Duration,
        count: &impl Fn(Slo, Grade),
    ) {
        if let Some(target) = targets[slo] {
            self.set(slo, if value <= target.threshold { Grade::Met } else { Grade::Slow }, count);
        }
    }

    /// The number is not known, but is `least` or more.
    fn at_least(
        &mut self,
        targets: &Targets,
        slo: Slo,
        least: Duration,
        count: &impl Fn(Slo, Grade),
    ) {
        if targets[slo].is_some_and(|target| least > target.threshold) {
            self.set(slo, Grade::Slow, count);
        }
    }

    /// A stream has been under way for `waited`, and may still owe its first token or its answer.
    pub fn waiting(&mut self, targets: &Targets, waited: Duration, count: &impl Fn(Slo, Grade)) {
        self.at_least(targets, Slo::Ttft, waited, count);
        self.at_least(targets, Slo::TimeToAnswer, waited, count);
    }

    /// Settles what is still open, and returns the result for `slo="all"`.
    pub fn close(
        &mut self,
        targets: &Targets,
        Ending { status, may_stream, summary }: Ending,
        count: &impl Fn(Slo, Grade),
    ) -> Option<Grade> {
        let duration = summary.duration.saturating_sub(summary.client_wait);
        let max_gap = summary.max_gap.map(|(gap, _)| gap);
        // Tokens that could not be read may well have been on time.
        if may_stream && summary.unmeasured.is_none() {
            self.waiting(targets, duration, count);
        }
        let failure = failure(summary.outcome, status);
        let numbers =
            [(Slo::Tpot, summary.tpot()), (Slo::MaxGap, max_gap), (Slo::Duration, Some(duration))];
        match failure {
            Some(grade) => {
                for (slo, target) in targets {
                    if target.is_some() && (may_stream || slo == Slo::Duration) {
                        self.set(slo, grade, count);
                    }
                }
            }
            None if summary.outcome == Outcome::Ok => {
                for (slo, value) in numbers {
                    if let Some(value) = value {
                        self.measured(targets, slo, value, count);
                    }
                }
            }
            None => {
                self.at_least(targets, Slo::MaxGap, max_gap.unwrap_or_default(), count);
                self.at_least(targets, Slo::Duration, duration, count);
            }
        }
        let success = (summary.outcome == Outcome::Ok).then_some(Grade::Met);
        let has_results = self.grades.values().any(Option::is_some);
        self.first_miss.or(failure).or(success).filter(|_| has_results)
    }

    fn set(&mut self, slo: Slo, grade: Grade, count: &impl Fn(Slo, Grade)) {
        if self.grades[slo].is_none() {
            self.grades[slo] = Some(grade);
            self.first_miss = self.first_miss.or((grade != Grade::Met).then_some(grade));
            count(slo, grade);
        }
    }

    pub fn missed(&self) -> Vec<Slo> {
        let missed = |(slo, grade): (Slo, &Option<Grade>)| ((*grade)? != Grade::Met).then_some(slo);
        self.grades.iter().filter_map(missed).collect()
    }
}

/// The grade of an ending for which the service, and not the client, is to blame.
fn failure(outcome: Outcome, status: Option<u16>) -> Option<Grade> {
    match (outcome, status) {
        (Outcome::Rejected, _) | (Outcome::HttpError, Some(429)) => Some(Grade::Throttled),
        (Outcome::Ok | Outcome::ClientCancelled, _) | (Outcome::HttpError, Some(..500)) => None,
        _ => Some(Grade::Error),
    }
}

#[cfg(test)]
mod tests;
