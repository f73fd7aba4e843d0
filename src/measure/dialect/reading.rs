//! What a dialect reports into: the output of the current event, and the facts of the response.

use super::think::ThinkTags;
use crate::measure::json::Json;
use crate::measure::timeline::TokenKind;
use crate::measure::transcript::Transcript;
use crate::measure::{Usage, bounded_name};

/// How close the response says that it is to its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Progress {
    #[default]
    Generating,
    /// Output has followed a finish reason, as when one of several choices is done.
    PartlyFinished,
    /// A finish reason has come, and no output since.
    Finished,
    /// The end marker has come.
    Ended,
}

#[derive(Default)]
pub struct Reading {
    /// The output in the current event; of several kinds, the greatest.
    kind: Option<TokenKind>,
    think_tags: ThinkTags,
    /// Fresh, cache-read and cache-written input tokens, where a provider counts them apart.
    input_parts: [Option<u64>; 3],
    pub answer_bytes: usize,
    /// The output's text, if a tokenizer may need it.
    pub transcript: Option<Transcript>,
    pub usage: Usage,
    pub model: Option<String>,
    pub progress: Progress,
    pub failed: bool,
    /// The model is known to have reasoned, whether or not any of it was shown or counted.
    pub reasoned: bool,
}

impl Reading {
    /// Ends the current event, and says what kind of token event it was, if any.
    pub fn take_kind(&mut self) -> Option<TokenKind> {
        self.kind.take()
    }

    pub fn answer(&mut self, text: Json) {
        self.answer_text(&text.text());
    }

    pub fn answer_text(&mut self, text: &[u8]) {
        if !text.is_empty() {
            let kind = self.think_tags.classify(text);
            self.output(kind, text);
        }
    }

    /// Audio or an image, which is output but has no text to count.
    pub fn answer_media(&mut self, data: Json) {
        if data.is_set() {
            self.mark(TokenKind::Answer);
        }
    }

    pub fn reasoning(&mut self, text: Json) {
        self.output(TokenKind::Reasoning, &text.text());
    }

    /// A tool call's name or arguments, which may be a string or a structure.
    pub fn tool(&mut self, part: Json) {
        if (part.is_object() || part.is_array()) && part.is_set() {
            self.output(TokenKind::Tool, part.raw().as_bytes());
        } else {
            self.output(TokenKind::Tool, &part.text());
        }
    }

    /// An object with the `name` and `arguments` of a function.
    pub fn function(&mut self, call: Json) {
        call.fields(["name", "arguments"]).into_iter().for_each(|part| self.tool(part));
    }

    fn output(&mut self, kind: TokenKind, text: &[u8]) {
        if text.is_empty() {
            return;
        }
        self.mark(kind);
        if let Some(transcript) = &mut self.transcript {
            transcript.push(text);
        }
        if kind == TokenKind::Answer {
            self.answer_bytes = self.answer_bytes.saturating_add(text.len());
        }
    }

    fn mark(&mut self, kind: TokenKind) {
        self.kind = self.kind.max(Some(kind));
        if self.progress == Progress::Finished {
            self.progress = Progress::PartlyFinished;
        }
    }

    pub fn model(&mut self, name: Json) {
        if self.model.is_none() && name.is_set() {
            self.model = Some(bounded_name(&name.text())).filter(|name| !name.is_empty());
        }
    }

    pub fn finish_reason(&mut self, reason: Json) {
        if reason.is_set() && self.progress != Progress::Ended {
            self.progress = Progress::Finished;
        }
    }

    pub fn end(&mut self) {
        self.progress = Progress::Ended;
    }

    pub fn error(&mut self, error: Json) {
        self.failed |= error.is_set();
    }

    /// Input tokens from a provider whose own input count leaves out the cached ones.
    pub fn input_in_parts(&mut self, fresh: Json, cache_read: Json, cache_written: Json) {
        for (part, value) in self.input_parts.iter_mut().zip([fresh, cache_read, cache_written]) {
            *part = value.count().or(*part);
        }
        self.usage.update(Usage {
            input: self.input_parts.into_iter().flatten().reduce(|sum, part| sum + part),
            cached: self.input_parts[1],
            ..Usage::default()
        });
    }
}
