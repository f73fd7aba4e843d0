//! The labels in a record, and the class that they select.

use serde_json::{Value, json};

use super::*;

const LABELS: &str = "labels: {team: {request_header: X-Team}, host: {request_header: host}, \
    key: {request_header: authorization, hash: true}, backend: {response_header: x-backend}}";
const CLASSES: &str = "slo: {ttft: 1s}, classes: [\
    {name: deep-batch, models: ['o*'], labels: {team: ['etl-*']}}, \
    {name: batch, labels: {team: ['etl-*', cron]}, slo: {ttft: 60s}}, \
    {name: anonymous, labels: {team: [unknown], key: [unknown]}}]";

fn request(target: &str, headers: &[(&str, &[u8])]) -> TestRequest {
    let head = http::Request::post(target);
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    TestRequest::with_head(Rc::new(policy_with(LABELS, CLASSES)), head)
}

fn label(name: &str, headers: &[(&str, &[u8])]) -> Value {
    json!(request("/v1/chat/completions", headers).end(0, Event::Shutdown).labels[name])
}

#[test]
fn each_label_is_read_from_its_own_side() {
    let mut request =
        request("http://llm.test/chat", &[("x-team", b"a"), ("x-backend", b"forged")]);
    assert_eq!(label("backend", &[("x-backend", b"forged")]), Value::Null);
    let mut head = response_head(500);
    for name in ["x-team", "x-backend"] {
        head.headers.insert(name, "gpu-2".parse().unwrap());
    }
    let record = request.send(STREAM).on(5, Event::ResponseHead(&head)).end(5, Event::ResponseEnd);
    let labels = json!({"team": "a", "host": "llm.test", "key": null, "backend": "gpu-2"});
    assert_eq!(json!(record.labels), labels);
}

#[test]
fn a_value_is_the_first_header_as_bounded_text() {
    assert_eq!(label("team", &[("x-team", b" a\t"), ("x-team", b"b")]), "a");
    assert_eq!(label("team", &[("x-team", b" ")]), Value::Null);
    assert_eq!(label("team", &[("x-team", b"caf\xe9")]), "caf\u{fffd}");
    assert_eq!(label("team", &[("x-team", &[b'a'; 9000])]), "a".repeat(256) + "…");
}

#[test]
fn a_key_has_one_hash_with_its_scheme_or_without() {
    for header in ["abc", "Bearer abc", "bearer   abc "] {
        // FIPS 180-2 gives the SHA-256 of "abc".
        assert_eq!(label("key", &[("authorization", header.as_bytes())]), "ba7816bf");
    }
}

#[test]
fn a_class_needs_its_models_and_all_of_its_labels() {
    for (header, model, class) in [
        (("x-team", "etl-1"), r#""o3""#, "deep-batch"),
        (("x-team", "cron"), r#""o3""#, "batch"),
        (("x-team", "etl-1"), r#""m""#, "batch"),
        (("x-team", "etl-1"), "null", "batch"),
        (("x-team", "chat"), r#""o3""#, "default"),
        (("authorization", "k"), r#""m""#, "default"),
        (("accept", "*/*"), r#""m""#, "anonymous"),
    ] {
        let mut request = request("/v1/chat/completions", &[(header.0, header.1.as_bytes())]);
        request.send(&format!(r#"{{"stream":true,"model":{model}}}"#));
        let record =
            request.head(5, 200).chunk(2000, WORD).chunk(2000, DONE).end(2000, Event::ResponseEnd);
        assert_eq!((&*record.class, record.slo_missed.is_empty()), (class, class == "batch"));
    }
}

#[test]
fn a_model_that_only_the_response_names_stays_in_the_callers_class() {
    let mut request = request("/v1/chat/completions", &[("x-team", b"etl-1")]);
    request
        .send("{}")
        .head(5, 200)
        .chunk(9, &WORD.replace("{\"choices", "{\"model\":\"o3\",\"choices"));
    assert_eq!(request.models, ["o3 in class 2", "o3 accepted"]);
}

#[test]
fn a_request_that_is_no_inference_has_labels_and_the_default_class() {
    let record = request("/health", &[("x-team", b"cron")]).end(0, Event::Shutdown);
    assert_eq!((&*record.class, record.labels["team"].as_deref()), ("default", Some("cron")));
}

#[test]
fn a_turn_has_its_sockets_labels_and_their_class_unless_a_reload_has_changed_a_label() {
    let mut socket = request("/v1/responses", &[("x-team", b"cron")]);
    socket.connect(0).head_with(5, 101, "x-backend", "gpu-2");
    let turn = |labels: &str| {
        let (policy, now) = (Rc::new(policy_with(labels, CLASSES)), on_time(socket.start));
        let turn = socket.request.new_turn(policy, Default::default(), now, SystemTime::UNIX_EPOCH);
        let record = TestRequest::wrap(turn, socket.start).end(9, Event::Shutdown);
        (record.class, json!(record.labels["backend"]))
    };
    assert_eq!(turn(LABELS), ("batch".into(), json!("gpu-2")));
    assert_eq!(turn(&LABELS.replace("x-backend", "x-backend, hash: true")).1, Value::Null);
}
