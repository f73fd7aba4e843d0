//! The report's tables, which the terminal and the HTML file both show.

use std::ops::Range;
use std::time::Duration;

use strum::VariantArray;

use super::builder::Report;
use super::change::{Change, Subject, Verdict};
use super::group::{Group, describe_failure};
use super::key::GroupBy;
use super::periods::Statistic;
use super::row::{Number, OutcomeKind, Percentiles};
use super::worst::{Ranking, first_token_wait};
use crate::config::Slo;
use crate::measure::Delivery;
use crate::record::{Outcome, RequestRecord, as_millis};
use crate::text::{self, Tone};

/// The busiest groups, which get a row. The JSON has every group.
const MAX_ROWS: usize = 100;
const NO_VALUE: &str = "-";

pub struct Table {
    pub title: &'static str,
    /// How to read it.
    pub note: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// The columns that are aligned to the right.
    pub numeric: Range<usize>,
}

pub struct Cell {
    pub text: String,
    pub tone: Tone,
}

impl Cell {
    fn new(tone: Tone, text: Option<String>) -> Self {
        match text {
            Some(text) => Self { text, tone },
            None => Self { text: NO_VALUE.to_owned(), tone: Tone::Quiet },
        }
    }

    fn plain(text: impl Into<Option<String>>) -> Self {
        Self::new(Tone::Plain, text.into())
    }

    /// A count that should be zero.
    fn faults(tone: Tone, count: u64) -> Self {
        Self::new(if count == 0 { Tone::Quiet } else { tone }, Some(text::count(count)))
    }
}

/// A column of a table that has a row for each item.
struct Column<'a, T> {
    name: String,
    cell: Box<dyn Fn(&T) -> Cell + 'a>,
}

fn column<'a, T>(name: impl Into<String>, cell: impl Fn(&T) -> Cell + 'a) -> Column<'a, T> {
    Column { name: name.into(), cell: Box::new(cell) }
}

impl Table {
    /// Leaves out each column that has no value. `None` if that leaves no numeric one.
    fn new<T>(
        title: &'static str,
        note: String,
        items: &[T],
        parts: [Vec<Column<T>>; 3],
    ) -> Option<Self> {
        let [left, numeric, right] = parts.map(|mut columns| {
            columns.retain(|column| items.iter().any(|item| (column.cell)(item).text != NO_VALUE));
            columns
        });
        let columns = || left.iter().chain(&numeric).chain(&right);
        (!numeric.is_empty()).then(|| Self {
            title,
            note,
            header: columns().map(|column| column.name.clone()).collect(),
            rows: items
                .iter()
                .map(|item| columns().map(|column| (column.cell)(item)).collect())
                .collect(),
            numeric: left.len()..left.len() + numeric.len(),
        })
    }
}

/// The tables that have a row for each group.
pub fn of_groups(report: &Report) -> Vec<Table> {
    let shown = &report.groups[..report.groups.len().min(MAX_ROWS)];
    let table = |title, note: &str, columns| {
        let key_column = |(index, by): (usize, &GroupBy)| {
            column(text::capitalised(&by.to_string()), move |group: &Group| {
                Cell::plain(group.key.0[index].1.clone())
            })
        };
        let keys = report.options.by.iter().enumerate().map(key_column).collect();
        let note = match report.groups.len() {
            ..=MAX_ROWS => note.to_owned(),
            all => format!(
                "{note} These are the {MAX_ROWS} busiest of {} groups.",
                text::count(all as u64)
            ),
        };
        Table::new(title, note, shown, [keys, columns, Vec::new()])
    };
    let tables = [
        table(
            "Changes",
            "From before the split to after it: in the median, unless a tail is named.",
            change_columns(),
        ),
        table(
            "Outcomes",
            "Given up: the client left before any output. Failures miss an SLO, as do hangs that pass it.",
            outcome_columns(report),
        ),
        table(
            "Speed",
            "Percentiles are exact. Duration and output are of the requests that succeeded.",
            speed_columns(),
        ),
        table(
            "Thresholds",
            "The lowest that 99% / 95% would have met. With too many failures, there is none.",
            threshold_columns(),
        ),
    ];
    tables.into_iter().flatten().collect()
}

