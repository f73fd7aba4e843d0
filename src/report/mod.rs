//! Sums up request logs: how each group of requests has fared, what has changed, and why.
//!
//! A [`ReportBuilder`] reads the logs once, in any order. For each request it updates its group's
//! counts, and keeps a small row of numbers. Percentiles, comparisons and charts are then made from
//! the rows. The resulting [`Report`] is shown as JSON, or as findings and tables in a terminal or
//! an HTML file.

mod builder;
mod change;
mod findings;
mod group;
pub mod html;
mod key;
pub mod log;
mod options;
mod periods;
mod row;
mod significance;
pub mod tables;
#[cfg(test)]
mod tests;
mod thresholds;
mod workload;
mod worst;

pub use builder::{Report, ReportBuilder};
pub use key::GroupBy;
pub use options::Options;
