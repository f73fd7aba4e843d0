//! Tells inference from the other traffic that shares its route, such as health checks and MCP.
//!
//! The request's head usually decides. Its body or its response may still show that it is JSON-RPC,
//! or that a GET is answered with a stream. `docs/metrics.md` has the table of rules.

use std::sync::LazyLock;

use http::{HeaderMap, Method, StatusCode, request};
use serde::{Deserialize, Serialize};

use crate::measure::{BodyFormat, dialect};

/// How the paths end that many servers have, and that run no model. Each dialect adds its own.
const HOUSEKEEPING_SUFFIXES: [&str; 23] = [
    "/health",
    "/healthz",
    "/healthcheck",
    "/ping",
    "/ready",
    "/readyz",
    "/readiness",
    "/live",
    "/livez",
    "/liveness",
    "/metrics",
    "/version",
    "/info",
    "/models",
    "/tokenize",
    "/detokenize",
    "/tokenize-text",
    "/token_counter",
    "/estimate-token-count",
    "/batch/jobs",
    "/cancel",
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
];
/// The same for path segments, which cover all that is below them.
const HOUSEKEEPING_SEGMENTS: [&str; 5] = ["health", "metrics", "files", "batches", ".well-known"];
/// How the paths of generations end, besides those of the dialects.
const GENERATE_SUFFIXES: [&str; 9] = [
    "/chat",
    "/generate",
    "/generations",
    "/invoke",
    "/invocations",
    "/predict",
    "/speech",
    "/transcriptions",
    "/translations",
];
/// Those with no slash also end longer names, such as `/multimodalembeddings` or `/text-rerank`.
const EMBED_SUFFIXES: [&str; 10] = [
    "embeddings",
    "embedding",
    "rerank",
    "/embed",
    "/embed_all",
    "/embed_sparse",
    "/pooling",
    "/ranking",
    "/reranking",
    "/score",
];
/// Some providers have one path for all kinds of model, so only the model's name tells.
const EMBED_MODEL_WORDS: [&str; 2] = ["embed", "rerank"];

/// What a request is for.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    #[default]
    Generate,
    /// Embeddings and reranking.
    Embed,
    /// Not inference. It is counted and logged, but not measured.
    Other,
}

impl Operation {
    pub fn is_inference(self) -> bool {
        self != Self::Other
    }
}

/// One request's operation, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OperationClassifier {
    /// Nothing in the bodies changes it.
    Final(Operation),
    /// This, unless the exchange turns out to be JSON-RPC.
    Post(Operation),
    /// A generation if it is answered with a stream that is not JSON-RPC.
    Get { is_stream: bool },
    /// The handshake of a WebSocket that carries generations. If the service fails it, that is a
    /// failed generation, since an outage would otherwise leave no turn to count.
    Handshake,
}

impl OperationClassifier {
    /// `upstream_path` is the path that is sent upstream.
    pub fn new(head: &request::Parts, upstream_path: &str) -> Self {
        let path = upstream_path.trim_end_matches('/');
        // A route's prefix may be the very segment, and is then missing from the upstream's path.
        let is_mcp = has_mcp_header(&head.headers)
            || [path, head.uri.path().trim_end_matches('/')].iter().any(|it| it.ends_with("/mcp"));
        match head.method {
            _ if is_mcp || is_housekeeping(path) => Self::Final(Operation::Other),
            Method::POST if is_embed(path) => Self::Post(Operation::Embed),
            Method::POST => Self::Post(Operation::Generate),
            Method::GET if !dialect::is_stored_response(path) => Self::Get { is_stream: false },
            _ => Self::Final(Operation::Other),
        }
    }

    pub fn operation(self) -> Operation {
        match self {
            Self::Final(operation) | Self::Post(operation) => operation,
            Self::Get { is_stream: true } => Operation::Generate,
            Self::Get { is_stream: false } | Self::Handshake => Operation::Other,
        }
    }

    /// Whether it is inference, or may yet turn out to be.
    pub fn may_be_inference(self) -> bool {
        self != Self::Final(Operation::Other)
    }

