//! The number of open generations on a route, which each record gets.
//!
//! The `in_flight` gauges have it too, but spread over every label set and behind their locks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Default)]
pub struct OpenGenerations(Arc<AtomicU64>);

/// Counts one request while it is an open generation.
pub struct ConcurrencyGuard {
    open: OpenGenerations,
    is_counted: bool,
    /// The other generations that were open when the request began.
    pub others_at_start: u64,
}

impl ConcurrencyGuard {
    pub fn new(open: OpenGenerations, is_counted: bool) -> Self {
        let others_at_start =
            if is_counted { open.0.fetch_add(1, Relaxed) } else { open.0.load(Relaxed) };
        Self { open, is_counted, others_at_start }
    }

    pub fn set_counted(&mut self, is_counted: bool) {
        match (std::mem::replace(&mut self.is_counted, is_counted), is_counted) {
            (false, true) => _ = self.open.0.fetch_add(1, Relaxed),
            (true, false) => _ = self.open.0.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl Drop for ConcurrencyGuard {
    fn drop(&mut self) {
        self.set_counted(false);
    }
}
