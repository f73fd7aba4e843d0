//! Gemini's Interactions API.

use super::endpoint::Endpoint;
use super::{Dialect, GenAiNames, ParserState, StreamEvent};
use crate::measure::Usage;
use crate::measure::json::Json;
use crate::measure::timeline::OutputKind;

pub static DIALECT: Dialect = Dialect {
    name: "gemini-interactions",
    gen_ai: GenAiNames::generate_content(Some("gcp.gen_ai")),
    endpoints: &[Endpoint::new("/interactions")],
    stored_response_paths: &["/interactions/"],
    reasoning_effort_path: &["generation_config", "thinking_level"],
    matches_event,
    parse_event,
    untimed_voice_suffixes: &["/interactions/live"],
    document_fields: &["object", "status", "usage"],
    parse_document,
    may_answer_in_one_event: true,
    ..Dialect::DEFAULTS
};

fn matches_event(event: StreamEvent) -> bool {
    let [kind, step, delta] = event.json.fields(["event_type", "step", "delta"]);
    match kind.as_raw_str() {
        // Applications use these names too, with other contents.
        "step.start" | "step.delta" => step.or(delta).get("type").exists(),
        kind => kind.starts_with("interaction."),
    }
}

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    let [kind, delta, step, interaction, error] =
        event.json.try_fields(["event_type", "delta", "step", "interaction", "error"])?;
    state.set_error(error);
    // Earlier revisions of the API have the second name of each pair.
    match kind.as_raw_str() {
        "step.delta" | "content.delta" => parse_delta(delta, state),
        "step.start" => {
            let [kind, name] = step.fields(["type", "name"]);
            state.has_reasoned |= kind.as_raw_str() == "thought";
            if kind.as_raw_str().ends_with("_call") {
                state.add_tool_part(name);
            }
        }
        "interaction.created" | "interaction.start" => state.set_id_and_model(interaction),
        "interaction.completed" | "interaction.complete" => {
            parse_interaction(interaction, state);
            state.set_end_marker();
        }
        "error" => state.fail_with(event.json),
        _ => {}
    }
    Some(())
}

fn parse_delta(delta: Json, state: &mut ParserState) {
    let [kind, text, content, arguments, data, uri] =
        delta.fields(["type", "text", "content", "arguments", "data", "uri"]);
    match kind.as_raw_str() {
        "thought_summary" => state.add_reasoning(content.get("text").or(text)),
        "arguments_delta" => state.add_tool_part(arguments),
        call if call.ends_with("_call") => {
            state.count_output(OutputKind::Tool, 0);
            state.add_function_call(delta);
        }
        other if other.ends_with("_result") || other.ends_with("signature") => {}
        "audio" => state.add_audio(data.or(uri)),
        _ => {
            state.add_answer(text);
            state.add_media(data.or(uri));
        }
    }
}

fn parse_interaction(interaction: Json, state: &mut ParserState) {
    let [status, usage, tier] = interaction.fields(["status", "usage", "service_tier"]);
    state.set_service_tier(tier.as_raw_str());
    state.set_id_and_model(interaction);
    state.set_finish_reason(status);
    if status.as_raw_str() == "failed" {
        state.fail_with(interaction.get("error"));
    }
    let [input, tool_results, cached, answer, reasoning] = usage
        .fields([
            "total_input_tokens",
            "total_tool_use_tokens",
            "total_cached_tokens",
            "total_output_tokens",
            "total_thought_tokens",
        ])
        .map(Json::as_u64);
    let (input, output) = (Usage::sum([input, tool_results]), Usage::sum([answer, reasoning]));
    state.usage.update(Usage { input, cached, cache_write: None, output, reasoning });
}

fn parse_document(document: Json, state: &mut ParserState) -> bool {
    let is_known = document.get("object").as_raw_str() == "interaction";
    if is_known {
        parse_interaction(document, state);
    }
    is_known
}
