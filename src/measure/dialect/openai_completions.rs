//! OpenAI's legacy Completions: the same events as Chat, but with the output in `choices[].text`.

use serde_json::{Value, json};

use super::endpoint::{Endpoint, ProbeApi, ProbeParams};
use super::{Dialect, GenAiNames, StreamEvent, openai_chat};

pub static DIALECT: Dialect = Dialect {
    name: "openai-completions",
    gen_ai: GenAiNames::text_completion(Some("openai")),
    endpoints: &[Endpoint::new("/completions")
        .with_probe(ProbeApi { key_header: openai_chat::key_header, ..ProbeApi::new(probe_body) })],
    matches_event,
    parse_event: openai_chat::parse_event,
    parse_document: openai_chat::parse_document,
    ..Dialect::DEFAULTS
};

fn matches_event(event: StreamEvent) -> bool {
    let mut has_text = false;
    event.json.get("choices").for_each(|choice| {
        let [text, delta] = choice.fields(["text", "delta"]);
        has_text |= text.exists() && !delta.exists();
    });
    has_text
}

fn probe_body(params: &ProbeParams) -> Value {
    json!({
        "model": params.model,
        "stream": true,
        "stream_options": {"include_usage": true},
        "prompt": params.prompt,
        "max_tokens": params.max_tokens,
    })
}
