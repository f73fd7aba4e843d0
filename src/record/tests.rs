use super::*;

const VERSION_1_LOG: &str = include_str!("../../tests/data/compatibility/requests.jsonl");
const VERSION_2_LOG: &str = include_str!("../../tests/data/compatibility/requests-2.jsonl");

#[test]
fn a_log_of_each_version_is_read_with_nothing_lost() {
    let lines = VERSION_1_LOG.lines().chain(VERSION_2_LOG.lines());
    let records: Vec<RequestRecord> =
        lines.clone().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(records.len(), 7 + 11);
    assert_eq!(records[0].ttft, Some(Duration::from_micros(51_382)));
    for (record, line) in records.iter().zip(lines) {
        let original: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        let rewritten = serde_json::to_value(record).unwrap();
        for (field, value) in &original {
            assert_eq!(rewritten.get(field), Some(value), "{field} in {line}");
        }
    }
}

#[test]
fn statistics_count_every_request_but_take_durations_only_from_successes() {
    let record = |outcome, seconds, delivery| RequestRecord {
        outcome,
        ttft: Some(Duration::from_secs(seconds)),
        duration: Duration::from_secs(2 * seconds),
        output_tokens: Some(10 * seconds),
        delivery: Some(delivery),
        ..RequestRecord::default()
    };
    let records = [
        record(Outcome::Ok, 4, Delivery::Buffered),
        record(Outcome::Truncated, 1, Delivery::Undetermined),
        record(Outcome::Ok, 3, Delivery::Smooth),
        record(Outcome::Ok, 2, Delivery::Buffered),
    ];
    let all = Statistics::from_records(records.iter());
    assert_eq!((all.requests, all.ttft.median()), (4, Some(2.0)));
    assert_eq!((all.duration.median(), all.output_tokens.median()), (Some(6.0), Some(30.0)));
    assert_eq!((all.judged_streams(), all.buffered_or_bursty_streams()), (3, 2));
    assert_eq!(all.most_common_buffering_cause(), None);
    assert_eq!(all.throughput(Duration::from_secs(4)), 25.0);
}

#[test]
fn quantiles_of_samples_are_by_nearest_rank_from_either_end() {
    let samples: Distribution = (1..=10).rev().map(f64::from).collect();
    assert_eq!([0.5, 0.9, 0.99].map(|share| samples.quantile(share)), [5.0, 9.0, 10.0].map(Some));
    let descending = [0.5, 0.9, 0.99].map(|share| samples.descending_quantile(share));
    assert_eq!(descending, [6.0, 2.0, 1.0].map(Some));
    assert_eq!(Distribution::default().median(), None);
}
