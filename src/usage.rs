//! Counts the users of something, so that its owner can tell whether it is still in use.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Default)]
pub struct UseCount(Arc<AtomicUsize>);

/// Counts as one user until it is dropped.
pub struct UseGuard(Arc<AtomicUsize>);

impl UseCount {
    pub fn add_user(&self) -> UseGuard {
        self.0.fetch_add(1, Relaxed);
        UseGuard(self.0.clone())
    }

    pub fn is_in_use(&self) -> bool {
        self.0.load(Acquire) > 0
    }
}

impl Drop for UseGuard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}
