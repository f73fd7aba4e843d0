//! The labels that say whose series these are: none, a route's, a class's or a model's.
//!
//! A model's set also has a value for each header label, which is one that the config adds.

use std::borrow::Cow;

/// The value of a model, or of a header label, that has no series of its own.
pub const OTHER_VALUE: &str = "other";

/// The labels that a model's series have under any config.
pub const BUILT_IN_LABELS: [&str; 3] = ["route", "class", "model"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LabelSet(Vec<(Cow<'static, str>, String)>);

impl LabelSet {
    pub fn for_route(route: &str) -> Self {
        Self::default().with("route", route)
    }

    pub fn for_class(route: &str, class: &str) -> Self {
        Self::for_route(route).with("class", class)
    }

    pub(super) fn with_header_labels<'a>(
        self,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        labels.into_iter().fold(self, |set, (name, value)| set.with(name.to_owned(), value))
    }

    /// The model comes last, after any header labels.
    pub fn with_model(self, model: &str) -> Self {
        self.with("model", model)
    }

    pub(super) fn with(mut self, name: impl Into<Cow<'static, str>>, value: &str) -> Self {
        self.0.push((name.into(), value.to_owned()));
        self
    }

    pub(super) fn without(&self, names: &[String]) -> Self {
        let is_kept = |label: &&(Cow<str>, String)| !names.iter().any(|name| *name == label.0);
        Self(self.0.iter().filter(is_kept).cloned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|(label, value)| (label == name).then_some(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, value.as_str()))
    }

    pub fn header_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(name, _)| !BUILT_IN_LABELS.contains(name))
    }
}
