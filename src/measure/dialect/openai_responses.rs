//! OpenAI Responses. Only deltas are output: every `.done` event repeats what came before.

use super::{Dialect, Event, Reading};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "openai-responses",
    paths: &["/responses"],
    streams_by_default: false,
    recognises: |event| event.json.get("type").word().starts_with("response."),
    read,
    document_members: &["object", "usage"],
    read_document,
};

fn read(event: Event, reading: &mut Reading) -> Option<()> {
    let [kind, delta, item, response, error] =
        event.json.object(["type", "delta", "item", "response", "error"])?;
    reading.error(error);
    match kind.word().strip_prefix("response.").unwrap_or(kind.word()) {
        "output_text.delta" | "refusal.delta" | "audio.transcript.delta" => reading.answer(delta),
        "audio.delta" => reading.answer_media(delta),
        "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
            reading.reasoning(delta);
        }
        "function_call_arguments.delta"
        | "custom_tool_call_input.delta"
        | "mcp_call_arguments.delta"
        | "code_interpreter_call_code.delta"
        | "shell_call_command.delta"
        | "apply_patch_call_operation_diff.delta" => reading.tool(delta),
        "output_item.added" => {
            let [kind, name] = item.fields(["type", "name"]);
            reading.reasoned |= kind.word() == "reasoning";
            reading.tool(name);
        }
        "created" => reading.model(response.get("model")),
        ending @ ("completed" | "incomplete" | "failed") => {
            let [model, usage, error] = response.fields(["model", "usage", "error"]);
            reading.model(model);
            read_usage(usage, reading);
            reading.failed |= ending == "failed" || error.is_set();
            reading.end();
        }
        "error" => reading.failed = true,
        _ => {}
    }
    Some(())
}

fn read_usage(usage: Json, reading: &mut Reading) {
    let [input, input_details, output, output_details] = usage.fields([
        "input_tokens",
        "input_tokens_details",
        "output_tokens",
        "output_tokens_details",
    ]);
    reading.usage.update(Usage {
        input: input.count(),
        cached: input_details.get("cached_tokens").count(),
        output: output.count(),
        reasoning: output_details.get("reasoning_tokens").count(),
    });
}

fn read_document(document: Json, reading: &mut Reading) -> bool {
    let [object, usage] = document.fields(["object", "usage"]);
    let known = object.word() == "response" || usage.get("input_tokens_details").exists();
    if known {
        read_usage(usage, reading);
    }
    known
}
