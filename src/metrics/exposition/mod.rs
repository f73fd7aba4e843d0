//! Writes a snapshot in Prometheus's text format, or in OpenMetrics.

mod open_metrics;

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use super::catalogue::Descriptor;
use super::group::Exemplar;
use super::label_set::LabelSet;
use super::snapshot::Snapshot;
use crate::record::BucketCounts;
use open_metrics::{Exemplars, OpenMetrics};

const PREFIX: &str = "streamgauge_";

/// On Linux, the standard `process_*` series come first.
pub fn render_text(snapshot: &Snapshot) -> prometheus::Result<String> {
    let mut all = process_families();
    all.extend(Families::of(snapshot).0.into_values().map(|(family, _)| family));
    TextEncoder::new().encode_to_string(&all)
}

/// Renders the series with their exemplars.
pub fn render_open_metrics(snapshot: &Snapshot) -> String {
    let process = process_families().into_iter().map(|family| (family, Exemplars::new()));
    OpenMetrics(process.chain(Families::of(snapshot).0.into_values()).collect()).to_string()
}

/// Both formats need all series of one metric together, so they are grouped by its name.
#[derive(Default)]
struct Families(BTreeMap<&'static str, (MetricFamily, Exemplars)>);

impl Families {
    fn of(snapshot: &Snapshot) -> Self {
        let mut families = Self::default();
        for (labels, series) in snapshot.iter() {
            for (counter, &count) in &series.counters {
                let mut value = proto::Counter::default();
                value.set_value(counter.exported_value(count));
                let metric = families.add(counter.descriptor(), MetricType::COUNTER, labels, []);
                metric.set_counter(value);
            }
            for (gauge, &current) in &series.gauges {
                let mut value = proto::Gauge::default();
                value.set_value(current);
                families.add(gauge.descriptor(), MetricType::GAUGE, labels, []).set_gauge(value);
            }
            for (&histogram, counts) in &series.histograms {
                let (descriptor, exemplars) = (histogram.descriptor(), series.exemplars(histogram));
                let metric = families.add(descriptor, MetricType::HISTOGRAM, labels, exemplars);
                metric.set_histogram(histogram_value(counts));
            }
        }
        families
    }

    /// Adds a series, and returns it for its value to be set.
    fn add(
        &mut self,
        descriptor: Descriptor,
        kind: MetricType,
        labels: &LabelSet,
        exemplars: impl IntoIterator<Item = (usize, Exemplar)>,
    ) -> &mut Metric {
        let Descriptor { name, help, labels: own_labels } = descriptor;
        let (family, all_exemplars) = self.0.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("{PREFIX}{name}"));
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            (family, Exemplars::new())
        });
        let position = family.get_metric().len();
        all_exemplars
            .extend(exemplars.into_iter().map(|(bucket, exemplar)| ((position, bucket), exemplar)));
        let mut all_labels: Vec<(&str, String)> = own_labels;
        all_labels.extend(labels.iter().map(|(name, value)| (name, value.to_owned())));
        all_labels.sort_unstable();
        let metric = Metric::from_label(all_labels.into_iter().map(label_pair).collect());
        family.mut_metric().push_mut(metric)
    }
}

fn label_pair((name, value): (&str, String)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.to_owned());
    pair.set_value(value);
    pair
}

fn histogram_value(counts: &BucketCounts) -> proto::Histogram {
    let bucket = |(bound, count)| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(count);
        bucket
    };
    let mut value = proto::Histogram::default();
    value.set_sample_count(counts.count());
    value.set_sample_sum(counts.sum());
    value.set_bucket(counts.cumulative().map(bucket).collect());
    value
}

#[cfg(target_os = "linux")]
fn process_families() -> Vec<MetricFamily> {
    use prometheus::core::Collector;
    let mut families = prometheus::process_collector::ProcessCollector::for_self().collect();
    // The collector rounds this down to whole seconds, which makes its rate jump at low load.
    let cpu = families.iter_mut().find(|family| family.name() == "process_cpu_seconds_total");
    if let Some(metric) = cpu.and_then(|family| family.mut_metric().first_mut())
        && let Ok(stat) = procfs::process::Process::myself().and_then(|process| process.stat())
    {
        let mut value = proto::Counter::default();
        value.set_value((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64);
        metric.set_counter(value);
    }
    families
}

#[cfg(not(target_os = "linux"))]
fn process_families() -> Vec<MetricFamily> {
    Vec::new()
}
