//! Reads a copy of a WebSocket's bytes, without letting that work delay them or any other stream.
//!
//! Each poll of the task may do [`MAX_BYTES_PER_TURN`] of work. What is left over, as when a read
//! expands a thousandfold, waits in a backlog with the time at which it was read. Forwarding goes on
//! meanwhile, and later reads and changes wait behind it, so that turns see all of them in order.

use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;

use super::turns::OpenTurns;
use crate::measure::{MAX_BYTES_PER_TURN, Sender, SocketReader};
use crate::net::poll_yield;

/// While the backlog has this many bytes or entries, neither side is read.
const MAX_BACKLOG_BYTES: usize = 256 << 10;
const MAX_BACKLOG_ENTRIES: usize = 1024;

/// Something that happened to one direction, other than a read.
#[derive(Clone, Copy)]
pub enum Change {
    /// This side is not being read, because the other is not reading.
    Blocked(Sender),
    Unblocked(Sender),
    /// All that the server sent while it was blocked has now been read.
    ServerDrained,
    Disconnected {
        sender: Sender,
        is_error: bool,
    },
    HalfClosed,
}

enum Entry {
    Read(Sender, Bytes),
    Change(Change),
}

pub struct Observer<'a> {
    reader: SocketReader,
    turns: OpenTurns<'a>,
    backlog: VecDeque<(Instant, Entry)>,
    backlog_bytes: usize,
    /// What is left of this poll's work.
    work: usize,
    /// What this poll has read from the client, and from the server.
    bytes_read: [usize; 2],
    /// The server has been blocked since a read of it last found nothing.
    was_server_blocked: bool,
}

impl<'a> Observer<'a> {
    pub fn new(reader: SocketReader, turns: OpenTurns<'a>) -> Self {
        Self {
            reader,
            turns,
            backlog: VecDeque::new(),
            backlog_bytes: 0,
            work: MAX_BYTES_PER_TURN,
            bytes_read: [0; 2],
            was_server_blocked: false,
        }
    }

    /// Begins a poll, by working on the backlog.
    pub fn resume(&mut self) {
        (self.work, self.bytes_read) = (MAX_BYTES_PER_TURN, [0; 2]);
        while let Some((at, entry)) = self.backlog.pop_front() {
            match entry {
                Entry::Change(change) => self.apply(change, at),
                Entry::Read(sender, bytes) => {
                    let rest = self.read(sender, &bytes, at);
                    self.backlog_bytes -= bytes.len() - rest.len();
                    if !rest.is_empty() {
                        return self
                            .backlog
                            .push_front((at, Entry::Read(sender, bytes.slice_ref(rest))));
                    }
                }
            }
        }
        self.backlog.shrink_to_fit();
    }

    /// Ends a poll. Ready if the backlog is empty, and otherwise the task is woken to go on with it.
    pub fn poll_caught_up(&mut self, cx: &mut Context) -> Poll<()> {
        while let Some(turn) = self.turns.take_timed_out(cx) {
            let now = Instant::now();
            self.reader.abandon(turn, &mut |event| self.turns.report(event, None, now));
        }
        if self.backlog.is_empty() { Poll::Ready(()) } else { poll_yield(cx) }
    }

    /// If not, the task must yield to the thread's other streams first.
    pub fn may_read(&self, sender: Sender) -> bool {
        self.bytes_read[sender as usize] < MAX_BYTES_PER_TURN
            && self.backlog_bytes < MAX_BACKLOG_BYTES
            && self.backlog.len() < MAX_BACKLOG_ENTRIES
    }

    pub fn can_close_now(&self) -> bool {
        self.backlog.is_empty() && self.reader.can_close_now()
    }

    pub fn on_read(&mut self, sender: Sender, bytes: &[u8], at: Instant) {
        self.bytes_read[sender as usize] += bytes.len();
        let rest = if self.backlog.is_empty() { self.read(sender, bytes, at) } else { bytes };
        if !rest.is_empty() {
            self.backlog_bytes += rest.len();
            self.backlog.push_back((at, Entry::Read(sender, Bytes::copy_from_slice(rest))));
        }
    }

    /// A read has found nothing.
    pub fn on_drained(&mut self, sender: Sender) {
        if sender == Sender::Server && std::mem::take(&mut self.was_server_blocked) {
            self.on_change(Change::ServerDrained);
        }
    }

    pub fn on_change(&mut self, change: Change) {
        self.was_server_blocked |= matches!(change, Change::Blocked(Sender::Server));
        if self.backlog.is_empty() {
            self.apply(change, Instant::now());
        } else {
            self.backlog.push_back((Instant::now(), Entry::Change(change)));
        }
    }

    /// Returns what this poll's work did not cover.
    fn read<'b>(&mut self, sender: Sender, mut bytes: &'b [u8], at: Instant) -> &'b [u8] {
        let Self { reader, turns, work, .. } = self;
        reader
            .read(sender, &mut bytes, at, work, &mut |event| turns.report(event, Some(sender), at));
        bytes
    }

    fn apply(&mut self, change: Change, at: Instant) {
        let Self { reader, turns, .. } = self;
        match change {
            Change::Blocked(Sender::Server) => turns.on_client_blocked(at),
            Change::Unblocked(Sender::Server) => turns.on_client_ready(at),
            // An upstream that is slow to read is slow to answer, which is for its turns to show.
            Change::Blocked(Sender::Client) | Change::Unblocked(Sender::Client) => {}
            Change::ServerDrained => turns.on_server_drained(),
            Change::Disconnected { sender, is_error } => {
                reader.on_disconnect(sender, is_error, &mut |event| turns.report(event, None, at));
            }
            Change::HalfClosed => turns.on_half_closed(at),
        }
    }
}
