//! What a provider says about a response: its id, and its queue and prefill times.

use super::*;

fn in_stream(path: &str, event: &str) -> Measurements {
    TestResponse::to(path, &[("content-type", SSE)]).read(10.0, sse(event)).end()
}

fn in_document(path: &str, document: &str) -> Measurements {
    let (request, headers) =
        (request_info(path, r#"{"stream":false}"#), [("content-type", "application/json")]);
    TestResponse::with(&request, &headers, MeasureOptions::default()).read(10.0, document).end()
}

#[test]
fn each_providers_times_are_read_in_its_own_unit_from_a_stream_or_a_document() {
    let chat = |fields| {
        let usage = r#""usage":{"prompt_tokens":9,"completion_tokens":1"#;
        format!(r#"{{"choices":[{{"delta":{{}}}}],{usage}{fields}}}"#)
    };
    let ollama = r#"{"done":true,"response":"","eval_count":1,"load_duration":2500000,"prompt_eval_duration":4e7}"#;
    let llama_cpp = r#"{"content":"","stop":true,"tokens_predicted":1,"timings":{"prompt_ms":7}}"#;
    for (path, json, queue, prefill) in [
        (CHAT, chat(r#"},"timings":{"prompt_ms":120.5}"#), None, Some(120.5)),
        (CHAT, chat(r#","queue_time":0.25,"prompt_time":1.5e-2}"#), Some(250.0), Some(15.0)),
        (CHAT, chat(r#"},"time_info":{"queue_time":0,"prompt_time":2}"#), Some(0.0), Some(2000.0)),
        (CHAT, chat(r#","queue_time":-0.1,"prompt_time":1e300}"#), None, None),
        (CHAT, chat(r#","queue_time":"1","prompt_time":null}"#), None, None),
        ("/api/generate", ollama.into(), Some(2.5), Some(40.0)),
        ("/completion", llama_cpp.into(), None, Some(7.0)),
    ] {
        for times in [in_stream, in_document].map(|read| read(path, &json).provider_times) {
            assert_eq!(
                [times.queue, times.prefill],
                [queue, prefill].map(|time| time.map(ms)),
                "{json}"
            );
        }
    }
    let groq = chat(r#"},"x_groq":{"usage":{"queue_time":0.5}}"#);
    assert_eq!(in_stream(CHAT, &groq).provider_times.queue, Some(ms(500.0)));
}

#[test]
fn a_streams_id_is_where_its_dialect_has_it() {
    for event in [
        r#"{"id":"r1","choices":[{"delta":{}}]}"#,
        r#"{"type":"message_start","message":{"id":"r1","type":"message"}}"#,
        r#"{"type":"response.created","response":{"id":"r1"}}"#,
        r#"{"type":"response.completed","response":{"id":"r1"}}"#,
        r#"{"candidates":[],"responseId":"r1"}"#,
        r#"{"type":"message-start","id":"r1","delta":{"message":{}}}"#,
        r#"{"event_type":"interaction.created","interaction":{"id":"r1"}}"#,
    ] {
        assert_eq!(in_stream(CHAT, event).response_id.as_deref(), Some("r1"), "{event}");
    }
}

#[test]
fn a_documents_id_is_kept_only_in_a_known_dialect() {
    for (document, id) in [
        (r#"{"id":"r1","usage":{"prompt_tokens":1,"completion_tokens":1}}"#, Some("r1")),
        (r#"{"id":"r1","type":"message","usage":{"input_tokens":1}}"#, Some("r1")),
        (r#"{"responseId":"r1","usageMetadata":{}}"#, Some("r1")),
        (r#"{"id":"a user's own","answer":"Hi"}"#, None),
    ] {
        assert_eq!(in_document("/ask", document).response_id.as_deref(), id, "{document}");
    }
}
