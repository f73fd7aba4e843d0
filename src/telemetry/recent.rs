//! The last few requests that ended, and the last few of them that were flagged.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Record;

const CAPACITY: usize = 100;

/// Newest first.
#[derive(Clone, Default)]
pub struct Lists {
    pub latest: VecDeque<Arc<Record>>,
    /// Kept apart, so that healthy traffic cannot push them out.
    pub flagged: VecDeque<Arc<Record>>,
}

#[derive(Default)]
pub struct Recent(Mutex<Lists>);

impl Recent {
    pub(super) fn push(&self, record: Record) {
        let (is_flagged, record) = (record.is_flagged(), Arc::new(record));
        let Lists { latest, flagged } = &mut *self.0.lock();
        for list in [latest].into_iter().chain(is_flagged.then_some(flagged)) {
            list.truncate(CAPACITY - 1);
            list.push_front(record.clone());
        }
    }

    pub fn lists(&self) -> Lists {
        self.0.lock().clone()
    }
}
