//! Collects one event that arrives in several reads.

use super::Unmeasured;
use super::memory::{MAX_EVENT_BYTES, MemoryBudget, Reservation, UNBUDGETED_BYTES};

/// Past a limit it discards the event, and keeps the reason.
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
