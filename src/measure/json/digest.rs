//! Boils a JSON object of any size down to a few of its top-level members, as it streams by.

use memchr::memchr;

use super::nesting::{Nesting, Stop};

/// How far into a member its key must have ended.
const MAX_KEY: usize = 64;
/// A longer member is dropped, or cut if its value is a string.
const MAX_MEMBER: usize = 4 << 10;
/// Only an object that repeats its keys gets this far.
const MAX_TOTAL: usize = 32 << 10;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Before,
    /// In a member whose key has not been judged yet.
    Key,
    Keeping,
    Skipping,
    After,
    NotOneObject,
}

pub struct Digest {
    wanted: fn(&[u8]) -> bool,
    state: State,
    nesting: Nesting,
    /// `{`, the members kept so far, each with a comma, and then the current member.
    kept: Vec<u8>,
    member_start: usize,
}

impl Digest {
    /// Keeps the members whose keys are `wanted`.
    pub fn new(wanted: fn(&[u8]) -> bool) -> Self {
        let nesting = Nesting::default();
        Self { wanted, state: State::Before, nesting, kept: Vec::new(), member_start: 0 }
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while let [first, rest @ ..] = bytes {
            bytes = match (self.state, *first) {
                (State::NotOneObject, _) => return,
                (State::Before | State::After, space) if space.is_ascii_whitespace() => rest,
                (State::Before, mark) if BYTE_ORDER_MARK.contains(&mark) => rest,
                (State::Before, b'{') => {
                    self.kept.reserve(2 * MAX_KEY);
                    self.kept.push(b'{');
                    self.begin_member();
                    rest
                }
                (State::Before | State::After, _) => {
                    self.state = State::NotOneObject;
                    return;
                }
                _ => self.read_member(bytes),
            };
        }
    }

    /// Whether the input so far is exactly one object.
    pub fn is_whole(&self) -> bool {
        self.state == State::After
    }

    /// Whether the object has begun and not ended.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Key | State::Keeping | State::Skipping)
    }

    /// Whether the input has shown itself to be something else.
    pub fn is_foreign(&self) -> bool {
        self.state == State::NotOneObject
    }

    /// An object of the wanted members that have ended so far.
    pub fn object(&self) -> String {
        let members = &self.kept[..self.member_start];
        let mut object = super::lossy(members.strip_suffix(b",").unwrap_or(b"{")).into_owned();
        object.push('}');
        object
    }

    fn begin_member(&mut self) {
        self.member_start = self.kept.len();
        self.state = State::Key;
    }

    /// Reads on in the current member, and returns the bytes that it did not reach.
    fn read_member<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let Some((stop, at)) = self.nesting.scan(bytes) else {
            self.extend_member(bytes);
            return &[];
        };
        if stop == Stop::ValueClosed {
            self.extend_member(&bytes[..=at]);
        } else {
            self.extend_member(&bytes[..at]);
            self.end_member();
        }
        if stop == Stop::End {
            self.state = State::After;
        }
        &bytes[at + 1..]
    }

    fn member(&self) -> &[u8] {
        &self.kept[self.member_start..]
    }

    fn extend_member(&mut self, mut piece: &[u8]) {
        if self.state == State::Key {
            if self.member().is_empty() {
                piece = piece.trim_ascii_start();
            }
            piece = self.fill(piece, MAX_KEY);
            if !piece.is_empty() {
                self.judge_key();
            }
        }
        if self.state == State::Keeping {
            self.fill(piece, MAX_MEMBER + 1);
        }
    }

    /// Extends the member up to `limit` bytes, and returns what did not fit.
    fn fill<'a>(&mut self, piece: &'a [u8], limit: usize) -> &'a [u8] {
        let (fits, rest) = piece.split_at(piece.len().min(limit - self.member().len()));
        self.kept.extend_from_slice(fits);
        rest
    }

    fn judge_key(&mut self) {
        let start = self.member().strip_prefix(b"\"").unwrap_or_default();
        let key = memchr(b'"', start).map(|end| &start[..end]);
        // A key with an escape in it may spell a wanted one.
        let wanted = key.is_some_and(|key| (self.wanted)(key) || key.contains(&b'\\'));
        let keep = wanted && self.kept.len() < MAX_TOTAL;
        self.state = if keep { State::Keeping } else { State::Skipping };
    }

    fn end_member(&mut self) {
        if self.state == State::Key {
            self.judge_key();
        }
        if self.state == State::Keeping && (self.member().len() <= MAX_MEMBER || self.cut_string())
        {
            self.kept.push(b',');
        } else {
            self.kept.truncate(self.member_start);
        }
        self.begin_member();
    }

    /// Closes an overlong string value where no escape is open. False if the value is no string.
    fn cut_string(&mut self) -> bool {
        let value = self.member().splitn(2, |&byte| byte == b':').nth(1).unwrap_or_default();
        let Some(text) = value.trim_ascii_start().strip_prefix(b"\"") else {
            return false;
        };
        let mut length = 0;
        while length < MAX_MEMBER / 2 {
            length += match text.get(length..) {
                Some([b'\\', b'u', ..]) => 6,
                Some([b'\\', ..]) => 2,
                Some([b'"', ..] | []) | None => break,
                Some(_) => 1,
            };
        }
        self.kept.truncate(self.kept.len() - text.len().saturating_sub(length));
        self.kept.push(b'"');
        true
    }
}
