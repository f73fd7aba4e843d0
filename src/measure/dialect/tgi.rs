//! Text Generation Inference's native API, which sends one token in each event.

use http::HeaderMap;

use super::endpoint::{Endpoint, StreamMode};
use super::headers::header_value;
use super::{Dialect, GenAiNames, ParserState, StreamEvent};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "tgi",
    gen_ai: GenAiNames::text_completion(None),
    endpoints: &[Endpoint::new("/generate_stream").streams(StreamMode::Always)],
    housekeeping_suffixes: &["/chat_tokenize"],
    matches_event: |event| event.json.get("token").get("text").exists(),
    parse_event,
    document_fields: &["details", "generated_text"],
    parse_document,
    parse_headers,
    ..Dialect::DEFAULTS
};

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    let [token, whole_text, details, error] =
        event.json.try_fields(["token", "generated_text", "details", "error"])?;
    let [text, special] = token.fields(["text", "special"]);
    if special.as_bool() != Some(true) {
        state.add_answer(text);
    }
    parse_details(details, state);
    if error.has_content() {
        state.fail_with(event.json);
    }
    if whole_text.exists() {
        state.set_end_marker();
    }
    Some(())
}

fn parse_details(details: Json, state: &mut ParserState) {
    let [input, output, reason] =
        details.fields(["input_length", "generated_tokens", "finish_reason"]);
    state.usage.update(Usage {
        input: input.as_u64(),
        output: output.as_u64(),
        ..Usage::default()
    });
    state.set_finish_reason(reason);
}

fn parse_document(document: Json, state: &mut ParserState) -> bool {
    let [details, text] = document.fields(["details", "generated_text"]);
    parse_details(details, state);
    text.exists()
}

fn parse_headers(headers: &HeaderMap, state: &mut ParserState) {
    let [input, output] =
        ["x-prompt-tokens", "x-generated-tokens"].map(|name| header_value(headers, name).as_u64());
    state.usage.update(Usage { input, output, ..Usage::default() });
}
