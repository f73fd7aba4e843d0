//! Where OpenAI, and the servers that copy its formats, report their own times.

use std::time::Duration;

use crate::measure::dialect::headers::ReportHeader;
use crate::measure::dialect::{ParserState, llama_cpp};
use crate::measure::json::Json;

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);

pub(super) const HEADERS: &[ReportHeader] = &[
    ReportHeader {
        name: "openai-processing-ms",
        read: |value, report| report.add_head_millis(value),
    },
    ReportHeader {
        name: "fireworks-prefill-queue-duration",
        read: |value, report| report.times.queue = Json::new(value).as_duration(SECOND),
    },
    ReportHeader {
        name: "fireworks-prefill-duration",
        read: |value, report| report.times.prefill = Json::new(value).as_duration(SECOND),
    },
];

/// The fields that llama.cpp, Cerebras, vLLM and Dynamo add to a chunk or to a response.
pub const TIME_FIELDS: [&str; 4] = ["timings", "time_info", "metrics", "nvext"];

/// Takes the values of [`TIME_FIELDS`].
pub fn parse_times([llama_cpp, cerebras, vllm, dynamo]: [Json; 4], state: &mut ParserState) {
    llama_cpp::parse_timings(llama_cpp, state);
    for (object, names, unit) in [
        (cerebras, ["queue_time", "prompt_time"], SECOND),
        // vLLM's time to the first token starts when the request leaves its queue.
        (vllm, ["queue_time_ms", "time_to_first_token_ms"], MILLISECOND),
        (dynamo.get("timing"), ["prefill_wait_time_ms", "prefill_time_ms"], MILLISECOND),
    ] {
        if let Some([queue, prefill]) = object.try_fields(names) {
            state.set_queue_and_prefill(queue, prefill, unit);
        }
    }
}

/// Groq has its times among the counts of its usage.
pub(super) fn parse_groq_times(queue: Json, prefill: Json, state: &mut ParserState) {
    state.set_queue_and_prefill(queue, prefill, SECOND);
}
