//! The SLO series of a route. Counters outlive a reload; thresholds are those of the latest config.

use std::collections::BTreeMap;

use enum_map::EnumMap;
use parking_lot::Mutex;
use prometheus::IntCounter;

use super::group::{About, Families, Group};
use super::scorecard::Grade;
use crate::config::{Class, Slo, Targets};

const REQUESTS: About =
    About("slo_requests_total", "Requests by result, for each SLO and for all of them together.");
const GOOD_TOKENS: About =
    About("good_output_tokens_total", "Output tokens of requests that met all of their SLOs.");
const THRESHOLD: About = About("slo_threshold_seconds", "The configured threshold of an SLO.");
const OBJECTIVE: About =
    About("slo_objective_ratio", "The share of requests that must meet an SLO's threshold.");

/// The `slo` label of goodput.
const ALL: &str = "all";

type Results = EnumMap<Grade, IntCounter>;

/// What the requests of one class count into, under one config.
pub struct SloCounters {
    each: EnumMap<Slo, Option<Results>>,
    all: Option<Results>,
    good_tokens: IntCounter,
}

impl SloCounters {
    pub fn count(&self, slo: Slo, grade: Grade) {
        if let Some(results) = &self.each[slo] {
            results[grade].inc();
        }
    }

    pub fn count_all(&self, grade: Grade, output_tokens: u64) {
        if let Some(results) = &self.all {
            results[grade].inc();
        }
        if grade == Grade::Met {
            self.good_tokens.inc_by(output_tokens);
        }
    }
}

struct ClassSeries {
    group: Group,
    results: BTreeMap<&'static str, Results>,
    good_tokens: IntCounter,
    targets: Targets,
}

impl ClassSeries {
    fn new(route: &str, class: &str) -> Self {
        let group = Group::new(&[("route", route), ("class", class)]);
        Self {
            good_tokens: group.counter(GOOD_TOKENS, &[]),
            results: BTreeMap::new(),
            targets: Targets::default(),
            group,
        }
    }

    fn results(&mut self, slo: &'static str) -> Results {
        let counter =
            |grade: Grade| self.group.counter(REQUESTS, &[("slo", slo), ("result", grade.into())]);
        self.results.entry(slo).or_insert_with(|| EnumMap::from_fn(counter)).clone()
    }
}

pub struct SloSeries {
    route: String,
    classes: Mutex<BTreeMap<String, ClassSeries>>,
    gauges: Mutex<Group>,
}

impl SloSeries {
    pub fn new(route: &str) -> Self {
        Self { route: route.to_owned(), classes: Mutex::default(), gauges: Mutex::default() }
    }

    pub fn counters(&self, class: &Class) -> SloCounters {
        let mut classes = self.classes.lock();
        let series = classes
            .entry(class.name.clone())
            .or_insert_with(|| ClassSeries::new(&self.route, &class.name));
        series.targets = class.slos;
        SloCounters {
            each: class.slos.map(|slo, target| target.map(|_| series.results(slo.into()))),
            all: class.slos.values().any(Option::is_some).then(|| series.results(ALL)),
            good_tokens: series.good_tokens.clone(),
        }
    }

    /// As in the latest config that has this class.
    pub fn targets(&self, class: &str) -> Targets {
        self.classes.lock().get(class).map(|series| series.targets).unwrap_or_default()
    }

    /// Exports the thresholds and objectives of these classes, and of no others.
    pub fn set_targets<'a>(&self, classes: impl Iterator<Item = &'a Class>) {
        let group = Group::new(&[("route", &self.route)]);
        for class in classes {
            for (slo, target) in class.slos {
                if let Some(target) = target {
                    let labels = [("class", class.name.as_str()), ("slo", slo.into())];
                    group.constant(THRESHOLD, &labels, target.threshold.as_secs_f64());
                    group.constant(OBJECTIVE, &labels, target.objective);
                }
            }
        }
        *self.gauges.lock() = group;
    }

    pub fn collect(&self, families: &mut Families) {
        self.gauges.lock().collect(families);
        for class in self.classes.lock().values() {
            class.group.collect(families);
        }
    }
}
