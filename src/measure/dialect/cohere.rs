//! Cohere's Chat API, version 2.

use super::{Dialect, Event, Reading};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "cohere",
    paths: &["/v2/chat"],
    streams_by_default: false,
    recognises,
    read,
    document_members: &["usage"],
    read_document: |document, reading| read_usage(document.get("usage"), reading),
};

fn recognises(event: Event) -> bool {
    let [kind, delta] = event.json.fields(["type", "delta"]);
    match kind.word() {
        "message-start" | "message-end" => true,
        // Other protocols use these names too, but none has a message in the delta.
        "content-start" | "content-delta" | "tool-plan-delta" | "tool-call-start" => {
            delta.get("message").is_object()
        }
        _ => false,
    }
}

fn read(event: Event, reading: &mut Reading) -> Option<()> {
    let [kind, delta] = event.json.object(["type", "delta"])?;
    match kind.word() {
        "content-start" | "content-delta" | "tool-plan-delta" | "tool-call-start"
        | "tool-call-delta" => {
            let [content, plan, call] =
                delta.get("message").fields(["content", "tool_plan", "tool_calls"]);
            let [text, thinking] = content.fields(["text", "thinking"]);
            reading.reasoning(thinking.or(plan));
            reading.answer(text);
            reading.function(call.get("function"));
        }
        "message-end" => {
            let [usage, finish, error] = delta.fields(["usage", "finish_reason", "error"]);
            read_usage(usage, reading);
            reading.failed |= error.is_set() || finish.word() == "ERROR";
            reading.end();
        }
        _ => {}
    }
    Some(())
}

/// `billed_units` is left alone: it omits the tokens that Cohere adds to a prompt.
fn read_usage(usage: Json, reading: &mut Reading) -> bool {
    let [tokens, cached] = usage.fields(["tokens", "cached_tokens"]);
    let [input, output, reasoning] =
        tokens.fields(["input_tokens", "output_tokens", "reasoning_tokens"]).map(Json::count);
    if tokens.is_object() {
        reading.usage.update(Usage { input, cached: cached.count(), output, reasoning });
    }
    tokens.is_object()
}
