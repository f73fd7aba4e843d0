//! Reads a response that is one JSON document of any size, in constant memory.

use super::choices::MAX_CHOICES;
use super::dialect;
use super::json::{FieldExtractor, Json, utf8_lossy};
use super::splitter::Splitter;

/// A finish reason is nested beside the output, which is too large to keep, so its key is searched
/// for. The output's text cannot match, since every quote in it is escaped.
const FINISH_REASON_KEY_START: &[u8] = b"\"finish";
/// Enough for the rest of the key and any reason.
const MAX_FINISH_REASON_BYTES: usize = 96;

/// What is kept of a document.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    /// An object of the top-level fields that dialects need.
    pub fields: Json<'a>,
    /// The JSON of each finish reason, at any depth.
    pub nested_finish_reasons: &'a [String],
}

pub struct DocumentReader {
    pub extractor: FieldExtractor,
    splitter: Splitter,
    /// The JSON of one for each choice, up to [`MAX_CHOICES`].
    finish_reasons: Vec<String>,
}

impl Default for DocumentReader {
    fn default() -> Self {
        Self {
            extractor: FieldExtractor::new(dialect::is_document_field),
            splitter: Splitter::new(FINISH_REASON_KEY_START, MAX_FINISH_REASON_BYTES),
            finish_reasons: Vec::new(),
        }
    }
}

impl DocumentReader {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.extractor.feed(bytes);
        self.splitter.feed(bytes, &mut |part| keep_finish_reason(part, &mut self.finish_reasons));
    }

    /// Emits the document, if it is complete.
    pub fn finish(&mut self, emit: impl FnOnce(Document)) {
        if self.extractor.is_complete() {
            keep_finish_reason(self.splitter.finish(), &mut self.finish_reasons);
            emit(Document {
                fields: Json::new(&self.extractor.object()),
                nested_finish_reasons: &self.finish_reasons,
            });
        }
    }
}

/// `part` is what follows [`FINISH_REASON_KEY_START`].
fn keep_finish_reason(part: &[u8], kept: &mut Vec<String>) {
    let after_gemini_key = part.strip_prefix(b"Reason\"");
    let after_key = after_gemini_key.or_else(|| part.strip_prefix(b"_reason\""));
    let after_colon = after_key.and_then(|rest| rest.trim_ascii_start().strip_prefix(b":"));
    let Some(value) = after_colon.and_then(|rest| rest.split(|byte| b",}".contains(byte)).next())
    else {
        return;
    };
    // An earlier match may be among a tool's arguments, which Gemini does not escape. Gemini's own
    // reasons are in upper case.
    if after_gemini_key.is_some() {
        kept.retain(|earlier| !earlier.contains(char::is_lowercase));
    }
    if kept.len() < MAX_CHOICES {
        kept.push(utf8_lossy(value).into_owned());
    }
}
