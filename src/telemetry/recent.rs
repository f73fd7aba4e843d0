//! The last few requests that ended.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Record;

const CAPACITY: usize = 200;

#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Arc<Record>>>);

impl Recent {
    pub(super) fn push(&self, record: Record) {
        let record = Arc::new(record);
        let mut records = self.0.lock();
        records.truncate(CAPACITY - 1);
        records.push_front(record);
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Arc<Record>> {
        self.0.lock().iter().cloned().collect()
    }
}
