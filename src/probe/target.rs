//! A URL to probe, and the request that its path calls for.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Uri};
use serde_json::{Map, Value, json};

use super::prompt::{Prompt, nonce};
use crate::config::{Route, Upstream};
use crate::measure::RequestScanner;

/// What every request asks for, whatever its format.
pub struct Asking {
    pub model: Option<String>,
    pub prompt: Prompt,
    pub max_tokens: u32,
    /// Sent in place of a body of our own, with `{{nonce}}` filled in.
    pub body: Option<String>,
    pub key: Option<String>,
    pub headers: HeaderMap,
}

#[derive(Clone, Copy, PartialEq)]
enum Api {
    Chat,
    Completions,
    Responses,
    Anthropic,
    Gemini,
    OllamaChat,
    OllamaGenerate,
}

const ENDINGS: [(&str, Api); 7] = [
    ("/chat/completions", Api::Chat),
    ("/completions", Api::Completions),
    ("/responses", Api::Responses),
    ("/messages", Api::Anthropic),
    (":streamGenerateContent", Api::Gemini),
    ("/api/chat", Api::OllamaChat),
    ("/api/generate", Api::OllamaGenerate),
];

pub struct Target {
    /// With no query, which may hold a key.
    pub url: String,
    pub(super) route: Route,
    path_and_query: Uri,
    api: Option<Api>,
}

impl Target {
    pub fn new(given: &str, ca_file: Option<&Path>, asking: &Asking) -> anyhow::Result<Self> {
        let (url, query) = given.split_at(given.find('?').unwrap_or(given.len()));
        let mut upstream: Upstream = url.parse().map_err(|problem| anyhow!("{problem}"))?;
        let path = &mut upstream.base_path;
        // An SDK's base URL is taken to mean Chat.
        if asking.body.is_none() && (path.is_empty() || path.ends_with("/v1")) {
            path.push_str(if path.is_empty() {
                "/v1/chat/completions"
            } else {
                "/chat/completions"
            });
        }
        let api =
            ENDINGS.into_iter().find_map(|(ending, api)| path.ends_with(ending).then_some(api));
        if asking.body.is_none() {
            if api.is_none() {
                let endings = ENDINGS.map(|(ending, _)| ending).join(", ");
                bail!(
                    "{url}: its path names no known API: end it with one of {endings}, or give --body"
                );
            }
            if asking.model.is_none() && api != Some(Api::Gemini) {
                bail!("{url} needs a model's name: give --model");
            }
        }
        if let (Some(body), Some(_)) = (&asking.body, api) {
            let mut scanner = RequestScanner::default();
            scanner.feed(body.replace("{{nonce}}", "0").as_bytes());
            let streams_by_default = matches!(api, Some(Api::OllamaChat | Api::OllamaGenerate));
            if !streams_by_default && !scanner.asked(path, "").stream {
                bail!("--body does not ask {url} for a stream: add `\"stream\": true`");
            }
        }
        let root = if path.is_empty() { "/" } else { "" };
        let path_and_query =
            [path, root, query].concat().parse().context("the query is not valid")?;
        Ok(Self {
            url: upstream.to_string(),
            route: Route::direct(upstream, ca_file)?,
            path_and_query,
            api,
        })
    }

    pub(super) fn request(&self, asking: &Asking) -> anyhow::Result<Request<String>> {
        let mut request = Request::post(&self.path_and_query)
            .header(HOST, self.route.upstream.authority.as_str())
            .header(USER_AGENT, concat!("streamgauge/", env!("CARGO_PKG_VERSION")))
            .header(CONTENT_TYPE, "application/json")
            // As the SDKs do. A middlebox may buffer only when it compresses.
            .header(ACCEPT_ENCODING, "gzip, deflate");
        if self.api == Some(Api::Anthropic) {
            request = request.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = &asking.key {
            let (name, value) = match self.api {
                Some(Api::Anthropic) => ("x-api-key", key.clone()),
                Some(Api::Gemini) if !self.url.contains("/projects/") => {
                    ("x-goog-api-key", key.clone())
                }
                _ if self.url.contains("/openai/deployments/") => ("api-key", key.clone()),
                _ => ("authorization", format!("Bearer {key}")),
            };
            let value = HeaderValue::try_from(value).context("the key cannot go in a header")?;
            request = request.header(name, value);
        }
        let mut request = request.body(self.body(asking)?)?;
        request.headers_mut().extend(asking.headers.clone());
        Ok(request)
    }

    fn body(&self, asking: &Asking) -> anyhow::Result<String> {
        let Some(given) = &asking.body else {
            return Ok(self.api.map(|api| api.body(asking)).unwrap_or_default().to_string());
        };
        let given = given.replace("{{nonce}}", &nonce());
        let Some(model) = asking.model.as_deref().filter(|_| self.api != Some(Api::Gemini)) else {
            return Ok(given);
        };
        let mut members: Map<String, Value> = serde_json::from_str(&given)
            .context("--model cannot be set in --body, which is not a JSON object")?;
        members.insert("model".into(), model.into());
        Ok(Value::from(members).to_string())
    }
}

impl Api {
    fn body(self, asking: &Asking) -> Value {
        let (model, prompt, limit) =
            (asking.model.as_deref().unwrap_or_default(), asking.prompt.fresh(), asking.max_tokens);
        let messages = json!([{"role": "user", "content": prompt}]);
        let usage = json!({"include_usage": true});
        let mut body = match self {
            Self::Chat => {
                json!({"messages": messages, chat_limit(model): limit, "stream_options": usage})
            }
            Self::Completions => {
                json!({"prompt": prompt, "max_tokens": limit, "stream_options": usage})
            }
            Self::Responses => json!({"input": prompt, "max_output_tokens": limit}),
            Self::Anthropic => json!({"messages": messages, "max_tokens": limit}),
            Self::OllamaChat => json!({"messages": messages, "options": {"num_predict": limit}}),
            Self::OllamaGenerate => json!({"prompt": prompt, "options": {"num_predict": limit}}),
            Self::Gemini => {
                let contents = json!([{"role": "user", "parts": [{"text": prompt}]}]);
                return json!({"contents": contents, "generationConfig": {"maxOutputTokens": limit}});
            }
        };
        body["model"] = model.into();
        body["stream"] = true.into();
        body
    }
}

/// OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else.
fn chat_limit(model: &str) -> &'static str {
    match model.as_bytes() {
        [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..] => {
            "max_completion_tokens"
        }
        _ => "max_tokens",
    }
}
