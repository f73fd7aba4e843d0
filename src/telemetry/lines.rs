//! Writes lines from a thread of its own, so that a slow or blocked destination delays nobody.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use memchr::memchr_iter;
use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;

use super::diagnostics::Throttle;

/// The writer looks for lines this often. Waking it for each would cost every request a system call.
const INTERVAL: Duration = Duration::from_millis(100);
/// How long a flush waits for a destination that may never take another byte.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

pub enum Sink {
    Stdout,
    Stderr,
    File(File),
}

impl Sink {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        file.map(Self::File).map_err(|error| {
            io::Error::other(format!("request_log: cannot open {}: {error}", path.display()))
        })
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Stdout => io::stdout().write(bytes),
            Self::Stderr => io::stderr().write(bytes),
            Self::File(file) => file.write(bytes),
        }
    }
}

#[derive(Default)]
struct Queue {
    waiting: Vec<u8>,
    is_writing: bool,
    next_sink: Option<Sink>,
}

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    capacity: usize,
    dropped: Option<IntCounter>,
}

#[derive(Clone)]
pub struct Lines(Arc<Shared>);

impl Lines {
    /// At most `capacity` bytes wait, besides as many being written. Lines beyond are `dropped`.
    pub fn start(
        name: &str,
        sink: Sink,
        capacity: usize,
        dropped: Option<IntCounter>,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            queue: Mutex::default(),
            changed: Condvar::new(),
            capacity,
            dropped,
        });
        let writer =
            Writer { shared: shared.clone(), sink, mid_line: false, warnings: Throttle::default() };
        std::thread::Builder::new().name(name.into()).spawn(move || writer.run())?;
        Ok(Self(shared))
    }

    /// Queues a line, which ends in a line feed.
    pub fn push(&self, line: &[u8]) {
        let mut queue = self.0.queue.lock();
        if queue.waiting.len() + line.len() <= self.0.capacity {
            queue.waiting.extend_from_slice(line);
        } else if let Some(dropped) = &self.0.dropped {
            dropped.inc();
        }
    }

    /// Lines that are still waiting go to the new sink too.
    pub fn redirect(&self, sink: Sink) {
        self.0.queue.lock().next_sink = Some(sink);
    }

    pub fn flush(&self) {
        let mut queue = self.0.queue.lock();
        self.0.changed.notify_all();
        let unwritten = |queue: &mut Queue| queue.is_writing || !queue.waiting.is_empty();
        self.0.changed.wait_while_for(&mut queue, unwritten, FLUSH_PATIENCE);
    }
}

struct Writer {
    shared: Arc<Shared>,
    sink: Sink,
    /// A failed write left half a line, which must not spoil the next one.
    mid_line: bool,
    warnings: Throttle,
}

impl Writer {
    fn run(mut self) {
        let mut batch = Vec::new();
        while Arc::strong_count(&self.shared) > 1 {
            let mut queue = self.shared.queue.lock();
            queue.is_writing = false;
            self.shared.changed.notify_all();
            self.shared.changed.wait_for(&mut queue, INTERVAL);
            std::mem::swap(&mut queue.waiting, &mut batch);
            queue.is_writing = true;
            let next_sink = queue.next_sink.take();
            drop(queue);
            self.sink = next_sink.unwrap_or(self.sink);
            self.write(&batch);
            batch.clear();
        }
    }

    fn write(&mut self, mut lines: &[u8]) {
        if self.mid_line && self.sink.write(b"\n").is_ok() {
            self.mid_line = false;
        }
        while !lines.is_empty() {
            match self.sink.write(lines) {
                Ok(0) => return self.lose(lines, &io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    self.mid_line = lines[written - 1] != b'\n';
                    lines = &lines[written..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Some parents hand down a pipe that is set not to block.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(INTERVAL / 10)
                }
                Err(error) => return self.lose(lines, &error),
            }
        }
    }

    fn lose(&self, lines: &[u8], error: &io::Error) {
        if let Some(dropped) = &self.shared.dropped {
            dropped.inc_by(memchr_iter(b'\n', lines).count() as u64);
            if self.warnings.allows() {
                tracing::warn!("Cannot write the request log, so lines are being dropped: {error}");
            }
        }
    }
}
