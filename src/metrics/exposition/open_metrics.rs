//! The OpenMetrics 1.0 text format, which has exemplars. The prometheus crate lacks it.

use std::fmt::{self, Display, Formatter, Write as _};
use std::io::{self, Write as _};
use std::time::SystemTime;

use crate::metrics::family::{Family, SeriesValue};
use crate::metrics::histograms::{ClassicBucket, Exemplar, HistogramValue};

/// Writes one series of a family. The first comes after the family's `HELP` and `TYPE`.
pub fn write_series(family: &Family, position: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let (name, series) = (family.name.as_str(), &family.series[position]);
    if position == 0 {
        let (family_name, kind) = match series.value {
            SeriesValue::Counter(_) => (name.trim_end_matches("_total"), "counter"),
            SeriesValue::Gauge(_) => (name, "gauge"),
            SeriesValue::Histogram(_) => (name, "histogram"),
        };
        writeln!(out, "# HELP {family_name} {}", Escaped(&family.help))?;
        writeln!(out, "# TYPE {family_name} {kind}")?;
    }
    let pair = |(name, value): (&str, String)| format!("{name}=\"{}\"", Escaped(&value));
    let labels = Vec::from_iter(series.labels().into_iter().map(pair)).join(",");
    match &series.value {
        SeriesValue::Counter(value) | SeriesValue::Gauge(value) => {
            write_sample(out, name, &labels, value)
        }
        SeriesValue::Histogram(value) => write_histogram(out, name, &labels, value),
    }
}

fn write_sample(
    out: &mut Vec<u8>,
    name: impl Display,
    labels: &str,
    value: impl Display,
) -> io::Result<()> {
    match labels {
        "" => writeln!(out, "{name} {value}"),
        _ => writeln!(out, "{name}{{{labels}}} {value}"),
    }
}

fn write_histogram(
    out: &mut Vec<u8>,
    name: &str,
    labels: &str,
    histogram: &HistogramValue,
) -> io::Result<()> {
    let comma = if labels.is_empty() { "" } else { "," };
    for ClassicBucket { upper_bound, cumulative_count, exemplar } in histogram.classic_buckets() {
        let bound = Bound(upper_bound);
        write!(out, "{name}_bucket{{{labels}{comma}le=\"{bound}\"}} {cumulative_count}")?;
        if let Some(Exemplar { trace_id, value, time }) = exemplar {
            let time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            write!(out, " # {{trace_id=\"{trace_id}\"}} {value} {:.3}", time.as_secs_f64())?;
        }
        out.push(b'\n');
    }
    write_sample(out, format_args!("{name}_sum"), labels, histogram.exponential.sum())?;
    write_sample(out, format_args!("{name}_count"), labels, histogram.exponential.count())
}

/// A bucket's bound in its canonical form, in which a whole number has `.0`.
struct Bound(f64);

impl Display for Bound {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.0 {
            f64::INFINITY => f.write_str("+Inf"),
            whole if whole.fract() == 0.0 => write!(f, "{whole:.1}"),
            bound => write!(f, "{bound}"),
        }
    }
}

struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|each| match each {
            '\n' => f.write_str("\\n"),
            '"' | '\\' => write!(f, "\\{each}"),
            _ => f.write_char(each),
        })
    }
}
