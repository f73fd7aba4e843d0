//! Chooses a group's charts, and puts its requests into their bins.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::chart::{Chart, Mark, Series, round_step};
use crate::analysis::{Analysis, Number, OutcomeKind, Percentiles, Row};
use crate::text;

const MAX_TIME_BINS: u64 = 48;
const MAX_CONCURRENCY_BINS: f64 = 16.0;
const DAY: u64 = 24 * 60 * 60;
/// In seconds.
const TIME_STEPS: [u64; 15] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400, 21_600, 43_200];

/// The time axis, which all charts share.
pub struct TimeBins {
    start: u64,
    step: u64,
    names: Vec<String>,
    split: Option<f64>,
}

impl TimeBins {
    /// `None` if the report has no request.
    pub fn of(analysis: &Analysis) -> Option<Self> {
        let seconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let (first, last) = (analysis.period.start / 1000, analysis.period.clone().last()? / 1000);
        let least_step = (last - first).div_ceil(MAX_TIME_BINS);
        let step = TIME_STEPS.into_iter().find(|step| *step >= least_step);
        let step = step.unwrap_or(least_step.next_multiple_of(DAY));
        let start = first - first % step;
        // The part of `2026-12-01 12:00:00` that tells the bins apart.
        let part = match step {
            ..60 => 11..19,
            _ if last - first <= DAY => 11..16,
            60..DAY => 5..16,
            _ => 0..10,
        };
        let name = |time| {
            text::date_and_time(UNIX_EPOCH + Duration::from_secs(time))[part.clone()].to_owned()
        };
        let names = Vec::from_iter((start..=last).step_by(step as usize).map(name));
        let split = analysis
            .options
            .split
            .map(|time| (seconds(time).as_secs_f64() - start as f64) / step as f64);
        Some(Self {
            start,
            step,
            split: split.filter(|position| (0.0..=names.len() as f64).contains(position)),
            names,
        })
    }

    fn index_of(&self, row: &Row) -> usize {
        ((row.start / 1000).saturating_sub(self.start) / self.step) as usize
    }
}

/// Leaves out each chart that would have nothing in it.
pub fn of_rows(rows: &[&Row], time: &TimeBins) -> Vec<Chart> {
    let over_time = |number: Number| {
        let title = format!("{} over time", text::capitalised(number.name()));
        let chart = percentile_chart(title, rows, number, time.names.clone(), |row| {
            Some(time.index_of(row))
        })?;
        Some(Chart { split: time.split, ..chart })
    };
    let charts = [
        Some(requests_over_time(rows, time)),
        over_time(Number::Ttft),
        over_time(Number::Tpot),
        over_time(Number::Duration),
        ttft_by_prompt_length(rows),
        ttft_by_concurrency(rows),
    ];
    charts.into_iter().flatten().collect()
}

fn requests_over_time(rows: &[&Row], time: &TimeBins) -> Chart {
    let series = |name, class, includes: fn(&Row) -> bool| {
        let mut counts = vec![0.0; time.names.len()];
        rows.iter().filter(|row| includes(row)).for_each(|row| counts[time.index_of(row)] += 1.0);
        Series { name, class, values: counts.into_iter().map(Some).collect() }
    };
    Chart {
        title: format!(
            "Requests per {}",
            humantime::format_duration(Duration::from_secs(time.step))
        ),
        mark: Mark::StackedBars,
        bins: time.names.clone(),
        series: vec![
            series("failed", "bad", |row| row.outcome_kind == OutcomeKind::Failed),
            series("given up", "warn", |row| row.outcome_kind == OutcomeKind::GivenUp),
            series("others", "others", |row| {
                matches!(row.outcome_kind, OutcomeKind::Ok | OutcomeKind::Cancelled)
            }),
        ],
        format: Box::new(text::amount),
        split: time.split,
    }
}

/// Each bin is twice as wide as the one before.
fn ttft_by_prompt_length(rows: &[&Row]) -> Option<Chart> {
    let bin = |tokens: f64| (tokens / 125.0).log2().ceil().max(0.0) as usize;
    let name = |bin: usize| match 125_u64 << bin {
        tokens @ ..1000 => format!("≤{tokens}"),
        tokens => format!("≤{}k", tokens / 1000),
    };
    ttft_by("TTFT by prompt tokens", rows, Number::InputTokens, bin, name)
}

fn ttft_by_concurrency(rows: &[&Row]) -> Option<Chart> {
    let most =
        rows.iter().copied().filter_map(|row| row.get(Number::Concurrency)).reduce(f64::max)?;
    let step = round_step(most / MAX_CONCURRENCY_BINS) as usize;
    let name = |bin: usize| if step == 1 { bin.to_string() } else { format!("≤{}", bin * step) };
    ttft_by(
        "TTFT by concurrency",
        rows,
        Number::Concurrency,
        |open| (open as usize).div_ceil(step),
        name,
    )
}

fn ttft_by(
    title: &str,
    rows: &[&Row],
    factor: Number,
    bin: impl Fn(f64) -> usize,
    name: impl Fn(usize) -> String,
) -> Option<Chart> {
    let bin_of = |row: &Row| row.get(Number::Ttft).and(row.get(factor)).map(&bin);
    let bins = || rows.iter().copied().filter_map(bin_of);
    let (first, last) = bins().min().zip(bins().max())?;
    let names = (first..=last).map(name).collect();
    percentile_chart(title.to_owned(), rows, Number::Ttft, names, |row| Some(bin_of(row)? - first))
}

/// A percentile is drawn only for a bin with enough requests that it is not simply their maximum,
/// and only if a third of the bins with requests have that many.
fn percentile_chart(
    title: String,
    rows: &[&Row],
    number: Number,
    bins: Vec<String>,
    bin_of: impl Fn(&Row) -> Option<usize>,
) -> Option<Chart> {
    let mut values = vec![Vec::new(); bins.len()];
    for (bin, value) in rows.iter().copied().filter_map(|row| bin_of(row).zip(row.get(number))) {
        values[bin].push(value);
    }
    let percentiles = Vec::from_iter(values.into_iter().map(Percentiles::from_iter));
    let used_bins = percentiles.iter().filter(|bin| bin.count > 0).count();
    let series = |name, min_count, pick: fn(&Percentiles) -> Option<f64>| {
        let values = Vec::from_iter(
            percentiles.iter().map(|bin| pick(bin).filter(|_| bin.count >= min_count)),
        );
        let drawn = values.iter().flatten().count();
        (drawn > 0 && 3 * drawn >= used_bins).then_some(Series { name, class: name, values })
    };
    let series = [
        series("p50", 1, |bin| bin.p50),
        series("p90", 10, |bin| bin.p90),
        series("p99", 100, |bin| bin.p99),
    ];
    let series = Vec::from_iter(series.into_iter().flatten());
    let format = Box::new(move |value| number.format(value));
    (!series.is_empty()).then_some(Chart {
        title,
        mark: Mark::Lines,
        bins,
        series,
        format,
        split: None,
    })
}
