//! Finds the records in a text, by one rule for every collector.
//!
//! Each `{` may begin a record. If it does not, the search goes on from the next byte, and so enters
//! whatever object or line the record is in. A `{` inside a JSON string is searched once that string
//! has been unescaped.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memchr2, memmem};

use super::LogSummary;
use crate::record::RequestRecord;
use crate::text;

/// A longer record is not found. A usual one is about a thousandth of this.
const MAX_RECORD_BYTES: usize = 1 << 20;
const READ_BYTES: u64 = 4 << 20;
/// Each collector that a record passes may put it into one more string.
const MAX_NESTED_STRINGS: usize = 4;
/// A line that has this and no record is a damaged one. No other program writes it.
const RECORD_MARKER: &[u8] = b"slo_missed";
/// A record that is cut short may have only this left.
const RECORD_START: &[u8] = br#"{"version":2,"time""#;

pub struct Scanner<F> {
    on_record: F,
    summary: LogSummary,
    lines_ended: u64,
    line: ScannedLine,
    /// Why the latest object that looked like a record was none.
    error: Option<serde_json::Error>,
    /// The text that is being searched reaches the end of the log.
    is_at_end: bool,
}

/// What has been seen of the current line.
#[derive(Default)]
struct ScannedLine {
    is_indented: Option<bool>,
    has_words: bool,
    has_record: bool,
    has_marker: bool,
    has_broken_record: bool,
}

impl<F: FnMut(RequestRecord)> Scanner<F> {
    pub fn new(on_record: F) -> Self {
        let (summary, line) = Default::default();
        Self { on_record, summary, lines_ended: 0, line, error: None, is_at_end: false }
    }

    /// `log` must be valid UTF-8. What was read before an error is still searched.
    pub fn scan(&mut self, mut log: impl Read) -> io::Result<()> {
        let mut buffer = Vec::new();
        loop {
            let read = log.by_ref().take(READ_BYTES).read_to_end(&mut buffer);
            self.is_at_end = !matches!(read, Ok(count) if count as u64 == READ_BYTES);
            // A read may end inside a character. Parsing text is faster than parsing bytes, in which
            // each string must be checked by itself.
            let text = str::from_utf8(&buffer)
                .or_else(|error| str::from_utf8(&buffer[..error.valid_up_to()]));
            let text = text.map_err(io::Error::other)?;
            let limit =
                text.len().saturating_sub(if self.is_at_end { 0 } else { MAX_RECORD_BYTES });
            let searched = self.search(text, limit, 0);
            if self.is_at_end {
                return read.map(drop);
            }
            buffer.drain(..searched);
        }
    }

    pub fn into_summary(mut self) -> LogSummary {
        // A last line that is cut short is not called damaged as well.
        if self.summary.cut.is_some() {
            (self.line.has_marker, self.line.has_broken_record) = (false, false);
        }
        self.end_line();
        self.summary
    }

    /// Takes what begins before `limit`, and returns where it stopped. `depth` counts enclosing strings.
    fn search(&mut self, text: &str, limit: usize, depth: usize) -> usize {
        let mut position = 0;
        while position < limit {
            let rest = &text[position..text.floor_char_boundary(position + MAX_RECORD_BYTES)];
            position += match rest.as_bytes()[0] {
                b'\n' if depth == 0 => {
                    self.end_line();
                    1
                }
                b'{' => {
                    let is_last =
                        self.is_at_end && depth == 0 && position + rest.len() == text.len();
                    self.take_object(rest, depth, is_last)
                }
                _ => {
                    let length =
                        memchr2(b'{', b'\n', &rest.as_bytes()[1..]).map_or(rest.len(), |at| at + 1);
                    self.skip(&rest.as_bytes()[..length])
                }
            };
        }
        position
    }

    /// `text` begins with `{`. Returns how much of it was taken.
    fn take_object(&mut self, text: &str, depth: usize, is_last: bool) -> usize {
        self.line.is_indented.get_or_insert(false);
        if text[1..].trim_ascii_start().starts_with('\\') && depth < MAX_NESTED_STRINGS {
            return self.take_rest_of_string(text.as_bytes(), depth);
        }
        let mut records = serde_json::Deserializer::from_str(text).into_iter();
        match records.next() {
            Some(Ok(record)) => {
                (self.on_record)(record);
                self.summary.records += 1;
                self.line.has_record = true;
                self.error = None;
                let taken = &text.as_bytes()[..records.byte_offset()];
                self.lines_ended +=
                    if depth == 0 { memchr_iter(b'\n', taken).count() as u64 } else { 0 };
                return taken.len();
            }
            Some(Err(error)) if error.is_eof() && is_last => {
                self.summary.cut = Some("it is cut short".into());
            }
            Some(Err(error)) => {
                let start = &text.as_bytes()[..text.len().min(128)];
                let unspaced = start.iter().filter(|byte| !byte.is_ascii_whitespace());
                self.line.has_broken_record |= unspaced.take(RECORD_START.len()).eq(RECORD_START);
                if error.is_data() && memmem::find(start, b"\"route\"").is_some() {
                    self.error = Some(error);
                }
            }
            None => {}
        }
        1
    }

    fn take_rest_of_string(&mut self, text: &[u8], depth: usize) -> usize {
        let mut end = 0;
        while end < text.len() && !matches!(text[end], b'"' | b'\n') {
            end += if matches!(text[end..], [b'\\', b'"' | b'\\', ..]) { 2 } else { 1 };
        }
        let escaped = &text[..end];
        match serde_json::from_slice::<String>(&[b"\"", escaped, b"\""].concat()) {
            Ok(unescaped) => {
                self.search(&unescaped, unescaped.len(), depth + 1);
                escaped.len()
            }
            Err(_) => self.skip(escaped),
        }
    }

    /// Notes text that is no record, and returns its length.
    fn skip(&mut self, text: &[u8]) -> usize {
        self.line.is_indented.get_or_insert(text[0].is_ascii_whitespace());
        self.line.has_words |=
            text.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
        // A crash leaves zeros where records were. Truncation by logrotate leaves them only at the start.
        self.line.has_broken_record |= self.lines_ended > 0 && memchr(0, text).is_some();
        self.line.has_marker |= memmem::find(text, RECORD_MARKER).is_some();
        text.len()
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        self.lines_ended += 1;
        let is_damaged = line.has_broken_record || (line.has_marker && !line.has_record);
        let is_other_text = line.has_words && line.is_indented != Some(true) && !line.has_record;
        self.summary.skipped += u64::from(is_damaged || is_other_text);
        if is_damaged {
            self.summary.damaged += 1;
            let reason = self.error.take().map(|error| {
                // The parser's own position is within the record, and not within the log.
                let error = error.to_string();
                let reason = error.rsplit_once(" at line ").map_or(&*error, |(reason, _)| reason);
                format!(" ({})", text::shortened(reason, 100))
            });
            let reason = reason.unwrap_or_default();
            let number = self.lines_ended;
            self.summary
                .first_damage
                .get_or_insert_with(|| format!("line {number} is a damaged record{reason}"));
        }
    }
}
