//! Works out which dialect a stream is in.
//!
//! The path only suggests a dialect, and the first event that matches one decides. Until then, an
//! event that matches none may be a gateway's preamble, or output in an unknown format. If the path
//! suggests a dialect, such events are kept as provisional tokens. They are discarded when a
//! dialect is detected, and otherwise count at the times at which they arrived.

use crate::measure::Arrival;
use crate::measure::dialect::{self, Dialect, StreamEvent};
use crate::measure::timeline::OutputKind;

/// After this many tokens in no dialect, the stream is taken to be in an unknown one.
const MAX_UNKNOWN_TOKENS: u8 = 8;

#[derive(Clone, Copy)]
pub struct ProvisionalToken {
    pub arrival: Arrival,
    pub kind: OutputKind,
    pub bytes: usize,
}

#[derive(Default)]
pub struct DialectDetector {
    pub suggested: Option<&'static Dialect>,
    pub detected: Option<&'static Dialect>,
    /// There has been content that the suggested dialect would not send.
    pub has_foreign_content: bool,
    unknown_tokens: u8,
    provisional_tokens: Vec<ProvisionalToken>,
}

impl DialectDetector {
    pub fn new(suggested: Option<&'static Dialect>) -> Self {
        Self { suggested, ..Self::default() }
    }

    /// The detected dialect, or else the suggested one if nothing contradicts it.
    pub fn dialect(&self) -> Option<&'static Dialect> {
        self.detected.or(self.suggested.filter(|_| !self.has_foreign_content))
    }

    /// Whether the stream has been taken to be in no dialect.
    pub fn has_given_up(&self) -> bool {
        self.unknown_tokens >= MAX_UNKNOWN_TOKENS
    }

    /// Takes an event of a stream whose dialect is not yet known.
    pub fn detect(&mut self, event: StreamEvent) -> Option<&'static Dialect> {
        self.detected = if self.has_given_up() {
            self.suggested.filter(|dialect| (dialect.matches_event)(event))
        } else {
            dialect::detect(event, self.suggested)
        };
        if self.detected.is_some() {
            self.provisional_tokens = Vec::new();
        }
        self.detected
    }

    pub fn count_unknown_token(&mut self) {
        self.unknown_tokens = self.unknown_tokens.saturating_add(1);
    }

    /// Whether tokens in no dialect may yet turn out to be a preamble.
    pub fn are_tokens_provisional(&self) -> bool {
        self.suggested.is_some() && !self.has_given_up()
    }

    pub fn add_provisional_token(&mut self, token: ProvisionalToken) {
        if self.provisional_tokens.len() < usize::from(MAX_UNKNOWN_TOKENS) {
            self.provisional_tokens.push(token);
        }
    }

    pub fn provisional_tokens(&self) -> &[ProvisionalToken] {
        &self.provisional_tokens
    }

    pub fn take_provisional_tokens(&mut self) -> Vec<ProvisionalToken> {
        std::mem::take(&mut self.provisional_tokens)
    }
}
