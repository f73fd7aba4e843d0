mod findings;
mod html;
mod logs;
mod summaries;

use serde_json::Value;

use super::{Report, ReportBuilder};
use crate::analysis::tests::*;
use crate::analysis::{GroupBy, Options};
use crate::record::{Outcome, RequestRecord};

/// Each record gets an id, so that none is taken for a repeat of another.
fn log_of(records: impl IntoIterator<Item = RequestRecord>) -> String {
    let line = |(index, record): (usize, RequestRecord)| {
        let record = RequestRecord { response_id: Some(index.to_string()), ..record };
        serde_json::to_string(&record).unwrap() + "\n"
    };
    records.into_iter().enumerate().map(line).collect()
}

fn read(log: &[u8], options: Options) -> Report {
    let mut builder = ReportBuilder::new(options);
    builder.read("log", log).unwrap();
    builder.finish().unwrap()
}

/// Goes through the log's format, as a real report does.
fn json_of(records: impl IntoIterator<Item = RequestRecord>, options: Options) -> Value {
    serde_json::to_value(read(log_of(records).as_bytes(), options)).unwrap()
}

#[track_caller]
fn assert_finds(report: &Value, part: &str) {
    let findings = report["findings"].as_array().unwrap();
    assert!(
        findings.iter().any(|finding| finding.as_str().unwrap().contains(part)),
        "{part}: {findings:#?}"
    );
}
