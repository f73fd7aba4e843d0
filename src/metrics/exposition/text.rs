//! Prometheus's classic text format, which the prometheus crate writes.

use std::io;

use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{Encoder, TextEncoder};

use crate::metrics::family::{Family, SeriesValue};
use crate::metrics::histograms::{ClassicBucket, HistogramValue};

/// Writes one series of a family. The first comes after the family's `HELP` and `TYPE`.
pub fn write_series(family: &Family, position: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let series = &family.series[position];
    let mut metric = Metric::from_label(series.labels().into_iter().map(label_pair).collect());
    let kind = set_value(&mut metric, &series.value);
    let mut message = MetricFamily::default();
    message.set_name(family.name.clone());
    message.set_field_type(kind);
    message.set_metric(vec![metric]);
    if position == 0 {
        message.set_help(family.help.clone());
    }
    let start = out.len();
    TextEncoder::new().encode(&[message], out).map_err(io::Error::other)?;
    // The encoder takes only whole families, so it has repeated the `TYPE` line.
    if position > 0
        && let Some(line_length) = memchr::memchr(b'\n', &out[start..])
    {
        out.drain(start..=start + line_length);
    }
    Ok(())
}

fn label_pair((name, value): (&str, String)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.to_owned());
    pair.set_value(value);
    pair
}

fn set_value(metric: &mut Metric, value: &SeriesValue) -> MetricType {
    match value {
        SeriesValue::Counter(count) => {
            let mut counter = proto::Counter::default();
            counter.set_value(*count);
            metric.set_counter(counter);
            MetricType::COUNTER
        }
        SeriesValue::Gauge(current) => {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(*current);
            metric.set_gauge(gauge);
            MetricType::GAUGE
        }
        SeriesValue::Histogram(value) => {
            metric.set_histogram(histogram(value));
            MetricType::HISTOGRAM
        }
    }
}

fn histogram(value: &HistogramValue) -> proto::Histogram {
    let bucket = |ClassicBucket { upper_bound, cumulative_count, .. }| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(upper_bound);
        bucket.set_cumulative_count(cumulative_count);
        bucket
    };
    // The encoder adds `+Inf` itself, and would spell a given one as `inf`.
    let finite = value.classic_buckets().filter(|bucket| bucket.upper_bound.is_finite());
    let mut histogram = proto::Histogram::default();
    histogram.set_sample_count(value.exponential.count());
    histogram.set_sample_sum(value.exponential.sum());
    histogram.set_bucket(finite.map(bucket).collect());
    histogram
}
