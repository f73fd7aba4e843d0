//! Chat's token counts, and the ways in which the servers that copy it count differently.

use super::times;
use crate::measure::Usage;
use crate::measure::dialect::ParserState;
use crate::measure::json::Json;

pub fn parse_usage(usage: Json, state: &mut ParserState) {
    let Some([prompt, completion, total, prompt_details, details, reasoning, extra @ ..]) = usage
        .try_fields([
            "prompt_tokens",
            "completion_tokens",
            "total_tokens",
            "prompt_tokens_details",
            "completion_tokens_details",
            "reasoning_tokens",
            "queue_time",
            "prompt_time",
            "prompt_audio_seconds",
            "cache_creation_input_tokens",
            "prompt_cache_hit_tokens",
            "cached_tokens",
            "num_cached_tokens",
        ])
    else {
        return;
    };
    let [queue, prefill, audio, cache_written, cached @ ..] = extra;
    if queue.exists() || prefill.exists() {
        times::parse_groq_times(queue, prefill, state);
    }
    let [nested_cached, nested_written] =
        prompt_details.fields(["cached_tokens", "cache_write_tokens"]);
    let mut usage = Usage {
        input: prompt.as_u64(),
        cached: cached.into_iter().fold(nested_cached, Json::or).as_u64(),
        cache_write: cache_written.or(nested_written).as_u64(),
        output: completion.as_u64(),
        reasoning: details.get("reasoning_tokens").or(reasoning).as_u64(),
    };
    if let Some(total) = total.as_u64() {
        add_tokens_only_in_total(&mut usage, total, audio.exists());
    }
    state.usage.update(usage);
}

/// xAI and Gemini leave reasoning out of the completion count. Mistral leaves audio out of the
/// prompt count, and some gateways leave out the tokens read from or written to the cache.
fn add_tokens_only_in_total(usage: &mut Usage, total: u64, has_audio_input: bool) {
    let (Some(input), Some(output)) = (&mut usage.input, &mut usage.output) else {
        return;
    };
    let excess = total.saturating_sub(*input + *output);
    let (cache_read, cache_written) = (usage.cached.unwrap_or(0), usage.cache_write.unwrap_or(0));
    let cache_total = cache_read + cache_written;
    let is_cached =
        cache_total > *input || [cache_read, cache_written, cache_total].contains(&excess);
    if (has_audio_input || is_cached) && usage.reasoning != Some(excess) {
        *input += excess;
        return;
    }
    // Where reasoning is counted, no more than that can be missing from the completion count.
    let missing_reasoning = match usage.reasoning {
        None => excess,
        Some(counted) if counted == excess || counted > *output => counted.min(excess),
        Some(_) => 0,
    };
    if missing_reasoning > 0 {
        *output += missing_reasoning;
        usage.reasoning = usage.reasoning.or(Some(missing_reasoning));
    }
}
