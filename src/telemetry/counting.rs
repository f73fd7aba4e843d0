//! Runs tokenizers on a thread of their own, behind a bounded queue.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::time::Duration;

use parking_lot::Mutex;

use crate::config::Tokenizer;

const MAX_JOBS: usize = 4096;
/// About what a tokenizer gets through in the half second that a log line may take.
const MAX_TEXT: usize = 1 << 20;
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

/// The tokens of one stream so far; `None` once any of its text has gone uncounted.
#[derive(Clone)]
pub struct Tally(Arc<(Arc<Tokenizer>, Mutex<Option<u64>>)>);

impl Tally {
    pub fn new(tokenizer: Arc<Tokenizer>) -> Self {
        Self(Arc::new((tokenizer, Mutex::new(Some(0)))))
    }

    pub fn total(&self) -> Option<u64> {
        *self.0.1.lock()
    }

    fn add(&self, text: &str) {
        if self.total().is_some() {
            let count = catch_unwind(AssertUnwindSafe(|| self.0.0.count(text))).ok().flatten();
            let mut total = self.0.1.lock();
            *total = total.zip(count).map(|(total, count)| total + count as u64);
        }
    }

    fn spoil(&self) {
        *self.0.1.lock() = None;
    }
}

enum Job {
    Count(Tally, String),
    /// Its argument says whether it has waited for the jobs before it.
    Then(Box<dyn FnOnce(bool) + Send>),
}

pub struct Counting {
    jobs: SyncSender<Job>,
    queued_text: Arc<AtomicUsize>,
}

impl Counting {
    pub fn start() -> io::Result<Self> {
        let (jobs, queue) = mpsc::sync_channel(MAX_JOBS);
        let queued_text = Arc::new(AtomicUsize::new(0));
        let counting = Self { jobs, queued_text: queued_text.clone() };
        std::thread::Builder::new().name("tokenizer".into()).spawn(move || {
            for job in queue {
                match job {
                    Job::Count(tally, text) => {
                        tally.add(&text);
                        queued_text.fetch_sub(text.len(), Relaxed);
                    }
                    Job::Then(act) => act(true),
                }
            }
        })?;
        Ok(counting)
    }

    /// Adds `text` to the tally in due course, or spoils the tally if the queue is full.
    pub fn count(&self, tally: &Tally, text: String) {
        let length = text.len();
        let fits = self.queued_text.fetch_add(length, Relaxed) + length <= MAX_TEXT;
        if !fits || self.jobs.try_send(Job::Count(tally.clone(), text)).is_err() {
            self.queued_text.fetch_sub(length, Relaxed);
            tally.spoil();
        }
    }

    /// Calls `act(true)` once all text so far is counted, or `act(false)` now if the queue is full.
    pub fn then(&self, act: impl FnOnce(bool) + Send + 'static) {
        if let Err(
            TrySendError::Full(Job::Then(act)) | TrySendError::Disconnected(Job::Then(act)),
        ) = self.jobs.try_send(Job::Then(Box::new(act)))
        {
            act(false);
        }
    }

    pub fn flush(&self) {
        let (done, wait) = mpsc::channel();
        if self.jobs.send(Job::Then(Box::new(move |_| _ = done.send(())))).is_ok() {
            let _ = wait.recv_timeout(FLUSH_PATIENCE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn a_full_queue_spoils_the_tally_and_blocks_nobody() {
        let yaml = b"routes: [{name: r, upstream: 'http://localhost', tokenizer: cl100k_base}]";
        let tokenizer =
            Config::parse(yaml, "".as_ref()).unwrap().routes.remove(0).tokenizer.unwrap();
        let [early, late] = [(); 2].map(|()| Tally::new(tokenizer.clone()));
        let counting = Counting::start().unwrap();
        let (release, held) = mpsc::channel::<()>();
        counting.then(move |_| _ = held.recv());

        counting.count(&early, "hello world".into());
        counting.count(&late, "x".repeat(MAX_TEXT));
        assert_eq!(late.total(), None);

        drop(release);
        let (done, wait) = mpsc::channel();
        counting.then(move |waited| done.send((waited, early.total())).unwrap());
        assert_eq!(wait.recv().unwrap(), (true, Some(2)));
    }
}
