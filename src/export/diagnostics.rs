//! Messages for the operator, on stderr. A flood or a blocked stderr cannot slow traffic.

use std::io;

use super::writer::{Destination, Line, NonBlockingWriter};

/// The most that may wait to be written.
const MAX_QUEUED_MESSAGES: usize = 1000;

/// Sends `tracing` events to stderr, and writes out the last ones on drop.
pub struct Diagnostics(NonBlockingWriter<Message>);

impl Diagnostics {
    pub fn install(level: tracing::Level) -> io::Result<Self> {
        let writer = NonBlockingWriter::start(
            "diagnostics",
            Destination::Stderr,
            MAX_QUEUED_MESSAGES,
            None,
        )?;
        let queue = writer.clone();
        tracing_subscriber::fmt()
            .with_max_level(level)
            .with_target(false)
            .with_writer(move || MessageWriter(queue.clone()))
            .try_init()
            .map_err(io::Error::other)?;
        // A panic's message may quote a request, and the default hook may block on stderr.
        std::panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(tracing::field::display);
            tracing::error!(location, "A bug in streamgauge caused a panic");
        }));
        Ok(Self(writer))
    }
}

impl Drop for Diagnostics {
    fn drop(&mut self) {
        self.0.flush();
    }
}

/// A line as `tracing` has formatted it.
#[derive(Clone)]
struct Message(Vec<u8>);

impl Line for Message {
    fn format(&self, output: &mut Vec<u8>) {
        output.extend_from_slice(&self.0);
    }
}

struct MessageWriter(NonBlockingWriter<Message>);

impl io::Write for MessageWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(Message(line.to_vec()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
