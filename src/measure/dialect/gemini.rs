//! Gemini and Vertex `generateContent`, whether framed as SSE or as a JSON array.

use serde_json::{Value, json};

use super::endpoint::{Endpoint, ProbeApi, ProbeParams, StreamMode, bearer_header};
use super::{Dialect, ParserState, StreamEvent};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "gemini",
    endpoints: &[
        Endpoint::new(":streamGenerateContent").streams(StreamMode::Always).with_probe(PROBE),
        // Some clients percent-encode the colon.
        Endpoint::new("streamGenerateContent").streams(StreamMode::Always),
        Endpoint::new(":generateContent"),
    ],
    model_in_path,
    reasoning_effort_path: &["generationConfig", "thinkingConfig", "thinkingLevel"],
    matches_event,
    parse_event,
    // An error comes as bare JSON between the events, on one line or on several.
    sse_error_fields: &["\"error\"", "{\"error\""],
    document_fields: &["usageMetadata", "modelVersion"],
    parse_document,
    error_message_pointers: &["/0/error/message"],
    may_answer_in_one_event: true,
    ..Dialect::DEFAULTS
};

const PROBE: ProbeApi =
    ProbeApi { key_header, has_model_in_body: false, ..ProbeApi::new(probe_body) };

/// Also covers the other publishers' models that Vertex serves, under `:rawPredict`.
fn model_in_path(path: &str) -> Option<&str> {
    let (_, call) = path.rsplit_once("/models/")?;
    let (model, method) = call.rsplit_once(':').or_else(|| call.rsplit_once("%3A"))?;
    (method.ends_with("Content") || method.ends_with("Predict")).then_some(model)
}

fn matches_event(event: StreamEvent) -> bool {
    let [candidates, usage, feedback] =
        event.json.fields(["candidates", "usageMetadata", "promptFeedback"]);
    candidates.is_array() || usage.is_object() || feedback.is_object()
}

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    let [candidates, usage, model, feedback, error] = event.json.try_fields([
        "candidates",
        "usageMetadata",
        "modelVersion",
        "promptFeedback",
        "error",
    ])?;
    candidates.for_each(|candidate| {
        let [content, finish] = candidate.fields(["content", "finishReason"]);
        content.get("parts").for_each(|part| parse_part(part, state));
        if finish.as_raw_str() != "FINISH_REASON_UNSPECIFIED" {
            state.set_finish_reason(finish);
        }
    });
    state.set_finish_reason(feedback.get("blockReason"));
    state.set_model(model);
    state.set_error(error);
    parse_usage(usage, state);
    Some(())
}

fn parse_part(part: Json, state: &mut ParserState) {
    let [text, thought, media, call, code] =
        part.fields(["text", "thought", "inlineData", "functionCall", "executableCode"]);
    if thought.as_bool() == Some(true) {
        state.add_reasoning(text);
    } else {
        state.add_answer(text);
    }
    state.add_media(media.get("data"));
    for part in call.fields(["name", "args", "partialArgs"]) {
        state.add_tool_part(part);
    }
    state.add_tool_part(code.get("code"));
}

fn parse_usage(usage: Json, state: &mut ParserState) {
    let [input, cached, answer, thoughts] = usage
        .fields([
            "promptTokenCount",
            "cachedContentTokenCount",
            "candidatesTokenCount",
            "thoughtsTokenCount",
        ])
        .map(Json::as_u64);
    // The answer's count excludes the thoughts, and an event may omit either count.
    let before = state.usage;
    let answer_before = before.output.map(|all| all.saturating_sub(before.reasoning.unwrap_or(0)));
    let reasoning = thoughts.or(before.reasoning);
    let output = answer.or(answer_before).into_iter().chain(reasoning).reduce(|sum, n| sum + n);
    state.usage.update(Usage { input, cached, output, reasoning });
}

fn parse_document(document: Json, state: &mut ParserState) -> bool {
    let [usage, model] = document.fields(["usageMetadata", "modelVersion"]);
    state.set_model(model);
    parse_usage(usage, state);
    usage.exists()
}

fn key_header(url: &str, key: &str) -> (&'static str, String) {
    let is_vertex = url.contains("/projects/");
    if is_vertex { bearer_header(key) } else { ("x-goog-api-key", key.to_owned()) }
}

fn probe_body(params: &ProbeParams) -> Value {
    json!({
        "contents": [{"role": "user", "parts": [{"text": params.prompt}]}],
        "generationConfig": {"maxOutputTokens": params.max_tokens},
    })
}
