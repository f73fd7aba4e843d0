//! Bounds the memory that unfinished events take, for each stream and across all of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Unmeasured;

/// The largest event that is parsed.
pub const MAX_EVENT: usize = 8 << 20;

/// What a buffer may hold without asking, so that a few huge events cannot blind ordinary streams.
const FREE: usize = 16 << 10;

/// Bytes that all streams share.
#[derive(Clone, Debug)]
pub struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(256 << 20)
    }
}

/// One holder's share of a [`Budget`], returned on drop.
pub struct Claim {
    budget: Budget,
    held: usize,
}

impl Claim {
    pub fn new(budget: Budget) -> Self {
        Self { budget, held: 0 }
    }

    /// Grows the claim until it covers `bytes`.
    pub fn cover(&mut self, bytes: usize) -> Result<(), Unmeasured> {
        let more = bytes.saturating_sub(FREE + self.held);
        if more > 0 {
            let left = &self.budget.0;
            left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(more))
                .map_err(|_| Unmeasured::MemoryLimit)?;
            self.held += more;
        }
        Ok(())
    }

    fn release(&mut self) {
        if self.held > 0 {
            self.budget.0.fetch_add(std::mem::take(&mut self.held), Relaxed);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}

/// Collects one event. Past a limit it forgets the event, and remembers why.
pub struct EventBuffer {
    bytes: Vec<u8>,
    claim: Claim,
    lost: Option<Unmeasured>,
}

impl EventBuffer {
    pub fn new(budget: Budget) -> Self {
        Self { bytes: Vec::new(), claim: Claim::new(budget), lost: None }
    }

    pub fn push(&mut self, piece: &[u8]) {
        if self.lost.is_some() {
            return;
        }
        match self.make_room(self.bytes.len() + piece.len()) {
            Ok(()) => self.bytes.extend_from_slice(piece),
            Err(reason) => {
                self.clear();
                self.lost = Some(reason);
            }
        }
    }

    fn make_room(&mut self, needed: usize) -> Result<(), Unmeasured> {
        if needed > MAX_EVENT {
            return Err(Unmeasured::OversizedEvent);
        }
        if needed > self.bytes.capacity() {
            let capacity = needed.next_power_of_two();
            self.claim.cover(capacity)?;
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        Ok(())
    }

    pub fn contents(&self) -> Result<&[u8], Unmeasured> {
        self.lost.map_or(Ok(&self.bytes), Err)
    }

    pub fn clear(&mut self) {
        self.lost = None;
        self.bytes.clear();
        if self.bytes.capacity() > FREE {
            self.bytes = Vec::new();
            self.claim.release();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_loses_large_events_only_and_only_until_it_is_returned() {
        let budget = Budget::new(1 << 20);
        let [mut hog, mut other] = [(); 2].map(|()| EventBuffer::new(budget.clone()));
        let large = vec![b'x'; 1 << 20];
        hog.push(&large);

        other.push(&large);
        assert_eq!(other.contents(), Err(Unmeasured::MemoryLimit));
        other.clear();
        other.push(b"small");
        assert_eq!(other.contents(), Ok(&b"small"[..]));

        drop(hog);
        other.clear();
        other.push(&large);
        assert_eq!(other.contents(), Ok(&large[..]));
    }
}
