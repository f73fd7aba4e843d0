//! Prometheus's protobuf format, which is the only one with native histograms.
//!
//! Exemplars are written in the way that Prometheus reads them all, which is not the way that the
//! schema suggests. Version 2.53 skips most of those in a native histogram's own field, so they are
//! only on the classic buckets. Version 3.5 reads those of only the first series in a message, so a
//! series that has any begins a further message for its family.

mod wire;

use std::io;
use std::time::SystemTime;

use prost::Message;

use crate::measure::ExponentialHistogram;
use crate::metrics::family::{Family, Series, SeriesValue};
use crate::metrics::histograms::{Exemplar, HistogramValue};

/// Writes one series of a family.
///
/// A message follows its own length. Protobuf messages that are written one after another read as
/// one, so the head and each series are written separately. To find that length, each series is
/// built once more before the head is written.
pub fn write_series(family: &Family, position: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let (series, later) = (&family.series[position], &family.series[position + 1..]);
    let own_entry = entry(series);
    if position == 0 || has_exemplars(series) {
        let kind = match series.value {
            SeriesValue::Counter(_) => wire::COUNTER,
            SeriesValue::Gauge(_) => wire::GAUGE,
            SeriesValue::Histogram(_) => wire::HISTOGRAM,
        };
        let head = wire::FamilyHead { name: family.name.clone(), help: family.help.clone(), kind };
        let rest = later.iter().take_while(|series| !has_exemplars(series));
        let rest_length: usize = rest.map(|series| entry(series).encoded_len()).sum();
        prost::encode_length_delimiter(
            head.encoded_len() + own_entry.encoded_len() + rest_length,
            out,
        )?;
        head.encode(out)?;
    }
    Ok(own_entry.encode(out)?)
}

fn has_exemplars(series: &Series) -> bool {
    matches!(&series.value, SeriesValue::Histogram(value) if !value.exemplars.is_empty())
}

fn entry(series: &Series) -> wire::FamilyEntry {
    let label = series.labels().into_iter().map(label_pair).collect();
    let mut metric = wire::Metric { label, ..wire::Metric::default() };
    match &series.value {
        SeriesValue::Counter(value) => metric.counter = Some(wire::Number { value: *value }),
        SeriesValue::Gauge(value) => metric.gauge = Some(wire::Number { value: *value }),
        SeriesValue::Histogram(value) => metric.histogram = Some(histogram(value)),
    }
    wire::FamilyEntry { metric }
}

fn label_pair((name, value): (&str, String)) -> wire::LabelPair {
    wire::LabelPair { name: name.to_owned(), value }
}

fn histogram(value: &HistogramValue) -> wire::Histogram {
    let buckets = value.classic_buckets().map(|bucket| wire::Bucket {
        cumulative_count: bucket.cumulative_count,
        upper_bound: bucket.upper_bound,
        exemplar: bucket.exemplar.as_ref().map(exemplar),
    });
    let classic = wire::Histogram {
        sample_count: value.exponential.count(),
        sample_sum: value.exponential.sum(),
        bucket: buckets.collect(),
        ..wire::Histogram::default()
    };
    if !value.has_buckets() {
        return classic;
    }
    let (positive_span, positive_delta) = spans_and_deltas(&value.exponential);
    wire::Histogram {
        schema: Some(ExponentialHistogram::SCHEMA),
        zero_threshold: Some(ExponentialHistogram::ZERO_THRESHOLD),
        zero_count: Some(value.exponential.zero_count()),
        positive_span,
        positive_delta,
        ..classic
    }
}

/// A span is a run of neighbouring buckets, and its offset counts from the end of the span before.
/// A delta is a bucket's count, less that of the bucket before.
fn spans_and_deltas(histogram: &ExponentialHistogram) -> (Vec<wire::BucketSpan>, Vec<i64>) {
    let (mut spans, mut deltas) = (Vec::<wire::BucketSpan>::new(), Vec::new());
    let (mut next_index, mut last_count) = (0, 0);
    for (index, count) in histogram.positive_buckets() {
        match spans.last_mut() {
            Some(span) if index == next_index => span.length += 1,
            _ => spans.push(wire::BucketSpan { offset: index - next_index, length: 1 }),
        }
        deltas.push(count as i64 - last_count);
        (next_index, last_count) = (index + 1, count as i64);
    }
    if spans.is_empty() {
        // An empty span is the mark of a native histogram that has no buckets yet.
        spans.push(wire::BucketSpan::default());
    }
    (spans, deltas)
}

fn exemplar(Exemplar { trace_id, value, time }: &Exemplar) -> wire::Exemplar {
    let time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    wire::Exemplar {
        label: vec![label_pair(("trace_id", trace_id.to_string()))],
        value: *value,
        timestamp: wire::Timestamp { seconds: time.as_secs(), nanos: time.subsec_nanos() },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::TraceId;

    fn native(bounds: &[f64], samples: &[f64]) -> wire::Histogram {
        let mut value = HistogramValue::new(bounds.into());
        samples.iter().for_each(|sample| value.observe(*sample));
        histogram(&value)
    }

    fn spans(histogram: &wire::Histogram) -> Vec<(i32, u32)> {
        histogram.positive_span.iter().map(|span| (span.offset, span.length)).collect()
    }

    #[test]
    fn runs_of_buckets_are_spans_and_their_counts_are_deltas() {
        let histogram = native(&[1.0], &[0.0, 0.5, 0.5, 0.5, 0.51, 1.0, 1.0, 4.0]);
        assert_eq!(spans(&histogram), [(-16, 2), (14, 1), (31, 1)]);
        assert_eq!(histogram.positive_delta, [3, -2, 1, -1]);
        assert_eq!((histogram.zero_count, histogram.sample_count), (Some(1), 8));
        let classic = histogram.bucket.iter().map(|each| (each.upper_bound, each.cumulative_count));
        assert_eq!(Vec::from_iter(classic), [(1.0, 7), (f64::INFINITY, 8)]);
    }

    #[test]
    fn a_family_is_one_message_but_for_a_further_one_at_each_series_with_exemplars() {
        #[derive(Message)]
        struct WholeFamily {
            #[prost(message, repeated, tag = 4)]
            metric: Vec<wire::Metric>,
        }

        let time = SystemTime::UNIX_EPOCH;
        let series = [false, false, true, false, false, true].map(|has_exemplar| {
            let mut value = Box::new(HistogramValue::new([1.0][..].into()));
            value.exemplars.extend(has_exemplar.then_some(Exemplar {
                trace_id: TraceId(1),
                value: 0.5,
                time,
            }));
            Series { id: Default::default(), start: time, value: SeriesValue::Histogram(value) }
        });
        let family = Family { name: "a".into(), help: String::new(), time, series: series.into() };
        let mut written = Vec::new();
        (0..6).for_each(|position| write_series(&family, position, &mut written).unwrap());
        let mut unread = &written[..];
        let sizes = [(); 3]
            .map(|()| WholeFamily::decode_length_delimited(&mut unread).unwrap().metric.len());
        assert_eq!((sizes, unread.len()), ([2, 3, 1], 0));
    }

    #[test]
    fn an_empty_histogram_is_native_and_one_whose_buckets_are_off_is_not() {
        assert_eq!(spans(&native(&[1.0], &[])), [(0, 0)]);
        let off = native(&[], &[2.0]);
        assert_eq!((off.schema, spans(&off), off.bucket.len()), (None, vec![], 1));
    }
}
