//! Says which of a route's requests had which trouble.

use std::collections::BTreeMap;

use enum_map::{Enum, EnumMap};
use strum::VariantArray;

use super::spells::PARTS;
use crate::analysis::blocks::blocks;
use crate::analysis::percentiles::quantile;
use crate::analysis::row::{Number, OutcomeKind, Row, partition};
use crate::config::Slo;

/// With no SLO, a time is slow at this multiple of its usual p99.
const SLOW_FACTOR: f64 = 2.0;
/// A time must also be this much over its usual p99, for a person to notice.
const MIN_EXCESS_MILLIS: f64 = 50.0;
/// A part of the log with fewer requests says too little of a p99.
const MIN_PART_LENGTH: usize = 30;

/// Each is looked for by itself, so that a steady flow of one cannot hide a spell of another.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Trouble {
    Failed,
    /// The request failed for a reason that is its caller's own.
    Refused,
    /// The client left before any output, and before the request could be called slow.
    GivenUp,
    Slow,
}

/// What can make a request slow if it has no SLO.
#[derive(Clone, Copy, Enum)]
enum Timing {
    FirstToken,
    MaxGap,
    Tpot,
    /// The duration of a response that was no stream.
    Response,
}

impl Timing {
    fn of(self, row: &Row) -> Option<f64> {
        match self {
            Self::FirstToken => row.first_token_wait(),
            Self::MaxGap => row.get(Number::MaxGap),
            Self::Tpot => row.get(Number::Tpot),
            Self::Response => row.unstreamed_duration(),
        }
    }

    fn slo(self) -> Slo {
        match self {
            Self::FirstToken => Slo::Ttft,
            Self::MaxGap => Slo::MaxGap,
            Self::Tpot => Slo::Tpot,
            Self::Response => Slo::Duration,
        }
    }
}

/// A request is slow if it missed an SLO, or took longer than one of these times in milliseconds.
type Limits = EnumMap<Timing, Option<f64>>;

/// What is slow for each model of one route.
pub struct TroubleRules(BTreeMap<u16, Limits>);

impl TroubleRules {
    /// If the rows were not graded, a time is known to have an SLO only if the proxy logged a miss of it.
    pub fn for_route(rows: &[&Row], are_graded: bool) -> Self {
        let limits = |rows: &[&Row]| {
            let has_result =
                |row: &&Row| Slo::VARIANTS.iter().any(|slo| row.was_slow_for(*slo).is_some());
            let are_graded = are_graded && rows.iter().any(has_result);
            Limits::from_fn(|timing| {
                let has_slo = are_graded
                    || rows.iter().any(|row| row.was_slow_for(timing.slo()) == Some(true));
                if has_slo { None } else { limit(rows, timing) }
            })
        };
        let models = partition(rows.iter().copied(), |row| row.model);
        Self(models.into_iter().map(|(model, rows)| (model, limits(&rows))).collect())
    }

    /// `None` if the request cannot show whether there was this trouble.
    pub fn has(&self, row: &Row, trouble: Trouble) -> Option<bool> {
        let is_failed = row.outcome_kind == OutcomeKind::Failed;
        match trouble {
            Trouble::Failed => (!row.is_callers_fault).then_some(is_failed),
            Trouble::Refused => Some(row.is_callers_fault),
            Trouble::GivenUp => {
                Some(row.outcome_kind == OutcomeKind::GivenUp && self.is_slow(row) != Some(true))
            }
            Trouble::Slow => self.is_slow(row).filter(|_| !is_failed),
        }
    }

    fn is_slow(&self, row: &Row) -> Option<bool> {
        let missed = Slo::VARIANTS.iter().filter_map(|slo| row.was_slow_for(*slo));
        let limits = self.0.get(&row.model)?.iter();
        missed.chain(limits.filter_map(|(timing, limit)| Some(timing.of(row)? > (*limit)?))).max()
    }
}

/// The usual p99 is that of the faster parts of the log, so that an incident does not move it.
fn limit(rows: &[&Row], timing: Timing) -> Option<f64> {
    let answered = rows.iter().filter(|row| row.outcome_kind == OutcomeKind::Ok);
    let times = Vec::from_iter(answered.filter_map(|row| timing.of(row)));
    let parts = blocks(&times, PARTS.min(times.len() / MIN_PART_LENGTH));
    let usual = quantile(parts.filter_map(|part| quantile(part.iter().copied(), 0.99)), 0.25)?;
    Some((SLOW_FACTOR * usual).max(usual + MIN_EXCESS_MILLIS))
}
