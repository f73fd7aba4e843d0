//! Logs as people keep them.

use std::io::Write;

use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::config::Slo;
use crate::report::{html, tables};

const VERSION_1_LOG: &str = include_str!("../../../tests/data/compatibility/requests.jsonl");

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_log_gives_the_same_groups_however_it_was_saved() {
    let clean = log_of([stream("m", 100.0), stream("é", 200.0)]);
    let (first, second) = clean.split_at(clean.find('\n').unwrap() + 1);
    let groups = |log: &[u8]| {
        let report = read(log, by_model());
        (serde_json::to_value(report.groups).unwrap(), report.skipped_lines)
    };
    let (expected, _) = groups(clean.as_bytes());
    for (log, skipped) in [
        (gzip(&clean), 0),
        ([gzip(first), gzip(second)].concat(), 0),
        (format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n")).into(), 0),
        (clean.trim_end().into(), 0),
        (clean.replace("T12:00:00.000Z", " 17:30:00+05:30").into(), 0),
        ([b"\xff stdout F ", first.as_bytes(), b"[pod/a] ", second.as_bytes()].concat(), 0),
        (format!("listening\n{{\"level\":\"INFO\"}}\n{clean}{}", &first[..80]).into(), 3),
        (format!("{first}{}\n{second}", "x".repeat(3 << 20)).into(), 1),
    ] {
        assert_eq!(groups(&log), (expected.clone(), skipped));
    }
}

#[test]
fn damage_is_named_and_the_rest_is_read() {
    let summary = |log: &[u8]| ReportBuilder::new(by_model()).read(log).unwrap();
    let log = gzip(&VERSION_1_LOG.repeat(100));
    let cut = summary(&log[..log.len() - 20]);
    assert!(cut.records > 600 && cut.damage.unwrap().contains("cut short"));
    let edited = summary(VERSION_1_LOG.replace(":503,", ":\"503\",").as_bytes());
    assert!(
        edited.records == 6
            && edited.damage.unwrap().starts_with("line 4 is a damaged record (invalid type")
    );
    assert_eq!(summary(format!("{{\"level\":\"INFO\"}}\n{VERSION_1_LOG}").as_bytes()).damage, None);
}

#[test]
fn a_version_1_log_is_read_whole_and_graded_with_its_hang_and_its_failures() {
    let mut options = by_model();
    options.slos[Slo::Ttft] = Some(millis(300.0));
    let report = serde_json::to_value(read(VERSION_1_LOG.as_bytes(), options)).unwrap();
    assert_eq!([&report["lines"], &report["skipped_lines"], &report["requests"]], [7, 0, 6]);
    // The buffered stream and the hang were slow, and the 503 is an error.
    let results = &report["groups"][0]["slo"]["ttft"];
    assert_eq!([&results["slow"], &results["error"]], [2, 1], "{results}");
    assert_eq!(report["groups"][0]["given_up"], 1);
}

#[test]
fn a_version_1_get_is_inference_only_if_it_was_streamed() {
    let get = |streamed, path: &str| RequestRecord {
        version: 1,
        method: "GET".into(),
        path: path.into(),
        streamed,
        ..stream("m", 1.0)
    };
    let requests = |record| json_of([record], by_model())["requests"].clone();
    assert_eq!([get(true, "/ask"), get(false, "/ask"), get(true, "/mcp")].map(requests), [1, 0, 0]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_value_in_a_line_causes_a_panic(
        changes in prop::collection::vec((0..60_usize, any::<prop::sample::Index>(), 0..8_usize), 0..200),
    ) {
        let values = [
            json!(0), json!(-1.5), json!(1e300), json!(u64::MAX), json!(null), json!("<é>"),
            json!("9999-12-31T23:59:59Z"), json!("1970-01-01T00:00:00Z"),
        ];
        let record = |second| RequestRecord { time: Timestamp(at(second)), ..stream("m", 5.0) };
        let mut lines = Vec::from_iter((0..60).map(|second| serde_json::to_value(record(second)).unwrap()));
        for (line, field, value) in changes {
            let mut changed = lines[line].clone();
            let fields = changed.as_object_mut().unwrap();
            let position = field.index(fields.len());
            *fields.values_mut().nth(position).unwrap() = values[value].clone();
            if RequestRecord::deserialize(&changed).is_ok() {
                lines[line] = changed;
            }
        }
        let log = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
        let by = vec![GroupBy::Cache, GroupBy::Class];
        let report = read(log.as_bytes(), Options { by, split: Some(at(30)), ..Options::default() });
        prop_assert_eq!(report.lines, 60);
        prop_assert!(serde_json::to_string(&report).is_ok() && !tables::of_groups(&report).is_empty());
        prop_assert!(!html::render(&report).contains("<é>"));
    }
}
