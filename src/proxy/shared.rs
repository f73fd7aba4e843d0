//! What all workers share for the life of the process.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::token_counter::TokenCounter;
use crate::export::Sinks;
use crate::measure::MemoryBudget;
use crate::metrics::Metrics;
use crate::net::Connector;

/// For the copies of all requests that an HTTP/2 upstream has yet to accept.
const REPLAY_BUDGET_BYTES: usize = 64 << 20;

pub struct Shared {
    pub metrics: Arc<Metrics>,
    pub sinks: Arc<Sinks>,
    pub token_counter: TokenCounter,
    pub connector: Arc<Connector>,
    /// For measuring.
    pub memory_budget: MemoryBudget,
    pub replay_budget: MemoryBudget,
    /// The requests that count towards `max_in_flight`.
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
            memory_budget: MemoryBudget::default(),
            replay_budget: MemoryBudget::new(REPLAY_BUDGET_BYTES),
            in_flight: AtomicUsize::new(0),
        })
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
