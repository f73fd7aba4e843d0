//! Reads request logs, has them analysed, and shows the result.
//!
//! A [`ReportBuilder`] reads the logs once, in any order. The resulting [`Report`] is shown as JSON,
//! or as findings and tables in a terminal or an HTML file. All conclusions come from `analysis`.

mod builder;
pub mod html;
pub mod log;
pub mod tables;
#[cfg(test)]
mod tests;

pub use builder::{Report, ReportBuilder};
