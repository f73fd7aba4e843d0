//! What users rely on keeps working: their config files, and every public name.
//!
//! `tests/data/compatibility` holds what earlier builds accepted and printed. It must never be
//! edited to make a test pass. The tests of `record` check each field of its request logs.

use std::collections::BTreeSet;
use std::fs;
use std::process::{ExitCode, Stdio};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::*;

const NAMES: &str = include_str!("../data/compatibility/interface.json");

/// The library's one public item.
const _: fn() -> ExitCode = streamgauge::run;

#[track_caller]
fn assert_none_missing(kind: &str, present: &BTreeSet<String>) {
    let names: Value = serde_json::from_str(NAMES).unwrap();
    let mut required: BTreeSet<String> = serde_json::from_value(names[kind].clone()).unwrap();
    required.retain(|name| cfg!(target_os = "linux") || !name.starts_with("process_"));
    assert!(!required.is_empty());
    assert_eq!(Vec::from_iter(required.difference(present)), [""; 0], "missing from {kind}");
}

/// Sends requests that between them give every series and log field a value, and returns their log.
fn send_traffic(rig: &Rig) -> Vec<Value> {
    let usage = json!({"id": "r-1", "model": "m-1", "usage": {
        "prompt_tokens": 10, "cached_tokens": 8, "completion_tokens": 12, "reasoning_tokens": 0,
    }});
    let mut paced = rig.stream();
    for _ in 0..12 {
        sleep(Duration::from_millis(10));
        paced.relay(WORD);
    }
    paced.relay(format!("data: {usage}\n\n")).finish();

    let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
    upstream.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}");
    client.message();

    let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
    upstream.send("not HTTP\r\n\r\n");
    client.message();

    let mut client = rig.proxy.send(&post("/health", ""));
    let mut upstream = rig.upstream.accept();
    upstream.message();
    upstream.send(EMPTY);
    client.head();
    (0..4).map(|_| rig.proxy.record()).collect()
}

#[test]
fn every_series_and_log_field_is_still_there() {
    let slo = "slo: {ttft: 1h, time_to_answer: 1h, tpot: 1h, max_gap: 1h, duration: 1h}";
    let rig = Rig::with("", slo);
    let records = send_traffic(&rig);

    let mut series = BTreeSet::new();
    for line in rig.proxy.admin("/metrics").1.lines().filter(|line| !line.starts_with('#')) {
        let mut parts = line.rsplit_once(' ').unwrap().0.split(['{', ',', '}']);
        let name = parts.next().unwrap();
        series.insert(name.to_owned());
        for (label, value) in parts.filter_map(|pair| pair.split_once('=')) {
            series.insert(format!("{name} {label}"));
            series.insert(format!("{name} {label}={}", value.trim_matches('"')));
        }
    }
    assert_none_missing("series", &series);

    let mut fields = BTreeSet::new();
    for (field, value) in records.iter().flat_map(|record| record.as_object().unwrap()) {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "bool",
            Value::Number(_) => "number",
            Value::String(_) => "str",
            Value::Array(_) => "list",
            Value::Object(_) => "dict",
        };
        fields.extend([field.clone(), format!("{field}: {kind}")]);
    }
    assert_none_missing("log", &fields);
}

#[test]
fn every_command_and_flag_is_still_there() {
    let mut flags = BTreeSet::new();
    for name in ["serve", "check", "demo", "probe", "report", "completions"] {
        let help =
            String::from_utf8(command().args([name, "--help"]).output().unwrap().stdout).unwrap();
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let words = options.flat_map(|line| line.split([' ', ',']));
        flags.extend(
            words.filter(|word| word.starts_with('-')).map(|flag| format!("{name} {flag}")),
        );
    }
    assert_none_missing("flags", &flags);
}

/// The path to each field of a JSON document, by way of the first item of each array.
fn field_paths(value: &Value, path: &str) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for (key, inner) in value.as_object().into_iter().flatten() {
        paths.insert(format!("{path}.{key}"));
        paths.extend(field_paths(inner, &format!("{path}.{key}")));
    }
    paths.extend(value.get(0).iter().flat_map(|first| field_paths(first, &format!("{path}[]"))));
    paths
}

fn report(log: &str, flags: &[&str]) -> Value {
    let log = format!("tests/data/compatibility/{log}");
    let output = command().args(["report", &log, "--json"]).args(flags).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn every_field_of_reports_json_is_still_there() {
    let flags = ["--slo", "ttft=1s", "--split", "2026-12-30T06:00:51Z"];
    assert_none_missing("report", &field_paths(&report("requests-2.jsonl", &flags), ""));
}

#[test]
fn a_log_of_each_version_opens_whole() {
    for (log, lines, inference) in [("requests.jsonl", 7, 6), ("requests-2.jsonl", 11, 10)] {
        let report = report(log, &[]);
        let counts = ["lines", "skipped_lines", "requests"].map(|key| &report[key]);
        assert_eq!(counts, [lines, 0, inference], "{log}");
    }
}

#[test]
fn every_field_of_probes_json_is_still_there() {
    let server = Upstream::new();
    let arguments = ["probe", &server.url(), "-m", "m", "-n", "1", "--json"];
    let probe =
        command().args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut connection = server.accept();
    connection.message();
    connection.send(SSE_HEAD);
    for event in [WORD; 40].into_iter().chain([END]) {
        sleep(Duration::from_millis(10));
        connection.send_chunk(event.as_bytes());
    }
    let report = serde_json::from_slice(&probe.wait_with_output().unwrap().stdout).unwrap();
    assert_none_missing("probe", &field_paths(&report, ""));
}

#[test]
fn every_alert_and_recording_rule_is_still_there() {
    let rules = fs::read_to_string("deploy/prometheus/rules.yaml").unwrap();
    let rules: Value = serde_yaml::from_str(&rules).unwrap();
    let groups = rules["groups"].as_array().unwrap();
    let rules = groups.iter().flat_map(|group| group["rules"].as_array().unwrap());
    let names = rules.filter_map(|rule| rule["alert"].as_str().or(rule["record"].as_str()));
    assert_none_missing("rules", &names.map(str::to_owned).collect());
}

#[test]
fn every_chart_value_is_still_there() {
    fn assert_has_keys(current: &Value, required: &Value, path: &str) {
        for (key, inner) in required.as_object().into_iter().flatten() {
            let path = format!("{path}.{key}");
            assert_has_keys(
                current.get(key).unwrap_or_else(|| panic!("{path} is gone")),
                inner,
                &path,
            );
        }
    }

    let [current, required] = ["deploy/helm/streamgauge", "tests/data/compatibility"]
        .map(|folder| fs::read_to_string(format!("{folder}/values.yaml")).unwrap())
        .map(|text| serde_yaml::from_str(&text).unwrap());
    assert_has_keys(&current, &required, "");
}

#[test]
fn the_configs_with_every_key_of_format_1_are_still_valid() {
    let certificates = Certificates::new();
    fs::copy(certificates.path("cert.pem"), certificates.path("ca.pem")).unwrap();
    for (name, base_url) in
        [("config.yaml", "https://llm.test:8484/one"), ("config-more.yaml", "127.0.0.1:8443")]
    {
        let config = certificates.path(name);
        fs::copy(format!("tests/data/compatibility/{name}"), &config).unwrap();
        let output = command().args(["check", "--config", &config]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && said.contains(base_url), "{said}");
    }
}
