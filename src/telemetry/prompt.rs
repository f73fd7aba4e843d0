//! TTFT split by the prompt's length and by whether a cache held it.

use std::sync::OnceLock;
use std::time::Duration;

use enum_map::{Enum, EnumMap};
use prometheus::Histogram;
use strum::IntoStaticStr;

use super::group::{About, Group};
use crate::measure::Usage;

const TTFT_BY_PROMPT: About =
    About("ttft_by_prompt_seconds", "Time to the first token, by prompt length and cache use.");
/// About right for English in JSON.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Copy, Enum, IntoStaticStr)]
enum Length {
    #[strum(serialize = "0-1k")]
    Tiny,
    #[strum(serialize = "1k-4k")]
    Short,
    #[strum(serialize = "4k-16k")]
    Medium,
    #[strum(serialize = "16k-64k")]
    Long,
    #[strum(serialize = "64k+")]
    Huge,
}

#[derive(Clone, Copy, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Cache {
    Hit,
    Miss,
    Unknown,
}

/// Each histogram is made when first needed, since most models see only a few of the fifteen.
pub struct ByPrompt {
    bounds: Vec<f64>,
    histograms: EnumMap<Length, EnumMap<Cache, OnceLock<Histogram>>>,
}

impl ByPrompt {
    pub fn new(bounds: &[f64]) -> Self {
        Self { bounds: bounds.to_vec(), histograms: EnumMap::default() }
    }

    pub fn observe(&self, group: &Group, ttft: Duration, usage: Usage, request_bytes: u64) {
        let tokens = usage.input.unwrap_or(request_bytes / BYTES_PER_TOKEN);
        let length = match tokens {
            ..1_000 => Length::Tiny,
            1_000..4_000 => Length::Short,
            4_000..16_000 => Length::Medium,
            16_000..64_000 => Length::Long,
            64_000.. => Length::Huge,
        };
        let cache = match usage.cached {
            Some(cached) if cached > 0 && 2 * cached >= tokens => Cache::Hit,
            Some(_) => Cache::Miss,
            None => Cache::Unknown,
        };
        let labels = [("prompt_tokens", length.into()), ("cache", cache.into())];
        self.histograms[length][cache]
            .get_or_init(|| group.histogram(TTFT_BY_PROMPT, &labels, &self.bounds))
            .observe(ttft.as_secs_f64());
    }
}
