//! What all workers share for the life of the process.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::memory::MemoryLimit;
use super::token_counter::TokenCounter;
use crate::export::Sinks;
use crate::metrics::Metrics;
use crate::net::Connector;

pub struct Shared {
    pub metrics: Arc<Metrics>,
    pub sinks: Arc<Sinks>,
    pub token_counter: TokenCounter,
    pub connector: Arc<Connector>,
    pub memory: Arc<MemoryLimit>,
    /// The requests and turns that count towards `max_in_flight`.
    in_flight: AtomicUsize,
}

impl Shared {
    pub fn new(
        metrics: Arc<Metrics>,
        sinks: Arc<Sinks>,
        connector: Arc<Connector>,
    ) -> io::Result<Self> {
        Ok(Self {
            metrics,
            sinks,
            token_counter: TokenCounter::start()?,
            connector,
            memory: Arc::new(MemoryLimit::new()),
            in_flight: AtomicUsize::new(0),
        })
    }

    pub fn set_max_memory(&self, max_memory: Option<usize>) {
        self.memory.set_limit(max_memory);
        self.sinks.recent.set_max_memory(max_memory);
    }

    /// Counts one more request as in flight, unless there are `limit` already.
    pub fn try_admit(&self, limit: usize) -> bool {
        let increment = |count| (count < limit).then_some(count + 1);
        self.in_flight.fetch_update(Relaxed, Relaxed, increment).is_ok()
    }

    /// Undoes a successful [`Self::try_admit`].
    pub fn release(&self) {
        self.in_flight.fetch_sub(1, Relaxed);
    }
}
