//! AWS Bedrock: Converse, and Invoke, which wraps each model's own events in base64.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::{Dialect, Event, Reading, anthropic, openai_chat};
use crate::measure::Usage;
use crate::measure::json::{Json, lossy};

pub static DIALECT: Dialect = Dialect {
    name: "bedrock",
    paths: &["/converse-stream", "/converse", "/invoke-with-response-stream"],
    streams_by_default: false,
    recognises,
    read,
    document_members: &["usage"],
    read_document,
};

const CONVERSE_EVENTS: [&str; 4] =
    ["contentBlockDelta", "contentBlockStart", "messageStop", "metadata"];

fn recognises(event: Event) -> bool {
    match event.name {
        b"chunk" => event.json.get("bytes").exists(),
        b"metadata" => event.json.get("usage").get("inputTokens").exists(),
        name => {
            name.starts_with(b"contentBlock") || matches!(name, b"messageStart" | b"messageStop")
        }
    }
}

fn read(event: Event, reading: &mut Reading) -> Option<()> {
    if event.name != b"chunk" {
        return read_converse(event, reading);
    }
    let inner = BASE64_STANDARD.decode(event.json.get("bytes").text()).ok()?;
    read_invoke(Json::new(&lossy(&inner)), reading)
}

fn read_converse(event: Event, reading: &mut Reading) -> Option<()> {
    let [delta, start, stop_reason, usage] =
        event.json.object(["delta", "start", "stopReason", "usage"])?;
    match event.name {
        b"contentBlockDelta" => {
            let [text, reasoning, tool] = delta.fields(["text", "reasoningContent", "toolUse"]);
            reading.answer(text);
            reading.reasoned |= reasoning.exists();
            reading.reasoning(reasoning.get("text"));
            reading.tool(tool.get("input"));
        }
        b"contentBlockStart" => reading.tool(start.get("toolUse").get("name")),
        b"messageStop" => reading.finish_reason(stop_reason),
        b"metadata" => {
            read_usage(usage, reading);
            reading.end();
        }
        _ => {}
    }
    Some(())
}

fn read_invoke(json: Json, reading: &mut Reading) -> Option<()> {
    let [kind, choices, metrics] =
        json.object(["type", "choices", "amazon-bedrock-invocationMetrics"])?;
    let event = Event { name: b"", json };
    if kind.word() == "error" || anthropic::recognises(event) {
        anthropic::read(event, reading)?;
    } else if choices.exists() {
        openai_chat::read(event, reading)?;
        // Some models put each piece in `message`, where Chat has it only in a whole reply.
        choices.each(|choice| {
            let [delta, message] = choice.fields(["delta", "message"]);
            if !delta.exists() {
                reading.answer(message.get("content"));
            }
        });
    } else {
        // Nova sends Converse's events, each under its name.
        for (name, json) in CONVERSE_EVENTS.into_iter().zip(json.fields(CONVERSE_EVENTS)) {
            if json.exists() {
                read_converse(Event { name: name.as_bytes(), json }, reading)?;
            }
        }
        read_plain_text(json, reading);
    }
    if metrics.exists() {
        read_usage(metrics, reading);
        reading.end();
    }
    Some(())
}

/// Titan, Llama, Mistral, Cohere and early Claude differ only in what they call their text.
fn read_plain_text(json: Json, reading: &mut Reading) {
    for text in json.fields(["outputText", "generation", "text", "completion"]) {
        reading.answer(text);
    }
    for list in json.fields(["outputs", "generations"]) {
        list.each(|output| {
            let [text, stop_reason] = output.fields(["text", "stop_reason"]);
            reading.answer(text);
            reading.finish_reason(stop_reason);
        });
    }
    for reason in json.fields(["completionReason", "stop_reason", "finish_reason"]) {
        reading.finish_reason(reason);
    }
}

/// Converse and Invoke spell the same counts differently, and Nova mixes the two.
fn read_usage(usage: Json, reading: &mut Reading) {
    let count =
        |spellings| usage.fields::<2>(spellings).into_iter().fold(Json::default(), Json::or);
    reading.input_in_parts(
        count(["inputTokens", "inputTokenCount"]),
        count(["cacheReadInputTokens", "cacheReadInputTokenCount"]),
        count(["cacheWriteInputTokens", "cacheWriteInputTokenCount"]),
    );
    let output = count(["outputTokens", "outputTokenCount"]).count();
    reading.usage.update(Usage { output, ..Usage::default() });
}

fn read_document(document: Json, reading: &mut Reading) -> bool {
    let usage = document.get("usage");
    let known = usage.get("inputTokens").exists();
    if known {
        read_usage(usage, reading);
    }
    known
}
