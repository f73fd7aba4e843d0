//! Reads a response that is one JSON document of any size, in constant memory.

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
    /// A finish reason, at any depth.
    pub nested_finish_reason: Json<'a>,
}

pub struct DocumentReader {
    pub extractor: FieldExtractor,
    splitter: Splitter,
    finish_reason: String,
}

impl Default for DocumentReader {
    fn default() -> Self {
        Self {
            extractor: FieldExtractor::new(dialect::is_document_field),
            splitter: Splitter::new(FINISH_REASON_KEY_START, MAX_FINISH_REASON_BYTES),
            finish_reason: String::new(),
        }
    }
}

impl DocumentReader {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.extractor.feed(bytes);
        self.splitter.feed(bytes, &mut |part| keep_finish_reason(part, &mut self.finish_reason));
    }

    /// Emits the document, if it is complete.
    pub fn finish(&mut self, emit: impl FnOnce(Document)) {
        if self.extractor.is_complete() {
            keep_finish_reason(self.splitter.finish(), &mut self.finish_reason);
            emit(Document {
                fields: Json::new(&self.extractor.object()),
                nested_finish_reason: Json::new(&self.finish_reason),
            });
        }
    }
}

/// `part` is what follows [`FINISH_REASON_KEY_START`].
fn keep_finish_reason(part: &[u8], kept: &mut String) {
    // Of several choices, one that failed says the most. But Gemini's own key always wins, since an
    // earlier match may be among a tool's arguments, which Gemini does not escape.
    let has_failure = dialect::is_failure_finish_reason(Json::new(kept).as_raw_str());
    let after_key = part
        .strip_prefix(b"Reason\"")
        .or_else(|| part.strip_prefix(b"_reason\"").filter(|_| !has_failure));
    let after_colon = after_key.and_then(|rest| rest.trim_ascii_start().strip_prefix(b":"));
    if let Some(value) = after_colon.and_then(|rest| rest.split(|byte| b",}".contains(byte)).next())
    {
        *kept = utf8_lossy(value).into_owned();
    }
}
