//! Anthropic Messages, as also served by Vertex and, inside its own events, by Bedrock.

use super::{Dialect, Event, Reading};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "anthropic",
    paths: &["/v1/messages", ":streamRawPredict", ":rawPredict"],
    streams_by_default: false,
    recognises,
    read,
    document_members: &["type", "usage"],
    read_document,
};

pub fn recognises(event: Event) -> bool {
    let kind = event.json.get("type").word();
    kind.starts_with("content_block_")
        || matches!(kind, "message_start" | "message_delta" | "message_stop")
}

pub fn read(event: Event, reading: &mut Reading) -> Option<()> {
    let [kind, delta, block, message, usage] =
        event.json.object(["type", "delta", "content_block", "message", "usage"])?;
    match kind.word() {
        "content_block_delta" => {
            let [text, thinking, arguments] = delta.fields(["text", "thinking", "partial_json"]);
            reading.answer(text);
            reading.reasoning(thinking);
            reading.tool(arguments);
        }
        "content_block_start" => {
            let [kind, name, text, thinking] = block.fields(["type", "name", "text", "thinking"]);
            match kind.word() {
                "text" => reading.answer(text),
                "tool_use" | "server_tool_use" | "mcp_tool_use" => reading.tool(name),
                "thinking" | "redacted_thinking" => {
                    reading.reasoned = true;
                    reading.reasoning(thinking);
                }
                _ => {}
            }
        }
        "message_start" => {
            let [model, usage] = message.fields(["model", "usage"]);
            reading.model(model);
            read_usage(usage, reading);
        }
        "message_delta" => {
            reading.finish_reason(delta.get("stop_reason"));
            read_usage(usage, reading);
        }
        "message_stop" => reading.end(),
        "error" => reading.failed = true,
        _ => {}
    }
    Some(())
}

fn read_usage(usage: Json, reading: &mut Reading) {
    let [input, read, written, output, details] = usage.fields([
        "input_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "output_tokens",
        "output_tokens_details",
    ]);
    reading.input_in_parts(input, read, written);
    let reasoning = details.get("thinking_tokens").count();
    reading.usage.update(Usage { output: output.count(), reasoning, ..Usage::default() });
}

pub fn read_document(document: Json, reading: &mut Reading) -> bool {
    let [kind, usage] = document.fields(["type", "usage"]);
    let known = usage.get("input_tokens").exists() && matches!(kind.word(), "message" | "");
    if known {
        read_usage(usage, reading);
    }
    known
}
