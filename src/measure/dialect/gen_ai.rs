//! What OpenTelemetry's GenAI conventions call each API.

use super::{ALL, Dialect, candidates, for_path, for_socket_path};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GenAiNames {
    pub operation: &'static str,
    /// Whose API it is, if the conventions name it. Others may serve it too.
    pub provider: Option<&'static str>,
}

impl GenAiNames {
    pub(super) const fn chat(provider: Option<&'static str>) -> Self {
        Self { operation: "chat", provider }
    }

    pub(super) const fn text_completion(provider: Option<&'static str>) -> Self {
        Self { operation: "text_completion", provider }
    }

    pub(super) const fn generate_content(provider: Option<&'static str>) -> Self {
        Self { operation: "generate_content", provider }
    }

    /// For a request with this path, whose response was in the dialect with this name.
    pub fn of(dialect: Option<&str>, path: &str) -> Self {
        let by_path = for_path(path).map(|(dialect, _)| dialect).or_else(|| for_socket_path(path));
        let has_embed_path =
            |dialect: &&Dialect| dialect.embed_suffixes.iter().any(|end| path.ends_with(end));
        let by_path = by_path.or_else(|| ALL.into_iter().find(has_embed_path));
        let by_name = candidates(by_path).find(|known| Some(known.name) == dialect);
        by_name.or(by_path).map_or(Dialect::DEFAULTS.gen_ai, |dialect| dialect.gen_ai)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_responses_dialect_decides_and_else_the_path() {
        for (dialect, path, operation, provider) in [
            (Some("anthropic"), "/v1/chat/completions", "chat", Some("anthropic")),
            (None, "/v1/completions", "text_completion", Some("openai")),
            (None, "/v1/embeddings", "chat", Some("openai")),
            (Some("sse"), "/m:streamGenerateContent", "generate_content", Some("gcp.gen_ai")),
            (Some("bedrock"), "/model/m/converse", "chat", Some("aws.bedrock")),
            (None, "/ask", "chat", None),
        ] {
            assert_eq!(GenAiNames::of(dialect, path), GenAiNames { operation, provider }, "{path}");
        }
    }
}
