//! Names what made one period slower than another: its workload, the server, or both.

use serde::Serialize;

use super::row::Row;
use super::service::{ExtraWork, Service};
use super::workload::{Measure, Workload};

/// Where like requests were as fast as before, the cause is in the workload. A measure then needs
/// only this z-score to be named.
const LIKELY: f64 = 2.0;
/// Concurrency that has changed by this factor is a queue of another length.
const LONGER_QUEUE: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Factor {
    Arrivals,
    InputTokens,
    CacheHits,
    OutputTokens,
    /// The server, or the way to it.
    Service,
}

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub factors: Vec<Factor>,
    /// The part of the change that is due to the workload: 1 or 0. `None` if the log cannot tell.
    pub share: Option<f64>,
    /// The measures of the workload that are among the factors.
    #[serde(skip)]
    pub measures: Vec<Measure>,
    #[serde(skip)]
    pub service: Service,
    /// Only the queue is longer. On a server near its limit, that needs no cause.
    #[serde(skip)]
    pub may_be_chance: bool,
}

impl Explanation {
    pub(super) fn of_outage() -> Self {
        Self {
            factors: vec![Factor::Service],
            share: Some(0.0),
            measures: Vec::new(),
            service: Service::Down,
            may_be_chance: false,
        }
    }

    /// `is_worse` says whether the second of the `sides` is the slower.
    pub(super) fn of(sides: [&[&Row]; 2], workload: &Workload, is_worse: bool) -> Self {
        let fitting = workload.0.iter().filter(|(measure, change)| {
            let is_heavier = change.difference.is_increase() != (**measure == Measure::CacheHits);
            factor_of(**measure).is_some() && is_heavier == is_worse
        });
        let extra_work = fitting.clone().map(|(measure, change)| match measure {
            _ if !change.changed => ExtraWork::None,
            Measure::Arrivals | Measure::Concurrency => ExtraWork::None,
            Measure::OutputTokens => ExtraWork::Outputs,
            Measure::InputTokens | Measure::RequestBytes | Measure::CacheHits => ExtraWork::Prompts,
        });
        let [fast, slow] = if is_worse { sides } else { [sides[1], sides[0]] };
        let service = Service::compare(fast, slow, extra_work.max().unwrap_or(ExtraWork::None));
        let is_slower = matches!(service, Service::Slower(..));

        // Another group's prompts may have gone to another server, so a slower one is cause enough.
        let changed = fitting.clone().filter(|(measure, change)| {
            change.changed && !(is_slower && change.of_route && **measure != Measure::Arrivals)
        });
        let mut measures = Vec::from_iter(changed.map(|(measure, _)| *measure));
        if measures.is_empty() && service == Service::Same {
            let likely = fitting.filter(|(_, change)| change.difference.is_change(LIKELY));
            measures.extend(likely.map(|(measure, _)| *measure));
        }
        let mut factors = Vec::from_iter(measures.iter().copied().filter_map(factor_of));
        factors.extend((is_slower || measures.is_empty()).then_some(Factor::Service));
        let has_longer_queue = workload.0.get(&Measure::Concurrency).is_some_and(|change| {
            change.difference.is_increase() == is_worse
                && change.difference.factor() >= LONGER_QUEUE
        });
        let may_be_chance = measures.is_empty() && service == Service::Same && has_longer_queue;
        let share = match measures.is_empty() {
            true => (!may_be_chance).then_some(0.0),
            false => service.is_about_the_same().then_some(1.0),
        };
        Self { factors, share, measures, service, may_be_chance }
    }
}

/// Concurrency is no factor, since a slower server raises it too.
fn factor_of(measure: Measure) -> Option<Factor> {
    match measure {
        Measure::Arrivals => Some(Factor::Arrivals),
        Measure::InputTokens | Measure::RequestBytes => Some(Factor::InputTokens),
        Measure::CacheHits => Some(Factor::CacheHits),
        Measure::OutputTokens => Some(Factor::OutputTokens),
        Measure::Concurrency => None,
    }
}
