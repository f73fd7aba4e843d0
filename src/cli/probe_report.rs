//! A probe's report, for a terminal.

use super::table;
use crate::probe::{HopReport, Percentiles, Report, Strip};

const STRIP_WIDTH: usize = 60;

pub fn render(report: &Report) -> String {
    let strips = report.hops.iter().flat_map(|hop| &hop.strips);
    let scale = strips.map(|strip| strip.duration_ms).fold(f64::MIN_POSITIVE, f64::max);
    let mut text = String::new();
    for (number, hop) in (1..).zip(&report.hops) {
        let label = if report.hops.len() > 1 { format!("Hop {number}: ") } else { String::new() };
        text += &format!("\n{label}{}\n{}", hop.url, percentile_table(hop));
        let verdicts: Vec<_> =
            hop.verdicts.iter().map(|(name, count)| format!("{count} {name}")).collect();
        if !verdicts.is_empty() {
            let total = table::number(hop.total_tokens_per_second);
            text += &format!(
                "  Total tokens/s, all streams together: {total}\n  Verdicts: {}\n",
                verdicts.join(", ")
            );
        }
        for strip in &hop.strips {
            text += &format!("  |{}|\n", draw_strip(strip, scale));
        }
    }
    if report.hops.iter().any(|hop| !hop.strips.is_empty()) {
        text += &format!(
            "\nEach strip is one stream, over {}: dots are the wait, and bars are tokens.\n",
            milliseconds(Some(scale))
        );
    }
    if report.hops.iter().any(|hop| !hop.ttft_ms.too_few_samples.is_empty()) {
        text += "* Too few samples to trust: p50 needs 10, p90 needs 50 and p99 needs 500.\n";
    }
    for finding in &report.findings {
        text += &format!("\n{}\n", table::wrap(finding));
    }
    text
}

fn milliseconds(value: Option<f64>) -> String {
    table::time(value.map(|value| value / 1000.0))
}

fn percentile_table(hop: &HopReport) -> String {
    let row = |name: &str, numbers: &Percentiles, show: fn(Option<f64>) -> String| {
        let cell = |(percentile, value)| {
            show(value) + if numbers.too_few_samples.contains(&percentile) { "*" } else { " " }
        };
        let cells = [("p50", numbers.p50), ("p90", numbers.p90), ("p99", numbers.p99)].map(cell);
        [name.to_owned()].into_iter().chain(cells).collect()
    };
    let rows = [
        table::row(["", "p50 ", "p90 ", "p99 "]),
        row("Connect (not in TTFT)", &hop.connect_ms, milliseconds),
        row("TTFT", &hop.ttft_ms, milliseconds),
        row("Time to answer", &hop.time_to_answer_ms, milliseconds),
        row("Inter-token latency", &hop.itl_ms, milliseconds),
        row("Max gap", &hop.max_gap_ms, milliseconds),
        row("Duration", &hop.duration_ms, milliseconds),
        row("Perceived tokens/s (slow side)", &hop.perceived_tokens_per_second, table::number),
        row("Output tokens", &hop.output_tokens, table::number),
    ];
    table::render(&rows, 1..)
}

/// A bar is taller the more of the stream's events it holds.
fn draw_strip(strip: &Strip, scale_ms: f64) -> String {
    const BARS: [char; 7] = ['▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let mut columns = [0_u32; STRIP_WIDTH];
    for &(at, count) in &strip.events {
        columns[((at / scale_ms * STRIP_WIDTH as f64) as usize).min(STRIP_WIDTH - 1)] +=
            u32::from(count);
    }
    let (total, first) = (columns.iter().sum::<u32>(), columns.iter().position(|&count| count > 0));
    let draw = |(column, count): (usize, u32)| match count {
        0 if Some(column) < first => '·',
        0 => ' ',
        _ => BARS[((20 * count / total) as usize).min(BARS.len() - 1)],
    };
    columns.into_iter().enumerate().map(draw).collect()
}