fn outcome_columns(report: &Report) -> Vec<Column<'static, Group>> {
    let outcome =
        |group: &Group, outcome| group.counts.outcomes.get(&outcome).copied().unwrap_or(0);
    let streams = |verdict, tone| {
        move |group: &Group| {
            Cell::new(tone, group.counts.verdicts.get(&verdict).copied().map(text::count))
        }
    };
    let mut columns = vec![
        column("Requests", |group: &Group| Cell::plain(text::count(group.counts.requests))),
        column("OK", move |group| Cell::plain(text::count(outcome(group, Outcome::Ok)))),
        column("Failed", |group: &Group| Cell::faults(Tone::Bad, group.counts.failed())),
        column("Given up", |group: &Group| Cell::faults(Tone::Bad, group.counts.given_up)),
        column("Cancelled", move |group: &Group| {
            Cell::faults(
                Tone::Plain,
                outcome(group, Outcome::ClientCancelled) - group.counts.given_up,
            )
        }),
        column("Smooth", streams(Delivery::Smooth, Tone::Plain)),
        column("Buffered", streams(Delivery::Buffered, Tone::Warning)),
        column("Bursty", streams(Delivery::Bursty, Tone::Warning)),
    ];
    columns.extend(report.options.slos.iter().map(|(slo, threshold)| slo_column(slo, *threshold)));
    columns
}

fn slo_column(slo: Slo, threshold: Option<Duration>) -> Column<'static, Group> {
    let name = text::name(slo);
    match threshold {
        Some(threshold) => column(
            format!("{name} ≤ {}", text::threshold(as_millis(threshold))),
            move |group: &Group| {
                let attainment = group.counts.attainment(slo);
                let is_met = attainment.is_some_and(|(met, graded)| 100 * met >= 99 * graded);
                let text = attainment.map(|(met, graded)| text::percent_of(met, graded));
                Cell::new(if is_met { Tone::Good } else { Tone::Bad }, text)
            },
        ),
        None => column(format!("Missed {name}"), move |group: &Group| {
            let describe = |(missed, of)| {
                format!("{} ({})", text::count(missed), text::percent_of(missed, of))
            };
            Cell::new(Tone::Bad, group.counts.logged_misses(slo).map(describe))
        }),
    }
}

fn speed_columns() -> Vec<Column<'static, Group>> {
    let percentile = |name, number: Number, pick: fn(&Percentiles) -> Option<f64>| {
        column(name, move |group: &Group| {
            Cell::plain(pick(&group.numbers[&number]).map(|value| number.format(value)))
        })
    };
    vec![
        percentile("TTFT p50", Number::Ttft, |percentiles| percentiles.p50),
        percentile("p90", Number::Ttft, |percentiles| percentiles.p90),
        percentile("p99", Number::Ttft, |percentiles| percentiles.p99),
        percentile("Max gap p99", Number::MaxGap, |percentiles| percentiles.p99),
        percentile("Tokens/s p50", Number::TokensPerSecond, |percentiles| percentiles.p50),
        percentile("Output p50", Number::OutputTokens, |percentiles| percentiles.p50),
        percentile("Duration p50", Number::Duration, |percentiles| percentiles.p50),
        percentile("p99", Number::Duration, |percentiles| percentiles.p99),
    ]
}

fn threshold_columns() -> Vec<Column<'static, Group>> {
    let threshold = |millis: Option<u64>| {
        millis.map_or("none".to_owned(), |millis| text::threshold(millis as f64))
    };
    let slo_column = |slo| {
        column(text::name(slo), move |group: &Group| {
            let thresholds = group.thresholds.get(&slo);
            Cell::plain(thresholds.map(|thresholds| {
                [thresholds.met_99_ms, thresholds.met_95_ms].map(threshold).join(" / ")
            }))
        })
    };
    Slo::VARIANTS.iter().copied().map(slo_column).collect()
}

