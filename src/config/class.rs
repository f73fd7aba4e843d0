//! Classes: groups of models on a route that share their SLOs and other settings.

use std::time::Duration;

use serde::Deserialize;
use wildmatch::WildMatch;

use super::ValidationError;
use super::slo::{SloEntry, SloTargets};
use super::values::{Flag, NonZeroDuration, Parsed, Text, flag_or, non_zero_or, validate_name};
use crate::measure::MAX_NAME_BYTES;

#[derive(Clone, Debug)]
pub struct Class {
    pub name: String,
    models: Vec<WildMatch>,
    pub slos: SloTargets,
    pub stall_after: Duration,
    pub flag_buffering: bool,
}

impl Default for Class {
    fn default() -> Self {
        Self {
            name: "default".into(),
            models: Vec::new(),
            slos: SloTargets::default(),
            stall_after: Duration::from_secs(30),
            flag_buffering: true,
        }
    }
}

impl Class {
    pub fn matches(&self, model: &str) -> bool {
        self.models.iter().any(|pattern| pattern.matches(model))
    }

    /// The names that it lists with no wildcard.
    pub fn exact_models(&self) -> impl Iterator<Item = String> {
        self.models.iter().map(WildMatch::pattern).filter(|name| !name.contains(['*', '?']))
    }

    /// Whether it is certain that each of its models matches one of the `others`.
    pub(super) fn is_covered_by(&self, others: &[Self]) -> bool {
        // A pattern that matches another's text matches all that the other does, unless one of its
        // `?` has taken the other's `*`.
        let covers = |wide: &WildMatch, narrow: &str| {
            wide.matches(narrow) && !(wide.pattern().contains('?') && narrow.contains('*'))
        };
        let wide = others.iter().flat_map(|class| &class.models);
        self.models.iter().all(|own| wide.clone().any(|wide| covers(wide, &own.pattern())))
    }

    /// A copy of this class, with the settings that are given replaced.
    pub(super) fn with_overrides(
        &self,
        slo: Option<SloEntry>,
        stall_after: Option<Parsed<NonZeroDuration>>,
        flag_buffering: Option<Parsed<Flag>>,
    ) -> Self {
        Self {
            slos: slo.map_or(self.slos, SloEntry::targets),
            stall_after: non_zero_or(stall_after, self.stall_after),
            flag_buffering: flag_or(flag_buffering, self.flag_buffering),
            ..self.clone()
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a class, with a `name` and `models`")]
pub struct ClassEntry {
    name: Text,
    models: Vec<Text>,
    slo: Option<SloEntry>,
    stall_after: Option<Parsed<NonZeroDuration>>,
    flag_buffering: Option<Parsed<Flag>>,
}

/// A class inherits from `default` each key that it does not set.
pub fn classes(entries: Vec<ClassEntry>, default: &Class) -> Result<Vec<Class>, ValidationError> {
    let mut classes = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let class = entry.validate(default, &classes);
        classes.push(class.map_err(|error| error.within(format!("classes[{index}]")))?);
    }
    Ok(classes)
}

impl ClassEntry {
    fn validate(self, default: &Class, earlier: &[Class]) -> Result<Class, ValidationError> {
        let name = validate_name(&self.name)?;
        if name == default.name {
            let message = "`default` is the class of all other models: set its keys on the route";
            return Err(ValidationError::at("name", message));
        }
        if earlier.iter().any(|class| class.name == name) {
            let message = format!("`{name}` is the name of an earlier class too: rename one");
            return Err(ValidationError::at("name", message));
        }
        let patterns = self.models.iter().map(|pattern| &**pattern);
        if self.models.is_empty()
            || patterns.clone().any(|p| p.is_empty() || p.len() > MAX_NAME_BYTES)
        {
            let message = format!(
                "list names or patterns of 1 to {MAX_NAME_BYTES} bytes, like `[\"o3*\", gpt-5]`"
            );
            return Err(ValidationError::at("models", message));
        }
        let models = patterns.map(WildMatch::new).collect();
        let class = default.with_overrides(self.slo, self.stall_after, self.flag_buffering);
        Ok(Class { name, models, ..class })
    }
}
