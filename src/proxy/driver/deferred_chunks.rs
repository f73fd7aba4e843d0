//! Response chunks that have been timestamped and forwarded, and have yet to be measured.

use std::ops::Range;

use crate::request::Now;

/// A queue is measured without yielding, which takes up to about 2 ms at this size. It is enough
/// for one tick's share of 30,000 tokens a second.
const MAX_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct DeferredChunks {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

struct Entry {
    request: usize,
    read_at: Now,
    range: Range<usize>,
}

impl DeferredChunks {
    pub fn has_room_for(&self, chunk: &[u8]) -> bool {
        (self.entries.len() + 1) * size_of::<Entry>() + self.bytes.len() + chunk.len() <= MAX_BYTES
    }

    /// `request` is a key in the worker's table of open requests.
    pub fn push(&mut self, request: usize, read_at: Now, chunk: &[u8]) {
        let range = self.bytes.len()..self.bytes.len() + chunk.len();
        self.bytes.extend_from_slice(chunk);
        self.entries.push(Entry { request, read_at, range });
    }

    /// Removes all chunks, oldest first. If there were none since the last call, it frees its memory.
    pub fn drain(&mut self, mut report: impl FnMut(usize, Now, &[u8])) {
        if self.bytes.is_empty() {
            *self = Self::default();
        }
        for Entry { request, read_at, range } in self.entries.drain(..) {
            report(request, read_at, &self.bytes[range]);
        }
        self.bytes.clear();
    }

    /// Removes one request's chunks, oldest first.
    pub fn drain_request(&mut self, request: usize, mut report: impl FnMut(Now, &[u8])) {
        for entry in self.entries.extract_if(.., |entry| entry.request == request) {
            report(entry.read_at, &self.bytes[entry.range]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    fn at(instant: Instant) -> Now {
        Now { instant, lag: Duration::ZERO, total_lag: Duration::ZERO }
    }

    #[test]
    fn each_chunk_comes_out_once_in_its_requests_order_and_with_its_own_time() {
        let (mut queue, start) = (DeferredChunks::default(), Instant::now());
        for (millis, (request, chunk)) in (0..).zip([(1, "a"), (2, "bc"), (1, "d"), (3, "ef")]) {
            queue.push(request, at(start + Duration::from_millis(millis)), chunk.as_bytes());
        }
        let mut seen = Vec::new();
        let mut see = |request, now: Now, chunk: &[u8]| {
            seen.push(format!("{request} {:?} {}", now.instant - start, chunk.escape_ascii()));
        };
        queue.drain_request(1, |now, chunk| see(1, now, chunk));
        queue.push(1, at(start + Duration::from_millis(4)), b"g");
        queue.drain(&mut see);
        queue.drain(&mut see);
        assert_eq!(seen, ["1 0ns a", "1 2ms d", "2 1ms bc", "3 3ms ef", "1 4ms g"]);
    }

    #[test]
    fn the_smallest_chunks_fill_it_within_its_bound_and_an_unused_queue_holds_no_memory() {
        let (mut queue, now) = (DeferredChunks::default(), at(Instant::now()));
        while queue.has_room_for(b"a") {
            queue.push(0, now, b"a");
        }
        assert!(size_of_val(&queue.entries[..]) + queue.bytes.len() <= MAX_BYTES);
        queue.drain(|_, _, _| {});
        assert!(queue.has_room_for(b"a") && queue.bytes.capacity() > 0);
        queue.drain(|_, _, _| {});
        assert_eq!((queue.entries.capacity(), queue.bytes.capacity()), (0, 0));
    }
}