fn change_columns() -> Vec<Column<'static, Group>> {
    let change = |name: &str, subject| {
        column(text::capitalised(name), move |group: &Group| {
            group.comparison.as_ref().map_or(Cell::plain(None), |comparison| {
                change_cell(subject, &comparison.change[&subject])
            })
        })
    };
    let mut columns = vec![
        column("Before", |group: &Group| {
            Cell::plain(
                group.comparison.as_ref().map(|comparison| text::count(comparison.requests_before)),
            )
        }),
        column("After", |group: &Group| {
            Cell::plain(
                group.comparison.as_ref().map(|comparison| text::count(comparison.requests_after)),
            )
        }),
        change("Failed", Subject::Share(OutcomeKind::Failed)),
        change("Given up", Subject::Share(OutcomeKind::GivenUp)),
    ];
    let speeds =
        [Number::Ttft, Number::TimeToAnswer, Number::MaxGap, Number::Tpot, Number::Duration];
    columns.extend(speeds.map(|number| change(number.name(), Subject::Number(number))));
    columns
}

fn change_cell(subject: Subject, Change { verdict, difference, .. }: &Change) -> Cell {
    let (tone, word, difference) = match (verdict, difference) {
        (Verdict::Worse, Some(difference)) => (Tone::Bad, "worse", difference),
        (Verdict::Better, Some(difference)) => (Tone::Good, "better", difference),
        (Verdict::NoChange, _) => return Cell::new(Tone::Quiet, Some("no change".into())),
        _ => return Cell::new(Tone::Quiet, Some("too few".into())),
    };
    let relative = text::relative_change(difference.before, difference.after);
    let amount = match (difference.statistic, relative) {
        (Statistic::P50, Some(relative)) => relative,
        (tail @ (Statistic::P90 | Statistic::P99), Some(relative)) => {
            format!("{} {relative}", text::name(tail))
        }
        _ => {
            format!("{} → {}", subject.format(difference.before), subject.format(difference.after))
        }
    };
    Cell::new(tone, Some(format!("{word}, {amount}")))
}

/// The tables that list single requests.
pub fn of_requests(report: &Report) -> Vec<Table> {
    let table =
        |title, Ranking(records): &Ranking, name, time: fn(&RequestRecord) -> Option<Duration>| {
            let left = vec![
                column("Time (UTC)", |record: &RequestRecord| {
                    Cell::plain(text::date_and_time(record.time.0))
                }),
                column("Route", |record: &RequestRecord| Cell::plain(record.route.clone())),
                column("Model", |record: &RequestRecord| Cell::plain(record.model.clone())),
            ];
            let time = column(name, move |record| {
                Cell::plain(time(record).map(as_millis).map(text::millis))
            });
            let right = vec![
                column("Outcome", outcome_cell),
                column("Provider's id", |record: &RequestRecord| {
                    Cell::plain(
                        record.upstream_request_id.clone().or_else(|| record.response_id.clone()),
                    )
                }),
            ];
            Table::new(title, String::new(), records, [left, vec![time], right])
        };
    let worst = &report.worst_requests;
    let tables = [
        table("Longest waits for a first token", &worst.first_token, "Wait", first_token_wait),
        table("Longest gaps", &worst.max_gap, "Gap", |record| record.max_gap),
        table("Latest failures", &worst.failed, "After", |record| Some(record.duration)),
    ];
    tables.into_iter().flatten().collect()
}

fn outcome_cell(record: &RequestRecord) -> Cell {
    match describe_failure(record) {
        None if OutcomeKind::of(record) == OutcomeKind::GivenUp => {
            Cell::new(Tone::Bad, Some("given up".into()))
        }
        None => Cell::plain(text::name(record.outcome).to_owned()),
        failure => Cell::new(Tone::Bad, failure),
    }
}
