//! What a request asks for, read from its path and from its body as that streams by.

use percent_encoding::percent_decode_str;

use super::dialect::{self, Dialect};
use super::json::{Digest, Json};
use super::{bounded_name, contain};

/// The facts of a request that bear on measuring it. A body that cannot be read just has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asked {
    pub model: Option<String>,
    /// Whether a stream was asked for.
    pub stream: bool,
    /// The body has not all been seen, and has not said whether it wants a stream.
    pub is_partial: bool,
    /// The length of the body so far.
    pub bytes: u64,
    pub reasoning_effort: Option<String>,
    /// The dialect that the path suggests. The events have the last word.
    pub(super) dialect: Option<&'static Dialect>,
}

const MEMBERS: [&str; 7] = [
    "model",
    "stream",
    "reasoning_effort",
    "reasoning",
    "output_config",
    "think",
    "generationConfig",
];

/// Reads a request body of any size in constant memory.
pub struct RequestScanner {
    digest: Digest,
    bytes: u64,
}

impl Default for RequestScanner {
    fn default() -> Self {
        let digest = Digest::new(|key| MEMBERS.iter().any(|name| name.as_bytes() == key));
        Self { digest, bytes: 0 }
    }
}

impl RequestScanner {
    pub fn feed(&mut self, bytes: &[u8]) {
        if contain(|| self.digest.feed(bytes)).is_none() {
            self.digest = Digest::new(|_| false);
        }
        self.bytes += bytes.len() as u64;
    }

    /// What is known so far. `path` and `query` are the ones sent upstream.
    pub fn asked(&self, path: &str, query: &str) -> Asked {
        contain(|| self.interpret(path, query)).unwrap_or_default()
    }

    fn interpret(&self, path: &str, query: &str) -> Asked {
        let members = self.digest.object();
        let [model, stream, effort, reasoning, output_config, think, generation] =
            Json::new(&members).fields(MEMBERS);
        let level = generation.get("thinkingConfig").get("thinkingLevel");
        let effort = effort.or(reasoning.get("effort")).or(output_config.get("effort"));

        let path = path.trim_end_matches('/');
        let dialect = dialect::for_path(path);
        let streams_by_default =
            model.exists() && dialect.is_some_and(|dialect| dialect.streams_by_default);
        Asked {
            model: name(model).or_else(|| model_in(path)),
            stream: only_streams(path)
                || query.split('&').any(|pair| pair == "stream=true")
                || stream.flag().unwrap_or(streams_by_default),
            is_partial: self.digest.is_open() && !stream.exists(),
            bytes: self.bytes,
            reasoning_effort: name(effort.or(level).or(think)),
            dialect,
        }
    }
}

fn name(value: Json) -> Option<String> {
    Some(value.text()).filter(|text| !text.is_empty()).map(|text| bounded_name(&text))
}

/// Vertex's `:streamRawPredict` is not here: it streams only when the body says so.
fn only_streams(path: &str) -> bool {
    let endings = [
        "streamGenerateContent",
        "/converse-stream",
        "/invoke-with-response-stream",
        "/generate_stream",
    ];
    endings.iter().any(|ending| path.ends_with(ending))
}

/// The model in an Azure, Gemini, Vertex or Bedrock path.
fn model_in(path: &str) -> Option<String> {
    let azure = || Some(path.split_once("/openai/deployments/")?.1.split_once('/')?.0);
    let google = || {
        let (_, call) = path.rsplit_once("/models/")?;
        let (model, method) = call.rsplit_once(':').or_else(|| call.rsplit_once("%3A"))?;
        (method.ends_with("Content") || method.ends_with("Predict")).then_some(model)
    };
    let bedrock = || {
        let (model, method) = path.split_once("/model/")?.1.rsplit_once('/')?;
        (method.starts_with("converse") || method.starts_with("invoke")).then_some(model)
    };
    let model = azure().or_else(google).or_else(bedrock).filter(|model| !model.is_empty())?;
    Some(bounded_name(&percent_decode_str(model).collect::<Vec<_>>()))
}
