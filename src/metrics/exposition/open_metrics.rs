//! The OpenMetrics 1.0 text format. Only it can carry exemplars, and the prometheus crate lacks it.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter, Write};
use std::time::SystemTime;

use prometheus::proto::{LabelPair, Metric, MetricFamily, MetricType};

use crate::metrics::group::Exemplar;

/// Those of one family, by the positions of their series and of their bucket.
pub type Exemplars = BTreeMap<(usize, usize), Exemplar>;

pub struct OpenMetrics(pub Vec<(MetricFamily, Exemplars)>);

impl Display for OpenMetrics {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (family, exemplars) in &self.0 {
            let (name, kind) = (family.name(), family.get_field_type());
            let (family_name, kind_name) = match kind {
                MetricType::COUNTER => (name.trim_end_matches("_total"), "counter"),
                MetricType::HISTOGRAM => (name, "histogram"),
                _ => (name, "gauge"),
            };
            writeln!(f, "# HELP {family_name} {}", Escaped(family.help()))?;
            writeln!(f, "# TYPE {family_name} {kind_name}")?;
            for (position, metric) in family.get_metric().iter().enumerate() {
                let labels = label_list(metric.get_label());
                match kind {
                    MetricType::HISTOGRAM => {
                        let exemplar = |bucket| exemplars.get(&(position, bucket));
                        write_histogram(f, name, &labels, metric, exemplar)?;
                    }
                    MetricType::COUNTER => {
                        write_sample(f, name, &labels, metric.get_counter().get_value())?;
                    }
                    _ => write_sample(f, name, &labels, metric.get_gauge().get_value())?,
                }
            }
        }
        f.write_str("# EOF\n")
    }
}

fn write_sample(
    f: &mut Formatter,
    name: impl Display,
    labels: &str,
    value: impl Display,
) -> fmt::Result {
    match labels {
        "" => writeln!(f, "{name} {value}"),
        _ => writeln!(f, "{name}{{{labels}}} {value}"),
    }
}

fn write_histogram<'a>(
    f: &mut Formatter,
    name: &str,
    labels: &str,
    metric: &Metric,
    exemplar_of: impl Fn(usize) -> Option<&'a Exemplar>,
) -> fmt::Result {
    let histogram = metric.get_histogram();
    let buckets = histogram
        .get_bucket()
        .iter()
        .map(|bucket| (bucket.upper_bound(), bucket.cumulative_count()));
    let (count, comma) = (histogram.get_sample_count(), if labels.is_empty() { "" } else { "," });
    for (bucket, (bound, count)) in buckets.chain([(f64::INFINITY, count)]).enumerate() {
        write!(f, "{name}_bucket{{{labels}{comma}le=\"{}\"}} {count}", Bound(bound))?;
        if let Some(Exemplar { trace_id, value, time }) = exemplar_of(bucket) {
            let time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            write!(f, " # {{trace_id=\"{trace_id}\"}} {value} {:.3}", time.as_secs_f64())?;
        }
        f.write_char('\n')?;
    }
    write_sample(f, format_args!("{name}_sum"), labels, histogram.get_sample_sum())?;
    write_sample(f, format_args!("{name}_count"), labels, count)
}

fn label_list(labels: &[LabelPair]) -> String {
    let pair = |pair: &LabelPair| format!("{}=\"{}\"", pair.name(), Escaped(pair.value()));
    Vec::from_iter(labels.iter().map(pair)).join(",")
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
