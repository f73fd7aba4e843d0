//! Bounds the memory that unfinished events take, for each stream and across all of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Unmeasured;

/// The largest event that is parsed.
pub const MAX_EVENT_BYTES: usize = 8 << 20;

/// What a buffer may hold outside the budget, so that ordinary streams are still measured when a
/// few huge events have used it up.
pub const UNBUDGETED_BYTES: usize = 16 << 10;

/// The default budget: room for 32 of the largest events at once.
const TOTAL_BYTES: usize = 256 << 20;

/// The bytes that are left for all streams to share.
#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<AtomicUsize>);

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self::new(TOTAL_BYTES)
    }
}

/// One holder's share of a [`MemoryBudget`], returned on drop.
pub struct Reservation {
    budget: MemoryBudget,
    bytes: usize,
}

impl Reservation {
    pub fn new(budget: MemoryBudget) -> Self {
        Self { budget, bytes: 0 }
    }

    /// Grows the reservation until it covers `bytes`.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Unmeasured> {
        let more = bytes.saturating_sub(UNBUDGETED_BYTES + self.bytes);
        if more > 0 {
            let left = &self.budget.0;
            left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(more))
                .map_err(|_| Unmeasured::MemoryLimit)?;
            self.bytes += more;
        }
        Ok(())
    }

    pub fn release(&mut self) {
        if self.bytes > 0 {
            self.budget.0.fetch_add(std::mem::take(&mut self.bytes), Relaxed);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
