//! Cohere's Chat API, version 2.

use super::endpoint::Endpoint;
use super::{Dialect, GenAiNames, ParserState, StreamEvent};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "cohere",
    gen_ai: GenAiNames::chat(Some("cohere")),
    endpoints: &[Endpoint::new("/v2/chat")],
    fallback_request_id_headers: &["x-debug-trace-id"],
    matches_event,
    parse_event,
    document_fields: &["usage"],
    parse_document: |document, state| parse_usage(document.get("usage"), state),
    ..Dialect::DEFAULTS
};

fn matches_event(event: StreamEvent) -> bool {
    let [kind, delta] = event.json.fields(["type", "delta"]);
    // Other protocols use these names too, but with no such delta.
    match kind.as_raw_str() {
        "message-end" => delta.is_object(),
        "message-start" | "content-start" | "content-delta" | "tool-plan-delta"
        | "tool-call-start" => delta.get("message").is_object(),
        _ => false,
    }
}

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    let [kind, id, delta] = event.json.try_fields(["type", "id", "delta"])?;
    match kind.as_raw_str() {
        "message-start" => state.set_response_id(id),
        "content-start" | "content-delta" | "tool-plan-delta" | "tool-call-start"
        | "tool-call-delta" => {
            let [content, plan, call] =
                delta.get("message").fields(["content", "tool_plan", "tool_calls"]);
            let [text, thinking] = content.fields(["text", "thinking"]);
            state.add_reasoning(thinking.or(plan));
            state.add_answer(text);
            state.add_function_call(call.get("function"));
        }
        "message-end" => {
            let [usage, finish, error] = delta.fields(["usage", "finish_reason", "error"]);
            parse_usage(usage, state);
            state.set_error(error);
            state.set_finish_reason(finish);
            state.set_end_marker();
        }
        _ => {}
    }
    Some(())
}

/// `billed_units` is not used: it omits the tokens that Cohere adds to a prompt.
fn parse_usage(usage: Json, state: &mut ParserState) -> bool {
    let [tokens, cached] = usage.fields(["tokens", "cached_tokens"]);
    let [input, output, reasoning] =
        tokens.fields(["input_tokens", "output_tokens", "reasoning_tokens"]).map(Json::as_u64);
    if tokens.is_object() {
        let cached = cached.as_u64();
        state.usage.update(Usage { input, cached, cache_write: None, output, reasoning });
    }
    tokens.is_object()
}
