//! Collects one event that arrives in several reads.

use memmap2::MmapMut;

use super::Unmeasured;
use super::memory::{MAX_EVENT_BYTES, MemoryBudget, Reservation, UNBUDGETED_BYTES};

/// A larger buffer is mapped by itself, so that freeing it returns its memory to the system. glibc
/// stops doing that for a size once it has freed one block of it: after 40 events of 7 MiB at
/// once, it kept 249 MiB.
const MAX_HEAP_BYTES: usize = 128 << 10;

/// Past a limit it discards the event, and keeps the reason.
pub struct EventBuffer {
    storage: Storage,
    reservation: Reservation,
    error: Option<Unmeasured>,
}

impl EventBuffer {
    pub fn new(budget: MemoryBudget) -> Self {
        Self { storage: Storage::EMPTY, reservation: Reservation::new(budget), error: None }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        if self.error.is_some() {
            return;
        }
        match self.reserve(self.storage.bytes().len() + chunk.len()) {
            Ok(()) => self.storage.extend(chunk),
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
        if needed > self.storage.capacity() {
            let capacity = needed.next_power_of_two();
            self.reservation.grow_to(capacity)?;
            self.storage.grow_to(capacity).map_err(|_| Unmeasured::MemoryLimit)?;
        }
        Ok(())
    }

    pub fn contents(&self) -> Result<&[u8], Unmeasured> {
        self.error.map_or(Ok(self.storage.bytes()), Err)
    }

    pub fn clear(&mut self) {
        self.error = None;
        match &mut self.storage {
            Storage::Heap(bytes) if bytes.capacity() <= UNBUDGETED_BYTES => bytes.clear(),
            _ => {
                self.storage = Storage::EMPTY;
                self.reservation.release();
            }
        }
    }
}

enum Storage {
    Heap(Vec<u8>),
    Mapped { map: Box<MmapMut>, length: usize },
}

impl Storage {
    const EMPTY: Self = Self::Heap(Vec::new());

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped { map, length } => &map[..*length],
        }
    }

    fn capacity(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.capacity(),
            Self::Mapped { map, .. } => map.len(),
        }
    }

    fn grow_to(&mut self, capacity: usize) -> std::io::Result<()> {
        match self {
            Self::Heap(bytes) if capacity <= MAX_HEAP_BYTES => {
                bytes.reserve_exact(capacity - bytes.len());
            }
            _ => {
                let map = Box::new(MmapMut::map_anon(capacity)?);
                let previous = std::mem::replace(self, Self::Mapped { map, length: 0 });
                self.extend(previous.bytes());
            }
        }
        Ok(())
    }

    /// `chunk` must fit within the capacity.
    fn extend(&mut self, chunk: &[u8]) {
        match self {
            Self::Heap(bytes) => bytes.extend_from_slice(chunk),
            Self::Mapped { map, length } => {
                map[*length..][..chunk.len()].copy_from_slice(chunk);
                *length += chunk.len();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_stays_whole_as_its_buffer_grows() {
        let event = Vec::from_iter((0..1_000_000_u32).map(|index| (index % 251) as u8));
        let mut buffer = EventBuffer::new(MemoryBudget::default());
        event.chunks(7001).for_each(|chunk| buffer.push(chunk));
        assert!(buffer.contents() == Ok(&event[..]));
    }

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
