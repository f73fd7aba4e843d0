//! What a dialect's parser writes to: the output of the current event, and facts of the response.
//!
//! The methods take [`Json`] values that may be absent or empty, and ignore those. So a parser can
//! pass each field on without checking it.

use super::think::ThinkTags;
use crate::measure::json::Json;
use crate::measure::text_buffer::TextBuffer;
use crate::measure::timeline::OutputKind;
use crate::measure::{Usage, truncate_name};

/// The strongest sign so far that the generation is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum EndSignal {
    #[default]
    None,
    /// Output has followed a finish reason, as when one of several choices is done.
    OutputAfterFinishReason,
    /// A finish reason has come, and no output since.
    FinishReason,
    /// The dialect's last event, such as `[DONE]` or `message_stop`, has come.
    EndMarker,
}

#[derive(Default)]
pub struct ParserState {
    /// The kind of output in the current event; of several kinds, the greatest.
    kind: Option<OutputKind>,
    think_tags: ThinkTags,
    /// Uncached, cache-read and cache-written input tokens, where a provider counts them apart.
    input_parts: [Option<u64>; 3],
    pub answer_bytes: usize,
    /// The output's text, if a tokenizer may need it.
    pub text: Option<TextBuffer>,
    pub usage: Usage,
    pub model: Option<String>,
    pub end_signal: EndSignal,
    pub has_failed: bool,
    /// The model is known to have reasoned, whether or not any of it was shown or counted.
    pub has_reasoned: bool,
}

impl ParserState {
    /// Ends the current event, and returns the kind of output that it held, if any.
    pub fn take_kind(&mut self) -> Option<OutputKind> {
        self.kind.take()
    }

    pub fn add_answer(&mut self, text: Json) {
        self.add_answer_bytes(&text.unescaped());
    }

    pub fn add_answer_bytes(&mut self, text: &[u8]) {
        if !text.is_empty() {
            let kind = self.think_tags.classify(text);
            self.add_output(kind, text);
        }
    }

    /// Audio or an image, which is output but has no text to count.
    pub fn add_media(&mut self, data: Json) {
        if data.has_content() {
            self.set_kind(OutputKind::Answer);
        }
    }

    pub fn add_reasoning(&mut self, text: Json) {
        self.add_output(OutputKind::Reasoning, &text.unescaped());
    }

    /// A tool call's name or arguments, which may be a string or a structure.
    pub fn add_tool_part(&mut self, part: Json) {
        if (part.is_object() || part.is_array()) && part.has_content() {
            self.add_output(OutputKind::Tool, part.as_raw().as_bytes());
        } else {
            self.add_output(OutputKind::Tool, &part.unescaped());
        }
    }

    /// An object with the `name` and `arguments` of a function.
    pub fn add_function_call(&mut self, call: Json) {
        call.fields(["name", "arguments"]).into_iter().for_each(|part| self.add_tool_part(part));
    }

    fn add_output(&mut self, kind: OutputKind, text: &[u8]) {
        if text.is_empty() {
            return;
        }
        self.set_kind(kind);
        if let Some(buffer) = &mut self.text {
            buffer.push(text);
        }
        if kind == OutputKind::Answer {
            self.answer_bytes = self.answer_bytes.saturating_add(text.len());
        }
    }

    fn set_kind(&mut self, kind: OutputKind) {
        self.kind = self.kind.max(Some(kind));
        if self.end_signal == EndSignal::FinishReason {
            self.end_signal = EndSignal::OutputAfterFinishReason;
        }
    }

    /// Only the first name is kept.
    pub fn set_model(&mut self, name: Json) {
        if self.model.is_none() && name.has_content() {
            self.model = Some(truncate_name(&name.unescaped())).filter(|name| !name.is_empty());
        }
    }

    pub fn set_finish_reason(&mut self, reason: Json) {
        if reason.has_content() && self.end_signal != EndSignal::EndMarker {
            self.end_signal = EndSignal::FinishReason;
        }
    }

    pub fn set_end_marker(&mut self) {
        self.end_signal = EndSignal::EndMarker;
    }

    pub fn set_error(&mut self, error: Json) {
        self.has_failed |= error.has_content();
    }

    /// Input tokens from a provider whose own input count leaves out the cached ones.
    pub fn set_input_parts(&mut self, uncached: Json, cache_read: Json, cache_written: Json) {
        for (part, value) in self.input_parts.iter_mut().zip([uncached, cache_read, cache_written])
        {
            *part = value.as_u64().or(*part);
        }
        self.usage.update(Usage {
            input: self.input_parts.into_iter().flatten().reduce(|sum, part| sum + part),
            cached: self.input_parts[1],
            ..Usage::default()
        });
    }
}
