//! The request log: one line of JSON for each record.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::writer::{Destination, NonBlockingWriter};
use crate::config::LogDestination;
use crate::metrics::Metrics;
use crate::record::RequestRecord;

/// The most that may wait to be written: about 9,000 lines.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// A little more than the usual line, so that writing one takes a single allocation.
const LINE_CAPACITY: usize = 1000;

pub struct RequestLog {
    writer: NonBlockingWriter,
    is_enabled: AtomicBool,
}

impl RequestLog {
    pub fn start(target: &LogDestination, metrics: Arc<Metrics>) -> io::Result<Self> {
        let on_dropped = Box::new(move |lines| metrics.count_dropped_log_lines(lines));
        let writer = NonBlockingWriter::start(
            "request-log",
            Destination::Stdout,
            MAX_QUEUED_BYTES,
            Some(on_dropped),
        )?;
        let log = Self { writer, is_enabled: AtomicBool::new(false) };
        log.open(target)?;
        Ok(log)
    }

    /// Writes to `target` from now on. A file is opened again even if it is the same one.
    pub fn open(&self, target: &LogDestination) -> io::Result<()> {
        match target {
            LogDestination::Off => {}
            LogDestination::Stdout => self.writer.redirect(Destination::Stdout),
            LogDestination::File(path) => self.writer.redirect(Destination::open(path)?),
        }
        self.is_enabled.store(*target != LogDestination::Off, Relaxed);
        Ok(())
    }

    pub(super) fn export(&self, record: &RequestRecord) {
        if self.is_enabled.load(Relaxed) {
            let mut line = Vec::with_capacity(LINE_CAPACITY);
            serde_json::to_writer(&mut line, record)
                .expect("a record has only string keys, and a Vec takes any write");
            line.push(b'\n');
            self.writer.push(&line);
        }
    }

    pub(super) fn flush(&self) {
        self.writer.flush();
    }
}
