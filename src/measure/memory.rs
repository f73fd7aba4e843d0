//! Bounds the memory that unfinished events take, for each stream and across all of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Unmeasured;

/// The largest event that is parsed.
pub const MAX_EVENT_BYTES: usize = 8 << 20;

/// What a buffer may hold outside the budget, so that ordinary streams are still measured when a
/// few huge events have used it up.
const UNBUDGETED_BYTES: usize = 16 << 10;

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

    fn release(&mut self) {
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

/// Collects one event. Past a limit it discards the event, and keeps the reason.
pub struct EventBuffer {
    bytes: Vec<u8>,
    reservation: Reservation,
    error: Option<Unmeasured>,
}

impl EventBuffer {
    pub fn new(budget: MemoryBudget) -> Self {
        Self { bytes: Vec::new(), reservation: Reservation::new(budget), error: None }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        if self.error.is_some() {
            return;
        }
        match self.reserve(self.bytes.len() + chunk.len()) {
            Ok(()) => self.bytes.extend_from_slice(chunk),
            Err(reason) => {
                self.clear();
                self.error = Some(reason);
            }
        }
    }

    fn reserve(&mut self, needed: usize) -> Result<(), Unmeasured> {
        if needed > MAX_EVENT_BYTES {
            return Err(Unmeasured::OversizedEvent);
        }
        if needed > self.bytes.capacity() {
            let capacity = needed.next_power_of_two();
            self.reservation.grow_to(capacity)?;
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        Ok(())
    }

    pub fn contents(&self) -> Result<&[u8], Unmeasured> {
        self.error.map_or(Ok(&self.bytes), Err)
    }

    pub fn clear(&mut self) {
        self.error = None;
        self.bytes.clear();
        if self.bytes.capacity() > UNBUDGETED_BYTES {
            self.bytes = Vec::new();
            self.reservation.release();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exhausted_budget_skips_large_events_only_and_only_until_it_is_returned() {
        let budget = MemoryBudget::new(1 << 20);
        let [mut first, mut other] = [(); 2].map(|()| EventBuffer::new(budget.clone()));
        let large = vec![b'x'; 1 << 20];
        first.push(&large);

        other.push(&large);
        assert_eq!(other.contents(), Err(Unmeasured::MemoryLimit));
        other.clear();
        other.push(b"small");
        assert_eq!(other.contents(), Ok(&b"small"[..]));

        drop(first);
        other.clear();
        other.push(&large);
        assert_eq!(other.contents(), Ok(&large[..]));
    }
}
