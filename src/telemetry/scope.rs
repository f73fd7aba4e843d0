//! A route under one config: which class a request is in, and which series it counts into.

use std::sync::Arc;

use super::labels::{OTHER, UNKNOWN};
use super::model::ModelSeries;
use super::route::RouteSeries;
use super::slo::SloCounters;
use crate::config::{Class, Route, Tokenizer};

pub struct ClassTelemetry {
    pub config: Class,
    pub slos: SloCounters,
    pub unknown: Arc<ModelSeries>,
    pub other: Arc<ModelSeries>,
}

pub struct RouteTelemetry {
    pub(super) series: Arc<RouteSeries>,
    pub(super) tokenizer: Option<Arc<Tokenizer>>,
    pub(super) default_class: Arc<ClassTelemetry>,
    classes: Vec<Arc<ClassTelemetry>>,
    max_models: usize,
}

impl RouteTelemetry {
    /// `route` is `None` for the requests that match no route.
    pub(super) fn new(series: Arc<RouteSeries>, route: Option<&Route>, max_models: usize) -> Self {
        let class = |config: &Class| {
            let [unknown, other] =
                [UNKNOWN, OTHER].map(|name| series.models.pin(&config.name, name));
            let slos = series.slos.counters(config);
            Arc::new(ClassTelemetry { config: config.clone(), slos, unknown, other })
        };
        series.models.unpin_all();
        let telemetry = Self {
            tokenizer: route.and_then(|route| route.tokenizer.clone()),
            default_class: class(route.map_or(&Class::default(), |route| &route.default_class)),
            classes: route.iter().flat_map(|route| &route.classes).map(class).collect(),
            max_models,
            series,
        };
        let classes = telemetry.classes.iter().chain([&telemetry.default_class]);
        let classes = classes.map(|class| &class.config);
        for model in classes.clone().flat_map(Class::exact_models) {
            telemetry.series.models.pin(&telemetry.class_of(&model).config.name, &model);
        }
        telemetry.series.slos.set_targets(classes);
        telemetry
    }

    pub(super) fn class_of(&self, model: &str) -> &Arc<ClassTelemetry> {
        self.classes.iter().find(|class| class.config.matches(model)).unwrap_or(&self.default_class)
    }

    /// The series of a name that an upstream has accepted: its own, if there is room.
    pub(super) fn admit(&self, class: &ClassTelemetry, model: &str) -> Arc<ModelSeries> {
        let (labels, name) = (&self.series.models, &class.config.name);
        let own = labels.find(name, model).or_else(|| labels.admit(name, model, self.max_models));
        own.unwrap_or_else(|| class.other.clone())
    }

    /// Reports a failure of the upstream, unless one was reported lately.
    pub fn warn(&self, failure: &dyn std::fmt::Display) {
        if self.series.failure_warnings.allows() {
            tracing::warn!(route = self.series.name, "{failure}");
        }
    }
}
