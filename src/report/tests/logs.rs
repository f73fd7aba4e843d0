//! Logs as people keep them.

use std::io::Write;

use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::config::Slo;
use crate::record::Arrivals;
use crate::report::{html, tables};

const VERSION_1_LOG: &str = include_str!("../../../tests/data/compatibility/requests.jsonl");

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn clean_log() -> String {
    let flagged = RequestRecord {
        arrivals: Some(Box::new(Arrivals {
            start: millis(1.0),
            slot_width: millis(2.0),
            counts: vec![3],
        })),
        labels: [("team".into(), Some("a \"{\\".into()))].into(),
        input_tokens: Some(7),
        ..stream("é", 200.0)
    };
    log_of([stream("m", 100.0), flagged])
}

#[track_caller]
fn assert_reads_as_clean(log: &[u8], skipped: u64) {
    let groups = |report: &Report| serde_json::to_value(&report.analysis.groups).unwrap();
    let (report, clean) = (read(log, by_model()), read(clean_log().as_bytes(), by_model()));
    let start = String::from_utf8_lossy(&log[..log.len().min(200)]);
    assert_eq!(groups(&report), groups(&clean), "{start}");
    assert_eq!((report.logs.skipped_lines, report.logs.warnings), (skipped, Vec::new()), "{start}");
}

#[test]
fn a_log_gives_the_same_groups_however_it_was_saved() {
    let clean = clean_log();
    let (first, second) = clean.split_at(clean.find('\n').unwrap() + 1);
    let (start, rest) = clean.split_at(100);
    let for_windows = format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| for_windows.encode_utf16().flat_map(bytes).collect();
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    for (log, skipped) in [
        (gzip(&clean), 0),
        ([gzip(start), vec![0; 3], gzip(rest), vec![0; 512]].concat(), 0),
        ([zstd(start), zstd(rest)].concat(), 0),
        (for_windows.clone().into(), 0),
        (utf16(u16::to_le_bytes), 0),
        (utf16(u16::to_be_bytes), 0),
        (clean.replace('\n', "\r").into(), 0),
        (clean.trim_end().into(), 0),
        (clean.replace("T12:00:00.000Z", " 17:30:00+05:30").into(), 0),
        ([b"\xff stdout F ", first.as_bytes(), b"{pod=\"a} ", second.as_bytes()].concat(), 0),
        (format!("listening\n{{\"level\":\"INFO\",\"duration_ms\":1}}\n{clean}").into(), 2),
        (format!("{first}{}\n{second}", "x".repeat(9 << 20)).into(), 1),
    ] {
        assert_reads_as_clean(&log, skipped);
    }
}

#[test]
fn a_record_is_found_wherever_a_collector_has_put_it() {
    let clean = clean_log();
    let parsed = |line: &str| serde_json::from_str::<Value>(line).unwrap();
    let as_floats = |line: &str| {
        parsed(&line.replace(":200,", ":200.0,").replace(":2,", ":2.0,").replace("[3]", "[3.0]"))
    };
    let without_nulls = |line: &str| {
        let mut record = parsed(line);
        record.as_object_mut().unwrap().retain(|_, value| !value.is_null() && *value != json!([]));
        record
    };
    let merged = |line: &str| {
        let mut record = parsed(line);
        (record["log"], record["kubernetes"]) = (line.into(), json!({"pod": "a"}));
        record
    };
    let wrappers: [&dyn Fn(&str) -> Value; 8] = [
        &parsed,
        &as_floats,
        &without_nulls,
        &merged,
        &|line| json!({"id": 1, "payload": parsed(line), "time": "now"}),
        &|line| json!({"log": format!("{line}\n"), "stream": "stdout"}),
        &|line| json!(["1796126400", format!("stdout F {line}")]),
        &|line| json!({"message": json!({"log": line}).to_string()}),
    ];
    for wrap in wrappers {
        let entries = Vec::from_iter(clean.lines().map(wrap));
        let document = json!({"data": {"entries": entries}});
        let lines = String::from_iter(entries.iter().map(|entry| format!("{entry}\n")));
        let indented = String::from_iter(entries.iter().map(|entry| format!("{entry:#}\n")));
        for log in [lines, indented, document.to_string(), format!("{document:#}")] {
            assert_reads_as_clean(log.as_bytes(), 0);
        }
    }
}

