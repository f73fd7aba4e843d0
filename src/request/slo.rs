//! Evaluates one request against its SLOs. Each gets at most one result, as soon as it is certain.
//!
//! `docs/slos.md` has the table of results.

use std::time::Duration;

use enum_map::EnumMap;

use super::event::{SloResult, Update};
use super::outcome::Blame;
use crate::config::{Slo, SloTargets};
use crate::record::RequestRecord;

#[derive(Default)]
pub struct SloEvaluator {
    results: EnumMap<Slo, Option<SloResult>>,
    first_miss: Option<SloResult>,
}

impl SloEvaluator {
    pub fn on_first_token(
        &mut self,
        targets: &SloTargets,
        ttft: Duration,
        emit: &mut impl FnMut(Update),
    ) {
        self.evaluate(targets, Slo::Ttft, ttft, emit);
    }

    pub fn on_first_answer(
        &mut self,
        targets: &SloTargets,
        time: Duration,
        emit: &mut impl FnMut(Update),
    ) {
        self.evaluate(targets, Slo::TimeToAnswer, time, emit);
    }

    /// A stream has been open for `waited`. If it has no first token or answer yet, those are late.
    pub fn on_waiting(
        &mut self,
        targets: &SloTargets,
        waited: Duration,
        emit: &mut impl FnMut(Update),
    ) {
        self.evaluate_lower_bound(targets, Slo::Ttft, waited, emit);
        self.evaluate_lower_bound(targets, Slo::TimeToAnswer, waited, emit);
    }

    /// Gives a result to each SLO that has none and can have one, and then to all of them together.
    /// Returns the SLOs that were missed.
    pub fn finish(
        mut self,
        targets: &SloTargets,
        record: &RequestRecord,
        emit: &mut impl FnMut(Update),
    ) -> Vec<Slo> {
        if !record.is_websocket() {
            let by_outcome = self.evaluate_ending(targets, record, emit);
            let has_results = self.results.values().any(Option::is_some);
            if let Some(result) = self.first_miss.or(by_outcome).filter(|_| has_results) {
                emit(Update::Goodput { result, output_tokens: record.output_tokens.unwrap_or(0) });
            }
        }
        let is_miss = |result: Option<SloResult>| result.is_some_and(|it| it != SloResult::Met);
        self.results
            .into_iter()
            .filter_map(|(slo, result)| is_miss(result).then_some(slo))
            .collect()
    }

    /// Returns the result that the outcome alone gives, if any.
    fn evaluate_ending(
        &mut self,
        targets: &SloTargets,
        record: &RequestRecord,
        emit: &mut impl FnMut(Update),
    ) -> Option<SloResult> {
        let duration = record.duration.saturating_sub(record.client_wait);
        // Tokens that could not be read may have been on time.
        if record.may_be_stream && record.unmeasured.is_none() {
            self.on_waiting(targets, duration, emit);
        }
        let failure = match Blame::of(record.outcome, record.status) {
            None => {
                let values = [
                    (Slo::Tpot, record.tpot),
                    (Slo::MaxGap, record.max_gap),
                    (Slo::Duration, Some(duration)),
                ];
                for (slo, value) in values {
                    if let Some(value) = value {
                        self.evaluate(targets, slo, value, emit);
                    }
                }
                return Some(SloResult::Met);
            }
            Some(Blame::Client) => {
                let max_gap = record.max_gap.unwrap_or_default();
                self.evaluate_lower_bound(targets, Slo::MaxGap, max_gap, emit);
                self.evaluate_lower_bound(targets, Slo::Duration, duration, emit);
                return None;
            }
            Some(Blame::Refusal) => SloResult::Throttled,
            Some(Blame::Service) => SloResult::Error,
        };
        for (slo, target) in targets {
            if target.is_some() && (record.may_be_stream || slo == Slo::Duration) {
                self.set(slo, failure, emit);
            }
        }
        Some(failure)
    }

    fn evaluate(
        &mut self,
        targets: &SloTargets,
        slo: Slo,
        value: Duration,
        emit: &mut impl FnMut(Update),
    ) {
        if let Some(target) = targets[slo] {
            let result = if value <= target.threshold { SloResult::Met } else { SloResult::Slow };
            self.set(slo, result, emit);
        }
    }

    /// The value is not known, but is `at_least` or more. That can prove a miss, and nothing else.
    fn evaluate_lower_bound(
        &mut self,
        targets: &SloTargets,
        slo: Slo,
        at_least: Duration,
        emit: &mut impl FnMut(Update),
    ) {
        if targets[slo].is_some_and(|target| at_least > target.threshold) {
            self.set(slo, SloResult::Slow, emit);
        }
    }

    /// Does nothing if the SLO already has a result.
    fn set(&mut self, slo: Slo, result: SloResult, emit: &mut impl FnMut(Update)) {
        if self.results[slo].is_none() {
            self.results[slo] = Some(result);
            self.first_miss = self.first_miss.or((result != SloResult::Met).then_some(result));
            emit(Update::Slo(slo, result));
        }
    }
}
