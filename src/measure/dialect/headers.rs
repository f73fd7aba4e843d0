//! Usage that comes in the headers of a whole reply, as from Bedrock's Invoke and from TGI.

use http::HeaderMap;

use super::Reading;
use crate::measure::Usage;
use crate::measure::json::Json;

pub fn read_headers(headers: &HeaderMap, reading: &mut Reading) {
    let count = |name| {
        Json::new(headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default())
    };
    reading.input_in_parts(
        count("x-amzn-bedrock-input-token-count").or(count("x-prompt-tokens")),
        count("x-amzn-bedrock-cache-read-input-token-count"),
        count("x-amzn-bedrock-cache-write-input-token-count"),
    );
    let output = count("x-amzn-bedrock-output-token-count").or(count("x-generated-tokens"));
    reading.usage.update(Usage { output: output.count(), ..Usage::default() });
}