#[test]
fn a_document_of_many_megabytes_on_one_line_is_read_whole() {
    let log = log_of((0..8000).map(|_| stream("m", 1.0)));
    let report =
        read(json!({"lines": Vec::from_iter(log.lines())}).to_string().as_bytes(), by_model());
    assert_eq!((report.analysis.requests, report.logs.warnings.len()), (8000, 0));
}

#[test]
fn a_read_that_ends_inside_a_character_or_at_a_bad_byte_loses_nothing() {
    let log = ["€".repeat(2_000_000).as_bytes(), b"\xff\n", clean_log().as_bytes()].concat();
    assert_reads_as_clean(&log, 1);
}

#[test]
fn damage_is_named_in_every_output_and_the_rest_is_read() {
    let (many, clean) = (log_of((0..700).map(|_| stream("m", 1.0))), clean_log());
    let packed = gzip(&many);
    let mut corrupt = packed.clone();
    corrupt[packed.len() - 6] ^= 1;
    for (log, requests, warning) in [
        (packed[..packed.len() - 20].to_vec(), 600, "log: the compressed file is cut short"),
        (corrupt, 600, "log: the compressed file is damaged"),
        (format!("{clean}{}", &clean[..9]).into(), 2, "log: it is cut short"),
        (format!("{}{clean}", &clean[..80]).into(), 2, "log: line 1 is a damaged record"),
        (clean[80..].into(), 1, "log: line 1 is a damaged record"),
        (
            VERSION_1_LOG.replace(":503,", ":\"503\",").into(),
            5,
            "log: line 4 is a damaged record (invalid type",
        ),
    ] {
        let report = read(&log, by_model());
        assert!(report.analysis.requests >= requests, "{warning}");
        assert!(report.logs.warnings[0].starts_with(warning), "{:?}", report.logs.warnings);
        assert!(
            report.findings[0].text.contains(warning) && html::render(&report).contains(warning)
        );
    }
}

#[test]
fn a_record_that_is_given_twice_counts_once_and_equal_rejections_each_count() {
    let rejection = |time| {
        serde_json::to_string(&starting(time, unanswered(Outcome::Rejected, Some(503), 0.01)))
            .unwrap()
            + "\n"
    };
    let log = clean_log() + &rejection(1.0).repeat(3) + &rejection(2.0).repeat(2);
    let in_a_wrapper = json!(Vec::from_iter(log.lines())).to_string();
    let mut builder = ReportBuilder::new(by_model());
    for copy in [log.repeat(2), in_a_wrapper] {
        builder.read("log", copy.as_bytes()).unwrap();
    }
    let report = builder.finish().unwrap();
    assert_eq!(
        [report.logs.lines, report.logs.duplicate_lines, report.analysis.requests],
        [21, 14, 7]
    );
}

#[test]
fn a_version_1_log_is_read_whole_and_graded_with_its_hang_and_its_failures() {
    let options = with_slo(Slo::Ttft, 300.0);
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
        let record = |second: u8| starting(second.into(), RequestRecord { attempt: Some(2), ..stream("m", 5000.0) });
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
        let report = read(log.as_bytes(), Options { by, split: Some(at(30.0)), ..Options::default() });
        prop_assert_eq!(report.logs.lines, 60);
        prop_assert!(serde_json::to_string(&report).is_ok() && !tables::of_groups(&report.analysis).is_empty());
        prop_assert!(!html::render(&report).contains("<é>"));
    }

    #[test]
    fn no_text_before_a_record_hides_it_or_causes_a_panic(text in r#"[{}\[\]":,\\ \na1é€]{0,60}"#) {
        let report = read(format!("{text}\n{}", clean_log()).as_bytes(), by_model());
        prop_assert_eq!(report.analysis.requests, 2);
    }
}

#[test]
fn zeros_are_damage_unless_they_begin_a_log_that_was_truncated_in_place() {
    let (zeros, log) = ("\0".repeat(5000), clean_log());
    assert_reads_as_clean(format!("{zeros}{log}").as_bytes(), 0);
    let report = read(log.replacen('\n', &format!("\n{zeros}"), 1).as_bytes(), by_model());
    assert_eq!(report.logs.warnings, ["log: line 2 is a damaged record"]);
    assert_eq!(report.analysis.requests, 2);
}
