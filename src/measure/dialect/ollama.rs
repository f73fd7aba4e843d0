//! Ollama's native chat and generate endpoints.

use serde_json::{Value, json};

use super::endpoint::{Endpoint, ProbeApi, ProbeParams, StreamMode};
use super::{Dialect, ParserState, StreamEvent};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "ollama",
    endpoints: &[
        Endpoint::new("/api/chat")
            .streams(StreamMode::ByDefault)
            .with_probe(ProbeApi::new(|params| probe_body(params, "messages", params.messages()))),
        Endpoint::new("/api/generate")
            .streams(StreamMode::ByDefault)
            .with_probe(ProbeApi::new(|params| probe_body(params, "prompt", params.prompt.into()))),
    ],
    reasoning_effort_path: &["think"],
    streams_json_lines: true,
    matches_event,
    parse_event,
    document_fields: &USAGE_FIELDS,
    parse_document: parse_usage,
    ..Dialect::DEFAULTS
};

const USAGE_FIELDS: [&str; 2] = ["prompt_eval_count", "eval_count"];

fn matches_event(event: StreamEvent) -> bool {
    let [done, message, response] = event.json.fields(["done", "message", "response"]);
    done.as_bool().is_some() && (message.is_object() || response.exists())
}

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    let [message, response, thinking, done, model, error] =
        event.json.try_fields(["message", "response", "thinking", "done", "model", "error"])?;
    let [content, chat_thinking, calls] = message.fields(["content", "thinking", "tool_calls"]);
    state.add_reasoning(thinking.or(chat_thinking));
    state.add_answer(response.or(content));
    calls.for_each(|call| state.add_function_call(call.get("function")));
    state.set_model(model);
    state.set_error(error);
    if done.as_bool() == Some(true) {
        parse_usage(event.json, state);
        state.set_end_marker();
    }
    Some(())
}

fn parse_usage(last: Json, state: &mut ParserState) -> bool {
    let [input, output] = last.fields(USAGE_FIELDS).map(Json::as_u64);
    state.usage.update(Usage { input, output, ..Usage::default() });
    input.or(output).is_some()
}

fn probe_body(params: &ProbeParams, input_field: &str, input: Value) -> Value {
    json!({
        "model": params.model,
        "stream": true,
        input_field: input,
        "options": {"num_predict": params.max_tokens},
    })
}