    /// `status` is `None` if the request has ended with no response.
    pub fn on_status(&mut self, status: Option<StatusCode>) {
        *self = match (*self, status.map(|status| status.as_u16())) {
            // Its turns are requests of their own.
            (_, Some(101)) => Self::Final(Operation::Other),
            // With any other status, a server says that it has no WebSockets, and clients use HTTP.
            (Self::Handshake, None | Some(401 | 402 | 408 | 429 | 500 | 502..)) => {
                Self::Final(Operation::Generate)
            }
            (Self::Handshake, Some(_)) => Self::Get { is_stream: false },
            (unchanged, _) => unchanged,
        };
    }

    /// `format` is what the headers declare.
    pub fn on_response_head(&mut self, headers: &HeaderMap, format: BodyFormat) {
        if has_mcp_header(headers) {
            self.set_json_rpc();
        } else if matches!(self, Self::Get { .. }) {
            *self = Self::Get { is_stream: matches!(format, BodyFormat::Events(_)) };
        }
    }

    /// `format` is what the body's first bytes show.
    pub fn on_response_format(&mut self, format: BodyFormat) {
        if matches!(self, Self::Get { .. }) {
            *self = match format {
                BodyFormat::Events(_) | BodyFormat::Messages => Self::Get { is_stream: true },
                BodyFormat::Text => Self::Get { is_stream: false },
                BodyFormat::Audio | BodyFormat::Document | BodyFormat::Opaque => {
                    Self::Final(Operation::Other)
                }
            };
        }
    }

    /// Plain text is a stream only from its second read on, since a chunked `ok` is none.
    pub fn on_second_token(&mut self) {
        if let Self::Get { is_stream } = self {
            *is_stream = true;
        }
    }

    pub fn set_json_rpc(&mut self) {
        if !matches!(self, Self::Final(_)) {
            *self = Self::Final(Operation::Other);
        }
    }
}

fn has_mcp_header(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| name.as_str().starts_with("mcp-"))
}

/// The words of this file's list and of all dialects in one list, which is quicker to search.
fn merge(
    own: &'static [&'static str],
    dialects: impl Iterator<Item = &'static &'static str>,
) -> Vec<&'static str> {
    own.iter().chain(dialects).copied().collect()
}

fn ends_with_any(path: &str, suffixes: &[&str]) -> bool {
    // Comparing the last byte first spares most of them a call of `memcmp`.
    suffixes.iter().any(|it| it.as_bytes().last() == path.as_bytes().last() && path.ends_with(it))
}

fn is_housekeeping(path: &str) -> bool {
    static SUFFIXES: LazyLock<Vec<&str>> =
        LazyLock::new(|| merge(&HOUSEKEEPING_SUFFIXES, dialect::housekeeping_suffixes()));
    static SEGMENTS: LazyLock<Vec<&str>> =
        LazyLock::new(|| merge(&HOUSEKEEPING_SEGMENTS, dialect::housekeeping_segments()));
    let is_listed = |segment| SEGMENTS.contains(&segment);
    // A deployment, a model or a base path may have any name, so a known endpoint wins over those.
    ends_with_any(path, &SUFFIXES)
        || (path.split('/').any(is_listed) && !is_known_generation(path) && !is_embed(path))
}

fn is_known_generation(path: &str) -> bool {
    dialect::for_path(path).is_some() || ends_with_any(path, &GENERATE_SUFFIXES)
}

fn is_embed(path: &str) -> bool {
    static SUFFIXES: LazyLock<Vec<&str>> =
        LazyLock::new(|| merge(&EMBED_SUFFIXES, dialect::embed_suffixes()));
    let is_embed_model = |model: &str| {
        let model = model.to_ascii_lowercase();
        EMBED_MODEL_WORDS.iter().any(|word| model.contains(word))
    };
    ends_with_any(path, &SUFFIXES)
        || (dialect::for_path(path).is_none()
            && dialect::model_in_path(path).is_some_and(is_embed_model))
}
