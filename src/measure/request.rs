//! What a request asks for, read from its path and from its body as that is forwarded.

use percent_encoding::percent_decode_str;

use super::dialect::{self, Dialect, StreamMode};
use super::json::{FieldExtractor, Json};
use super::{catch_panic, truncate_name};

/// The facts of a request that matter for measuring it. A body that cannot be read gives none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RequestInfo {
    pub model: Option<String>,
    pub stream_requested: bool,
    /// The body is incomplete, and the part so far does not say whether it wants a stream.
    pub is_stream_unknown: bool,
    /// The length of the body so far.
    pub body_bytes: u64,
    pub reasoning_effort: Option<String>,
    /// The dialect that the path suggests. The response's events may show another.
    pub(super) path_dialect: Option<&'static Dialect>,
}

/// Reads a request body of any size in constant memory.
pub struct RequestScanner {
    extractor: FieldExtractor,
    body_bytes: u64,
}

impl Default for RequestScanner {
    fn default() -> Self {
        let is_wanted = |key: &[u8]| {
            matches!(key, b"model" | b"stream") || dialect::is_reasoning_effort_field(key)
        };
        Self { extractor: FieldExtractor::new(is_wanted), body_bytes: 0 }
    }
}

impl RequestScanner {
    pub fn feed(&mut self, chunk: &[u8]) {
        if catch_panic(|| self.extractor.feed(chunk)).is_none() {
            self.extractor = FieldExtractor::new(|_| false);
        }
        self.body_bytes += chunk.len() as u64;
    }

    /// What is known so far. `path` and `query` are the ones sent upstream.
    pub fn info(&self, path: &str, query: &str) -> RequestInfo {
        catch_panic(|| self.parse(path.trim_end_matches('/'), query)).unwrap_or_default()
    }

    fn parse(&self, path: &str, query: &str) -> RequestInfo {
        let fields = self.extractor.object();
        let body = Json::new(&fields);
        let [model, stream] = body.fields(["model", "stream"]);
        let (path_dialect, stream_mode) = dialect::for_path(path).unzip();
        let stream_requested = match stream_mode.unwrap_or_default() {
            StreamMode::Always => true,
            // With no model, this is some other API that has the same path.
            StreamMode::ByDefault => stream.as_bool().unwrap_or(model.exists()),
            StreamMode::OnRequest => stream.as_bool().unwrap_or(false),
        };
        // Most requests have nothing else, and are spared a second pass.
        let has_other_fields = self.extractor.kept_fields()
            > usize::from(model.exists()) + usize::from(stream.exists());
        let effort = if has_other_fields { dialect::reasoning_effort(body) } else { None };
        RequestInfo {
            model: as_name(model).or_else(|| model_in_path(path)),
            stream_requested: stream_requested
                || query.split('&').any(|pair| pair == "stream=true"),
            is_stream_unknown: self.extractor.is_open() && !stream.exists(),
            body_bytes: self.body_bytes,
            reasoning_effort: effort.and_then(as_name),
            path_dialect,
        }
    }
}

fn as_name(value: Json) -> Option<String> {
    Some(value.unescaped()).filter(|text| !text.is_empty()).map(|text| truncate_name(&text))
}

fn model_in_path(path: &str) -> Option<String> {
    let model = dialect::model_in_path(path).filter(|model| !model.is_empty())?;
    Some(truncate_name(&percent_decode_str(model).collect::<Vec<_>>()))
}
