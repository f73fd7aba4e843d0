//! Ollama's native chat and generate endpoints.

use super::{Dialect, Event, Reading};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "ollama",
    paths: &["/api/chat", "/api/generate"],
    streams_by_default: true,
    recognises,
    read,
    document_members: &COUNTS,
    read_document: read_usage,
};

const COUNTS: [&str; 2] = ["prompt_eval_count", "eval_count"];

fn recognises(event: Event) -> bool {
    let [done, message, response] = event.json.fields(["done", "message", "response"]);
    done.flag().is_some() && (message.is_object() || response.exists())
}

fn read(event: Event, reading: &mut Reading) -> Option<()> {
    let [message, response, thinking, done, model, error] =
        event.json.object(["message", "response", "thinking", "done", "model", "error"])?;
    let [content, chat_thinking, calls] = message.fields(["content", "thinking", "tool_calls"]);
    reading.reasoning(thinking.or(chat_thinking));
    reading.answer(response.or(content));
    calls.each(|call| reading.function(call.get("function")));
    reading.model(model);
    reading.error(error);
    if done.flag() == Some(true) {
        read_usage(event.json, reading);
        reading.end();
    }
    Some(())
}

fn read_usage(last: Json, reading: &mut Reading) -> bool {
    let [input, output] = last.fields(COUNTS).map(Json::count);
    reading.usage.update(Usage { input, output, ..Usage::default() });
    input.or(output).is_some()
}
