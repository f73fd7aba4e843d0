//! What a report is asked for.

use std::time::{Duration, SystemTime};

use enum_map::EnumMap;

use super::key::GroupBy;
use crate::config::Slo;

#[derive(Default)]
pub struct Options {
    pub by: Vec<GroupBy>,
    /// Inclusive.
    pub since: Option<SystemTime>,
    /// Exclusive.
    pub until: Option<SystemTime>,
    /// The first instant of the second period.
    pub split: Option<SystemTime>,
    /// The threshold to grade each SLO against.
    pub slos: EnumMap<Slo, Option<Duration>>,
}

impl Options {
    pub fn includes(&self, time: SystemTime) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}
