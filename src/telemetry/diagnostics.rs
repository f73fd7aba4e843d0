//! Messages for the operator, on stderr. Neither their number nor a blocked stderr can slow traffic.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::lines::{Lines, Sink};

/// The most bytes of messages that may wait to be written.
const QUEUE: usize = 256 << 10;
const REPEAT_AFTER: Duration = Duration::from_mins(1);

/// Sends `tracing` events to stderr, and writes out the last ones on drop.
pub struct Diagnostics(Lines);

impl Diagnostics {
    pub fn install(level: tracing::Level) -> io::Result<Self> {
        let lines = Lines::start("diagnostics", Sink::Stderr, QUEUE, None)?;
        let queue = lines.clone();
        tracing_subscriber::fmt()
            .with_max_level(level)
            .with_target(false)
            .with_writer(move || Message(queue.clone()))
            .try_init()
            .map_err(io::Error::other)?;
        // A panic's message may quote a request, and the default hook may block on stderr.
        std::panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(tracing::field::display);
            tracing::error!(location, "A bug in streamgauge caused a panic");
        }));
        Ok(Self(lines))
    }
}

impl Drop for Diagnostics {
    fn drop(&mut self) {
        self.0.flush();
    }
}

struct Message(Lines);

impl io::Write for Message {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets a recurring warning through once a minute.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub fn allows(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= REPEAT_AFTER);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
