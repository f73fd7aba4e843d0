//! The latest records, and the latest flagged ones, for the live page and the demo.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::record::RequestRecord;

/// The length of each list.
const CAPACITY: usize = 100;

/// Newest first.
#[derive(Clone, Default)]
pub struct RecentLists {
    pub latest: VecDeque<Arc<RequestRecord>>,
    /// Kept apart, so that healthy traffic cannot push them out.
    pub flagged: VecDeque<Arc<RequestRecord>>,
}

#[derive(Default)]
pub struct RecentRequests(Mutex<RecentLists>);

impl RecentRequests {
    pub(super) fn export(&self, record: &Arc<RequestRecord>) {
        let RecentLists { latest, flagged } = &mut *self.0.lock();
        for list in [latest].into_iter().chain(record.is_flagged().then_some(flagged)) {
            list.truncate(CAPACITY - 1);
            list.push_front(record.clone());
        }
    }

    pub fn lists(&self) -> RecentLists {
        self.0.lock().clone()
    }
}
