//! A waker that keeps a task from waking itself.
//!
//! An upstream connection and its body pass each frame on by waking each other. When one task
//! polls both, every such wake would put that task at the back of the scheduler's queue. So a wake
//! that comes during our own poll does not reach the task: we poll again at once instead.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;

/// After this many polls in a row, the task yields to the others.
const MAX_POLLS: usize = 16;

const IDLE: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

struct WakeState {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for WakeState {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, AcqRel) == IDLE {
            self.task.wake();
        }
    }
}

pub struct InlineWaker {
    shared: Arc<WakeState>,
    waker: Waker,
}

impl InlineWaker {
    pub fn new() -> Self {
        let shared = Arc::new(WakeState { state: AtomicU8::new(WOKEN), task: AtomicWaker::new() });
        Self { waker: shared.clone().into(), shared }
    }

    /// Polls until there is a result or nothing more to do. If the last call was pending and
    /// nothing has happened since, it does not poll at all.
    pub fn poll<T>(
        &self,
        cx: &mut Context,
        mut poll: impl FnMut(&mut Context) -> Poll<T>,
    ) -> Poll<T> {
        let WakeState { state, task } = &*self.shared;
        task.register(cx.waker());
        if state.load(Acquire) == IDLE {
            return Poll::Pending;
        }
        for _ in 0..MAX_POLLS {
            state.store(POLLING, Release);
            if let Poll::Ready(result) = poll(&mut Context::from_waker(&self.waker)) {
                state.store(WOKEN, Release);
                return Poll::Ready(result);
            }
            if state.compare_exchange(POLLING, IDLE, AcqRel, Acquire).is_ok() {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
