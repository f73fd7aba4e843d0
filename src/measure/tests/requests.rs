//! What is read from a request.

use super::encodings::{CODECS, compress};
use super::*;

#[test]
fn only_top_level_members_count() {
    let body = r#"{"messages":[{"model":"inner","content":"\"model\":\"x\""}],"mod\u0065l":"m","n":{"stream":true}}"#;
    let found = request_info(CHAT, body);
    assert_eq!((found.model.as_deref(), found.stream_requested), (Some("m"), false));
}

#[test]
fn the_path_names_the_model_if_the_body_does_not() {
    for (path, model, stream) in [
        ("/v1beta/models/gemini-x:streamGenerateContent", "gemini-x", true),
        ("/v1/projects/p/publishers/anthropic/models/claude@1:rawPredict", "claude@1", false),
        ("/model/vendor.name-v1%3A0/converse-stream", "vendor.name-v1:0", true),
        ("/v2/models/mine/versions/1/generate_stream", "mine", true),
        ("/endpoints/mine/invocations-response-stream", "mine", true),
        ("/openai/deployments/mine/chat/completions", "mine", false),
    ] {
        let found = request_info(path, "{}");
        assert_eq!((found.model.as_deref(), found.stream_requested), (Some(model), stream));
    }
}

#[test]
fn the_response_names_the_model_before_its_first_token_if_the_request_does_not() {
    let mut response = TestResponse::with(
        &request_info(CHAT, "{}"),
        &[("content-type", SSE)],
        MeasureOptions::default(),
    );
    response.read(1.0, WORD.replace("{\"choices", "{\"model\":\"served\",\"choices"));
    assert_eq!(response.observed[0], Observation::Model("served".into()));
}

#[test]
fn ollama_streams_unless_told_not_to() {
    assert!(request_info("/api/chat", r#"{"model":"m"}"#).stream_requested);
    assert!(!request_info("/api/chat", r#"{"model":"m","stream":false}"#).stream_requested);
}

#[test]
fn the_reasoning_effort_is_found_in_each_spelling() {
    for body in [
        r#"{"reasoning_effort":"high"}"#,
        r#"{"reasoning":{"effort":"high"}}"#,
        r#"{"output_config":{"effort":"high"}}"#,
        r#"{"generationConfig":{"thinkingConfig":{"thinkingLevel":"high"}}}"#,
        r#"{"think":"high"}"#,
    ] {
        assert_eq!(request_info("/", body).reasoning_effort.as_deref(), Some("high"), "{body}");
    }
}

#[test]
fn a_huge_model_name_is_cut() {
    let model =
        request_info(CHAT, &format!(r#"{{"model":"{}"}}"#, "m".repeat(1 << 20))).model.unwrap();
    assert_eq!(model, "m".repeat(MAX_NAME_BYTES) + "…");
}

#[test]
fn a_providers_own_request_id_wins_over_a_gateways() {
    let id = |headers: &[(&'static str, &str)]| {
        let header =
            |&(name, value): &(_, &str)| (HeaderName::from_static(name), value.parse().unwrap());
        dialect::request_id(&headers.iter().map(header).collect()).cloned()
    };
    assert_eq!(id(&[("apim-request-id", "gateway"), ("request-id", "own")]).unwrap(), "own");
    assert_eq!(id(&[("apim-request-id", "gateway")]).unwrap(), "gateway");
    assert_eq!(id(&[("x-id", "unrelated")]), None);
}

#[test]
fn a_path_that_only_probe_knows_suggests_no_dialect() {
    let dialect = |path| request_info(path, STREAM).path_dialect.map(|dialect| dialect.name);
    assert_eq!(["/v1/messages", "/v1/threads/t/messages"].map(dialect), [Some("anthropic"), None]);
}

fn scan(header: (&str, &str), body: &[u8]) -> RequestInfo {
    let mut scanner = scanner(&[header]);
    for chunk in body.chunks(1000) {
        scanner.feed(chunk);
        while scanner.has_backlog() {
            scanner.resume();
        }
    }
    scanner.info(CHAT, "")
}

#[test]
fn a_compressed_body_is_read_and_its_length_is_the_decoded_one() {
    let body = format!(r#"{{"prompt":"{}","model":"m","stream":true}}"#, "word ".repeat(200_000));
    for (codec, encoding) in CODECS {
        let found =
            scan(("content-encoding", encoding), &compress(codec, &[body.as_bytes()]).concat());
        assert_eq!(found, request_info(CHAT, &body), "{codec}");
    }
}

#[test]
fn a_body_that_cannot_be_decoded_may_have_asked_for_a_stream() {
    let bomb = compress("zstd", &[&vec![b' '; 100 << 20], STREAM.as_bytes()]).concat();
    for (encoding, body) in [("zstd", &bomb[..]), ("gzip", STREAM.as_bytes()), ("lzma", b"x")] {
        let found = scan(("content-encoding", encoding), body);
        assert!(found.is_stream_unknown && found.model.is_none() && found.body_bytes < 20 << 20);
    }
}

#[test]
fn a_forms_fields_are_read_however_its_headers_are_spelled() {
    let form = "preamble\r\n--b\r\ncontent-type: text/plain\r\nCONTENT-DISPOSITION:form-data;Name=model\r\n\r\nm\r\n\
        --b\r\nContent-Disposition: form-data; filename=\"model\"; name=\"file\"\r\n\r\nx\r\n\
        --b\r\nContent-Disposition: form-data; name=\"model\"; filename=\"a\"\r\n\r\nx\r\n\
        --b\r\nContent-Disposition: form-data; name=\"stream\"\r\n\r\nTrue\r\n--b--";
    for content_type in
        ["multipart/form-data; boundary=b", "Multipart/Form-Data;charset=utf-8; Boundary=\"b\""]
    {
        let found = scan(("content-type", content_type), form.as_bytes());
        assert_eq!((found.model.as_deref(), found.stream_requested), (Some("m"), true));
    }
}
