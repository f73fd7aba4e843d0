//! Gemini and Vertex `generateContent`, whether framed as SSE or as a JSON array.

use super::{Dialect, Event, Reading};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "gemini",
    paths: &["streamGenerateContent", ":generateContent"],
    streams_by_default: false,
    recognises,
    read,
    document_members: &["usageMetadata", "modelVersion"],
    read_document,
};

fn recognises(event: Event) -> bool {
    let [candidates, usage, feedback] =
        event.json.fields(["candidates", "usageMetadata", "promptFeedback"]);
    candidates.is_array() || usage.is_object() || feedback.is_object()
}

fn read(event: Event, reading: &mut Reading) -> Option<()> {
    let [candidates, usage, model, feedback, error] = event.json.object([
        "candidates",
        "usageMetadata",
        "modelVersion",
        "promptFeedback",
        "error",
    ])?;
    candidates.each(|candidate| {
        let [content, finish] = candidate.fields(["content", "finishReason"]);
        content.get("parts").each(|part| read_part(part, reading));
        if finish.word() != "FINISH_REASON_UNSPECIFIED" {
            reading.finish_reason(finish);
        }
    });
    reading.finish_reason(feedback.get("blockReason"));
    reading.model(model);
    reading.error(error);
    read_usage(usage, reading);
    Some(())
}

fn read_part(part: Json, reading: &mut Reading) {
    let [text, thought, media, call, code] =
        part.fields(["text", "thought", "inlineData", "functionCall", "executableCode"]);
    if thought.flag() == Some(true) {
        reading.reasoning(text);
    } else {
        reading.answer(text);
    }
    reading.answer_media(media.get("data"));
    for part in call.fields(["name", "args", "partialArgs"]) {
        reading.tool(part);
    }
    reading.tool(code.get("code"));
}

fn read_usage(usage: Json, reading: &mut Reading) {
    let [input, cached, answer, thoughts] = usage
        .fields([
            "promptTokenCount",
            "cachedContentTokenCount",
            "candidatesTokenCount",
            "thoughtsTokenCount",
        ])
        .map(Json::count);
    // Thoughts are counted beside the answer, and a chunk may leave either count out.
    let before = reading.usage;
    let answer_before = before.output.map(|all| all.saturating_sub(before.reasoning.unwrap_or(0)));
    let reasoning = thoughts.or(before.reasoning);
    let output = answer.or(answer_before).into_iter().chain(reasoning).reduce(|sum, n| sum + n);
    reading.usage.update(Usage { input, cached, output, reasoning });
}

fn read_document(document: Json, reading: &mut Reading) -> bool {
    let [usage, model] = document.fields(["usageMetadata", "modelVersion"]);
    reading.model(model);
    read_usage(usage, reading);
    usage.exists()
}
