//! What the headers of a response say about the provider's time, its tier and its limits.

use std::time::Duration;

use super::json::Json;
use super::measurements::ProviderTimes;
use super::rate_limits::RateLimits;

/// A header that is missing or makes no sense leaves its field empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeaderReport {
    pub times: ProviderTimes,
    pub service_tier: Option<Box<str>>,
    pub retry_after: Option<Duration>,
    pub rate_limits: RateLimits,
}

impl HeaderReport {
    /// Several hops may each state their time up to the head. The shortest is that of the hop nearest
    /// to the model, and has the least of the network in it.
    pub(super) fn add_head_millis(&mut self, millis: &str) {
        let stated = Json::new(millis).as_duration(Duration::from_millis(1));
        self.times.head = stated.into_iter().chain(self.times.head).min();
    }
}
