//! What is read from a request.

use super::*;

#[test]
fn only_top_level_members_count() {
    let body = r#"{"messages":[{"model":"inner","content":"\"model\":\"x\""}],"mod\u0065l":"m","n":{"stream":true}}"#;
    let found = asked(CHAT, body);
    assert_eq!((found.model.as_deref(), found.stream), (Some("m"), false));
}

#[test]
fn the_path_names_the_model_if_the_body_does_not() {
    for (path, model, stream) in [
        ("/v1beta/models/gemini-x:streamGenerateContent", "gemini-x", true),
        ("/v1/projects/p/publishers/anthropic/models/claude@1:rawPredict", "claude@1", false),
        ("/model/vendor.name-v1%3A0/converse-stream", "vendor.name-v1:0", true),
        ("/openai/deployments/mine/chat/completions", "mine", false),
    ] {
        let found = asked(path, "{}");
        assert_eq!((found.model.as_deref(), found.stream), (Some(model), stream));
    }
}

#[test]
fn the_response_names_the_model_before_its_first_token_if_the_request_does_not() {
    let mut reply = Reply::with(&asked(CHAT, "{}"), &[("content-type", SSE)], Settings::default());
    reply.read(1.0, WORD.replace("{\"choices", "{\"model\":\"served\",\"choices"));
    assert_eq!(reply.observed[0], Observation::Model("served".into()));
}

#[test]
fn ollama_streams_unless_told_not_to() {
    assert!(asked("/api/chat", r#"{"model":"m"}"#).stream);
    assert!(!asked("/api/chat", r#"{"model":"m","stream":false}"#).stream);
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
        assert_eq!(asked("/", body).reasoning_effort.as_deref(), Some("high"), "{body}");
    }
}

#[test]
fn a_huge_model_name_is_cut() {
    let model = asked(CHAT, &format!(r#"{{"model":"{}"}}"#, "m".repeat(1 << 20))).model.unwrap();
    assert_eq!(model, "m".repeat(MAX_NAME) + "…");
}
