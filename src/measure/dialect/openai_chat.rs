//! OpenAI Chat Completions, and the many servers that copy it with small differences.

use super::{Dialect, Event, Reading};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "openai-chat",
    paths: &["/chat/completions"],
    streams_by_default: false,
    recognises,
    read,
    document_members: &["usage", "timings"],
    read_document,
};

fn recognises(event: Event) -> bool {
    let [choices, object] = event.json.fields(["choices", "object"]);
    let mut has_delta = false;
    choices.each(|choice| has_delta |= choice.get("delta").exists());
    has_delta || object.word() == "chat.completion.chunk"
}

/// Also reads legacy Completions, which differ only in where a choice has its text.
pub fn read(event: Event, reading: &mut Reading) -> Option<()> {
    let [choices, model, usage, groq, timings, error] =
        event.json.object(["choices", "model", "usage", "x_groq", "timings", "error"])?;
    choices.each(|choice| read_choice(choice, reading));
    reading.model(model);
    reading.error(error);
    if groq.exists() {
        let [usage, error] = groq.fields(["usage", "error"]);
        read_usage(usage, reading);
        reading.error(error);
    }
    read_timings(timings, reading);
    read_usage(usage, reading);
    Some(())
}

fn read_choice(choice: Json, reading: &mut Reading) {
    let [delta, text, finish, error] = choice.fields(["delta", "text", "finish_reason", "error"]);
    // Together sends both.
    if delta.exists() {
        read_delta(delta, reading);
    } else {
        reading.answer(text);
    }
    reading.finish_reason(finish);
    reading.error(error);
    reading.failed |= finish.word() == "error";
}

fn read_delta(delta: Json, reading: &mut Reading) {
    let [content, reasoning, reasoning_content, details, refusal, audio, tool_calls, function] =
        delta.fields([
            "content",
            "reasoning",
            "reasoning_content",
            "reasoning_details",
            "refusal",
            "audio",
            "tool_calls",
            "function_call",
        ]);
    // A server may spell the same reasoning in all three ways at once.
    let reasoning = reasoning.or(reasoning_content);
    if reasoning.is_set() {
        reading.reasoning(reasoning);
    } else {
        details.each(|detail| {
            let [text, summary] = detail.fields(["text", "summary"]);
            reading.reasoning(text.or(summary));
        });
    }
    // Mistral's content may be a list of parts.
    content.each(|part| {
        let [text, thinking] = part.fields(["text", "thinking"]);
        thinking.each(|thought| reading.reasoning(thought.get("text")));
        reading.reasoning(thinking);
        reading.answer(text);
    });
    reading.answer(content);
    reading.answer(refusal);
    if audio.exists() {
        let [transcript, data] = audio.fields(["transcript", "data"]);
        reading.answer(transcript);
        reading.answer_media(data);
    }
    tool_calls.each(|call| {
        let [function, custom] = call.fields(["function", "custom"]);
        reading.function(function);
        custom.fields(["name", "input"]).into_iter().for_each(|part| reading.tool(part));
    });
    if function.exists() {
        reading.function(function);
    }
}

fn read_usage(usage: Json, reading: &mut Reading) {
    let Some([prompt, completion, total, prompt_details, details, hits, cached, reasoning]) = usage
        .object([
            "prompt_tokens",
            "completion_tokens",
            "total_tokens",
            "prompt_tokens_details",
            "completion_tokens_details",
            "prompt_cache_hit_tokens",
            "cached_tokens",
            "reasoning_tokens",
        ])
    else {
        return;
    };
    let (input, mut output) = (prompt.count(), completion.count());
    let reasoning = details.get("reasoning_tokens").or(reasoning).count();
    // xAI counts reasoning beside the completion, not in it, which shows in the total.
    if let (Some(input), Some(completion), Some(reasoning)) = (input, output, reasoning)
        && total.count() == Some(input + completion + reasoning)
    {
        output = Some(completion + reasoning);
    }
    let cached = prompt_details.get("cached_tokens").or(hits).or(cached).count();
    reading.usage.update(Usage { input, cached, output, reasoning });
}

/// llama.cpp sends these even when usage was not asked for.
pub fn read_timings(timings: Json, reading: &mut Reading) {
    if let Some(counts) = timings.object(["prompt_n", "cache_n", "predicted_n"]) {
        let [fresh, cached, output] = counts.map(Json::count);
        let input = fresh.map(|fresh| fresh + cached.unwrap_or(0));
        reading.usage.update(Usage { input, cached, output, reasoning: None });
    }
}

pub fn read_document(document: Json, reading: &mut Reading) -> bool {
    let [usage, timings] = document.fields(["usage", "timings"]);
    let [input, output] = usage.fields(["prompt_tokens", "completion_tokens"]);
    if input.exists() {
        read_timings(timings, reading);
        read_usage(usage, reading);
    }
    // Embeddings have the same usage, but no output, and are not of this dialect.
    input.exists() && output.exists()
}
