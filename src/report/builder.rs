//! Takes in logs, and makes the report.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};

use anyhow::bail;
use serde::Serialize;

use super::findings::{self, Finding};
use super::group::{Group, GroupBuilder};
use super::key::{GroupBy, GroupKey};
use super::log::{self, LogSummary};
use super::options::Options;
use super::worst::WorstRequests;
use crate::record::{RequestRecord, Timestamp};
use crate::text;

/// The requests of any further group go into one whose values are all `other`.
pub(super) const MAX_GROUPS: usize = 10_000;
/// For suggesting a label, when one that was asked for is in no record.
const MAX_LABEL_NAMES: usize = 20;

/// Its serialised form is the output of `--json`, which `docs/report.md` defines.
#[derive(Serialize)]
pub struct Report {
    /// The records that were read, whether or not they are reported on.
    pub lines: u64,
    pub skipped_lines: u64,
    pub requests: u64,
    pub first_request: Option<Timestamp>,
    pub last_request: Option<Timestamp>,
    pub findings: Vec<Finding>,
    /// The busiest first.
    pub groups: Vec<Group>,
    pub worst_requests: WorstRequests,
    #[serde(skip)]
    pub options: Options,
}

impl Report {
    /// What the report covers, in a sentence or two.
    pub fn scope(&self) -> String {
        let mut scope = text::counted(self.requests, "request");
        if let Some((first, last)) = self.first_request.zip(self.last_request) {
            let [first, last] = [first.0, last.0].map(text::date_and_time);
            scope += &format!(" from {first} to {last} UTC");
        }
        if let Some(split) = self.options.split {
            scope += &format!(", split at {}", text::date_and_time(split));
        }
        let left_out = [
            (self.lines - self.requests, "record", "outside the period or not inference"),
            (self.skipped_lines, "line", "with no record"),
        ];
        let left_out = left_out.into_iter().filter(|(count, ..)| *count > 0);
        match text::list(
            left_out.map(|(count, noun, why)| format!("{} {why}", text::counted(count, noun))),
        ) {
            list if list.is_empty() => format!("{scope}."),
            list => format!("{scope}. Left out: {list}."),
        }
    }
}

#[derive(Default)]
pub struct ReportBuilder {
    options: Options,
    lines: u64,
    skipped_lines: u64,
    first_and_last: Option<(Timestamp, Timestamp)>,
    groups: HashMap<Vec<String>, GroupBuilder>,
    worst_requests: WorstRequests,
    label_names: BTreeSet<String>,
}

impl ReportBuilder {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    pub fn read(&mut self, log: impl Read) -> io::Result<LogSummary> {
        let summary = log::read(log, |record| self.add(&record))?;
        self.lines += summary.records;
        self.skipped_lines += summary.skipped;
        Ok(summary)
    }

    pub(super) fn add(&mut self, record: &RequestRecord) {
        self.note_label_names(record);
        if !record.operation.is_inference() || !self.options.includes(record.time.0) {
            return;
        }
        let (first, last) = self.first_and_last.get_or_insert((record.time, record.time));
        (first.0, last.0) = (first.0.min(record.time.0), last.0.max(record.time.0));
        self.worst_requests.add(record);

        let mut key = Vec::from_iter(self.options.by.iter().map(|by| by.value_of(record)));
        if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&key) {
            key.fill("other".to_owned());
        }
        self.groups.entry(key).or_default().add(record, &self.options);
    }

    fn note_label_names(&mut self, record: &RequestRecord) {
        for name in record.labels.keys() {
            let is_wanted = || self.options.by.contains(&GroupBy::Label(name.clone()));
            if !self.label_names.contains(name)
                && (self.label_names.len() < MAX_LABEL_NAMES || is_wanted())
            {
                self.label_names.insert(name.clone());
            }
        }
    }

    /// Fails if the requests are to be grouped by a label that no record has.
    pub fn finish(self) -> anyhow::Result<Report> {
        let Self {
            options,
            lines,
            skipped_lines,
            first_and_last,
            groups,
            worst_requests,
            label_names,
        } = self;
        for by in &options.by {
            if matches!(by, GroupBy::Label(name) if !label_names.contains(name)) {
                let labels = String::from_iter(
                    label_names.iter().map(|name| format!(", {}", name.escape_debug())),
                );
                bail!(
                    "--by: no request has the label `{by}`. These logs can be grouped by \
                     route, class, model, prompt_tokens, cache, upstream_addr{labels}"
                );
            }
        }
        let finish = |(values, group): (Vec<String>, GroupBuilder)| {
            group.finish(GroupKey(options.by.iter().cloned().zip(values).collect()), &options)
        };
        let mut groups = Vec::from_iter(groups.into_iter().map(finish));
        groups.sort_by_cached_key(|group| (Reverse(group.counts.requests), group.key.title()));
        Ok(Report {
            lines,
            skipped_lines,
            requests: groups.iter().map(|group| group.counts.requests).sum(),
            first_request: first_and_last.map(|(first, _)| first),
            last_request: first_and_last.map(|(_, last)| last),
            findings: findings::find(&groups, &options),
            groups,
            worst_requests,
            options,
        })
    }
}
