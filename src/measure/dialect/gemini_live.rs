//! Gemini Live, on Google AI and on Vertex.
//!
//! Its messages have no ids. At most one turn is being answered, and one more waits. The client may
//! send input in several messages, so the wait runs from the last one before the answer.

use super::turns::{SocketApi, TurnId, TurnRequest, TurnTracker, Turns};
use super::{Dialect, EndSignal, GenAiNames, ParserState, StreamEnd, StreamEvent, gemini};
use crate::measure::json::{Json, is_proto_key};
use crate::measure::timeline::OutputKind;
use crate::measure::truncate_name;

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

const OUTLINE_FIELDS: [&str; 5] =
    ["model", "turnComplete", "text", "activityEnd", "functionResponses"];

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    let [content, tool_call, usage, error] =
        event.json.try_proto_fields(["serverContent", "toolCall", "usageMetadata", "error"])?;
    let [model_turn, generation_complete, turn_complete, reason, interrupted] = content
        .proto_fields([
            "modelTurn",
            "generationComplete",
            "turnComplete",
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
    if tool_call.is_object() || turn_complete.has_content() || interrupted.has_content() {
        state.set_end_marker();
    }
    Some(())
}

#[derive(Default)]
struct Session {
    model: Option<String>,
    /// The server has sent something.
    is_established: bool,
    /// The turn that has no output yet.
    waiting: Option<TurnId>,
    answering: Option<TurnId>,
    /// The server has begun something that has had no `turnComplete`, which new input interrupts.
    is_server_busy: bool,
    /// The waiting turn has interrupted another, so the next `interrupted` is not its own.
    expects_interrupted: bool,
    /// The `turnComplete` that follows `interrupted` is that of the turn that has already ended.
    expects_turn_complete: bool,
}

impl Session {
    fn start(&self, bytes: u64, is_start_unknown: bool, turns: &mut Turns) -> TurnId {
        let model = self.model.clone();
        turns.start(TurnRequest { model, bytes, is_start_unknown, reasoning_effort: None })
    }

    fn wait(&mut self, bytes: u64, turns: &mut Turns) {
        self.withdraw(turns);
        self.waiting = Some(self.start(bytes, false, turns));
        self.expects_interrupted = std::mem::replace(&mut self.is_server_busy, true);
    }

    fn withdraw(&mut self, turns: &mut Turns) {
        if let Some(turn) = self.waiting.take() {
            turns.withdraw(turn);
        }
    }

    fn on_output(&mut self, turns: &mut Turns) {
        if self.answering.is_none() {
            let waiting = self.waiting.take();
            self.answering = Some(waiting.unwrap_or_else(|| self.start(0, true, turns)));
            (self.is_server_busy, self.expects_turn_complete) = (true, false);
        }
    }

    fn on_voice_activity(&mut self, signal: Json, turns: &mut Turns) {
        let names = signal.proto_fields(["type", "voiceActivityType", "vadSignalType"]);
        match names.into_iter().fold(Json::default(), Json::or).as_raw_str() {
            "ACTIVITY_START" | "VAD_SIGNAL_TYPE_SOS" => self.withdraw(turns),
            // It may only confirm the client's `activityEnd`.
            "ACTIVITY_END" | "VAD_SIGNAL_TYPE_EOS" if self.waiting.is_none() => self.wait(0, turns),
            _ => {}
        }
    }

    /// Returns the turn that an `interrupted` ends, if any.
    fn on_interrupted(&mut self) -> Option<TurnId> {
        let is_expected = std::mem::take(&mut self.expects_interrupted);
        self.answering.take().or_else(|| self.waiting.take_if(|_| !is_expected))
    }

    /// The same for a `turnComplete`.
    fn on_turn_complete(&mut self) -> Option<TurnId> {
        let is_expected = std::mem::take(&mut self.expects_turn_complete);
        let turn = self.answering.take().or_else(|| self.waiting.take_if(|_| !is_expected));
        (self.is_server_busy, self.expects_interrupted) = (self.waiting.is_some(), false);
        turn
    }
}

/// Whether the results of tools are only added to the context, and get no answer.
fn is_silent(tool_response: Json) -> bool {
    let [responses] = tool_response.proto_fields(["functionResponses"]);
    let (mut has_silent, mut has_other) = (false, false);
    responses.for_each_fields(["scheduling"], |[scheduling]| match scheduling.as_raw_str() {
        "SILENT" => has_silent = true,
        _ => has_other = true,
    });
    has_silent && !has_other
}

impl TurnTracker for Session {
    fn on_client_message(&mut self, outline: Json, bytes: u64, turns: &mut Turns) {
        let [setup, content, input, tool_response] =
            outline.proto_fields(["setup", "clientContent", "realtimeInput", "toolResponse"]);
        if setup.is_object() {
            // It is `models/NAME`, or a longer path on Vertex.
            let path = setup.get("model").unescaped();
            let name = path.rsplit(|&byte| byte == b'/').next().filter(|name| !name.is_empty());
            self.model = name.map(truncate_name);
        }
        let [turn_complete] = content.proto_fields(["turnComplete"]);
        let [text, activity_end] = input.proto_fields(["text", "activityEnd"]);
        if turn_complete.has_content() || text.has_content() || activity_end.exists() {
            self.wait(bytes, turns);
        }
        // A result that comes during an answer may become part of that answer.
        if tool_response.is_object() && !is_silent(tool_response) && self.answering.is_none() {
            self.wait(bytes, turns);
            self.expects_interrupted = false;
        }
    }

    fn on_server_message(&mut self, message: Json, turns: &mut Turns) -> Option<()> {
        let [content, tool_call, activity, older_activity, error] = message.try_proto_fields([
            "serverContent",
            "toolCall",
            "voiceActivity",
            "voiceActivityDetectionSignal",
            "error",
        ])?;
        let [model_turn, turn_complete, interrupted, waiting_for_input] =
            content.proto_fields(["modelTurn", "turnComplete", "interrupted", "waitingForInput"]);
        let refuses_setup = !std::mem::replace(&mut self.is_established, true);
        if error.has_content() {
            let open = self.answering.take().or_else(|| self.waiting.take());
            if let Some(turn) = open.or_else(|| refuses_setup.then(|| self.start(0, false, turns)))
            {
                turns.fail(turn);
            }
            return Some(());
        }
        self.on_voice_activity(activity.or(older_activity), turns);
        if waiting_for_input.has_content() {
            self.withdraw(turns);
        }
        if model_turn.is_object() || tool_call.is_object() {
            self.on_output(turns);
        }
        let ended = if tool_call.is_object() {
            self.answering.take()
        } else if interrupted.has_content() {
            self.expects_turn_complete = !turn_complete.has_content();
            self.on_interrupted()
        } else if turn_complete.has_content() {
            self.on_turn_complete()
        } else {
            None
        };
        match (ended, self.answering) {
            (Some(turn), _) => turns.complete(turn),
            (None, Some(turn)) => turns.deliver(turn),
            (None, None) => {}
        }
        Some(())
    }

    /// The turn keeps its place, until its answer or new input comes.
    fn on_timeout(&mut self, _: TurnId, _: &mut Turns) {}

    fn on_socket_end(&mut self, has_server_failed: bool, turns: &mut Turns) {
        // This is how a wrong key, a spent quota and an unknown model are refused.
        if has_server_failed && !self.is_established && self.waiting.is_none() {
            self.start(0, false, turns);
        }
    }

    fn open_requests(&self) -> usize {
        self.waiting.iter().chain(&self.answering).count()
    }
}
