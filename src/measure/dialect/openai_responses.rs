//! OpenAI Responses. Only deltas are output: every `.done` event repeats what came before.

use serde_json::{Value, json};

use super::endpoint::{Endpoint, ProbeApi, ProbeParams};
use super::{Dialect, ParserState, StreamEvent, openai_chat};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "openai-responses",
    endpoints: &[Endpoint::new("/responses")
        .with_probe(ProbeApi { key_header: openai_chat::key_header, ..ProbeApi::new(probe_body) })],
    reasoning_effort_path: &["reasoning", "effort"],
    matches_event: |event| event.json.get("type").as_raw_str().starts_with("response."),
    parse_event,
    document_fields: &["object", "usage"],
    parse_document,
    error_message_pointers: &["/response/error/message"],
    ..Dialect::DEFAULTS
};

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    let [kind, delta, item, response, error] =
        event.json.try_fields(["type", "delta", "item", "response", "error"])?;
    state.set_error(error);
    match kind.as_raw_str().strip_prefix("response.").unwrap_or(kind.as_raw_str()) {
        "output_text.delta" | "refusal.delta" | "audio.transcript.delta" => state.add_answer(delta),
        "audio.delta" => state.add_media(delta),
        "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
            state.add_reasoning(delta);
        }
        "function_call_arguments.delta"
        | "custom_tool_call_input.delta"
        | "mcp_call_arguments.delta"
        | "code_interpreter_call_code.delta"
        | "shell_call_command.delta"
        | "apply_patch_call_operation_diff.delta" => state.add_tool_part(delta),
        "output_item.added" => {
            let [kind, name] = item.fields(["type", "name"]);
            state.has_reasoned |= kind.as_raw_str() == "reasoning";
            state.add_tool_part(name);
        }
        "created" => state.set_model(response.get("model")),
        ending @ ("completed" | "incomplete" | "failed") => {
            let [model, usage, error] = response.fields(["model", "usage", "error"]);
            state.set_model(model);
            parse_usage(usage, state);
            state.has_failed |= ending == "failed" || error.has_content();
            state.set_end_marker();
        }
        "error" => state.has_failed = true,
        _ => {}
    }
    Some(())
}

fn parse_usage(usage: Json, state: &mut ParserState) {
    let [input, input_details, output, output_details] = usage.fields([
        "input_tokens",
        "input_tokens_details",
        "output_tokens",
        "output_tokens_details",
    ]);
    state.usage.update(Usage {
        input: input.as_u64(),
        cached: input_details.get("cached_tokens").as_u64(),
        output: output.as_u64(),
        reasoning: output_details.get("reasoning_tokens").as_u64(),
    });
}

fn parse_document(document: Json, state: &mut ParserState) -> bool {
    let [object, usage] = document.fields(["object", "usage"]);
    let is_known = object.as_raw_str() == "response" || usage.get("input_tokens_details").exists();
    if is_known {
        parse_usage(usage, state);
    }
    is_known
}

fn probe_body(params: &ProbeParams) -> Value {
    json!({
        "model": params.model,
        "stream": true,
        "input": params.prompt,
        "max_output_tokens": params.max_tokens,
    })
}
