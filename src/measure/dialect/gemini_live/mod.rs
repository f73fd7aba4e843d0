//! Gemini Live, on Google AI and on Vertex.

mod session;

use super::turns::SocketApi;
use super::{Dialect, EndSignal, GenAiNames, ParserState, StreamEnd, StreamEvent, gemini};
use crate::measure::json::{Json, is_proto_key};
use crate::measure::timeline::OutputKind;
use session::Session;

pub static DIALECT: Dialect = Dialect {
    name: "gemini-live",
    gen_ai: GenAiNames::generate_content(Some("gcp.gen_ai")),
    parse_event,
    stream_end: StreamEnd::FinishReason,
    may_answer_in_one_event: true,
    socket: Some(SocketApi {
        path_suffixes: &["BidiGenerateContent", "BidiGenerateContentConstrained"],
        is_outline_field: |key| OUTLINE_FIELDS.iter().any(|name| is_proto_key(key, name)),
        has_envelope: true,
        is_voice: true,
        new_tracker: |_| Box::<Session>::default(),
    }),
    ..Dialect::DEFAULTS
};

const OUTLINE_FIELDS: [&str; 7] = [
    "model",
    "turnComplete",
    "interactionStatus",
    "text",
    "activityEnd",
    "audioStreamEnd",
    "functionResponses",
];

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    let [content, tool_call, usage, error] =
        event.json.try_proto_fields(["serverContent", "toolCall", "usageMetadata", "error"])?;
    let [model_turn, generation_complete, reason, interrupted] = content.proto_fields([
        "modelTurn",
        "generationComplete",
        "turnCompleteReason",
        "interrupted",
    ]);
    model_turn.get("parts").for_each(|part| gemini::parse_part(part, state));
    gemini::parse_usage(usage, state);
    state.set_error(error);
    if tool_call.is_object() {
        state.count_output(OutputKind::Tool, 0);
        tool_call
            .proto_fields(["functionCalls"])
            .into_iter()
            .for_each(|it| state.add_tool_part(it));
    }
    // `turnComplete` then waits until the audio would have been played, and only adds the usage.
    if generation_complete.has_content() {
        state.set_finished();
    }
    if interrupted.has_content() {
        state.is_cancelled = state.end_signal() < EndSignal::FinishReason;
        state.set_finish_word("interrupted");
    }
    state.set_finish_reason(reason);
    let completion = completion(content);
    if tool_call.is_object() || interrupted.has_content() || completion == Some(Completion::End) {
        state.set_end_marker();
    } else if completion == Some(Completion::Pause) {
        // What came so far is whole, and yet the socket's failure would still cost the rest.
        state.set_finished();
        state.set_unfinished();
    }
    Some(())
}

/// What the `turnComplete` in a `serverContent` means, if it has one.
fn completion(content: Json) -> Option<Completion> {
    let [turn_complete, status] = content.proto_fields(["turnComplete", "interactionStatus"]);
    turn_complete.has_content().then(|| match status.as_raw_str() {
        "IN_PROGRESS" => Completion::Pause,
        _ => Completion::End,
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Completion {
    /// The model is still at work, and more output may follow.
    Pause,
    End,
}
