//! Draws conclusions from the records of requests: incidents, freezes, changes and capacity.
//!
//! A [`Dataset`] takes records in any order, and keeps a small row of numbers for each. It then makes
//! an [`Analysis`], which is plain data. Nothing here does I/O or reads a clock.
//!
//! Two facts about a server that queues shape every rule. Neighbouring requests wait in the same
//! queue, so they are not independent samples. And a slower server raises concurrency just as more
//! traffic does, so concurrency is never a cause.
#![deny(clippy::disallowed_methods)]

mod blocks;
mod capacity;
mod carrier;
mod cause;
mod change;
mod concurrency;
mod counts;
mod dataset;
mod freeze;
mod grading;
mod group;
mod incident;
mod key;
mod long_prompts;
mod names;
mod options;
mod percentiles;
mod period;
mod phase;
mod recovery;
mod retries;
mod row;
mod service;
mod share;
mod split;
mod tail;
#[cfg(test)]
pub mod tests;
mod thresholds;
mod usual;
mod workload;
mod worst;

pub use blocks::{Difference, MIN_SAMPLES, Statistic};
pub use capacity::CountedOver;
pub use carrier::Carrier;
pub use cause::{Explanation, Factor, Load};
pub use change::{Change, Comparison, Subject, Verdict};
pub use counts::{Attainment, describe_failure};
pub use dataset::{Analysis, Dataset};
pub use freeze::Freeze;
pub use grading::Grading;
pub use group::{Group, Turnover};
pub use incident::{Incident, IncidentKind};
pub use key::{GroupBy, GroupKey};
pub use options::Options;
pub use percentiles::Percentiles;
pub use period::Hole;
pub use phase::slow_phase;
pub use recovery::Recovery;
pub use row::{Number, OutcomeKind, Row, partition, timestamp, unix_millis};
pub use service::Service;
pub use usual::{Timing, UsualTimes};
pub use workload::{Measure, Workload, WorkloadChange};
pub use worst::first_token_wait;
