//! The times of a stream's token events, reduced to a few running figures.

use std::time::Duration;

use super::Observation;
use super::strip::Strip;

/// A shorter wait for the client is ordinary scheduling.
const MIN_CLIENT_WAIT: Duration = Duration::from_millis(20);

/// An event that holds several kinds counts as the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TokenKind {
    /// Content that may yet turn out to be the start of `<think>`.
    Undecided,
    Reasoning,
    Tool,
    Answer,
}

/// What ended the longest gap.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GapBefore {
    Reasoning,
    Answer,
    Tool,
    End,
}

/// A time on the clock, and the same time less what the client had held the stream up by then.
#[derive(Clone, Copy)]
struct Moment {
    at: Duration,
    latency: Duration,
}

#[derive(Default)]
pub struct Timeline {
    first: Option<Moment>,
    first_answer: Option<Moment>,
    undecided_since: Option<Moment>,
    last: Duration,
    last_answer: Duration,
    /// When the upstream's present silence began, not counting waits for the client.
    quiet_since: Duration,
    /// The client has held the stream up since the last token event.
    pub held_up: bool,
    pub client_wait: Duration,
    pub strip: Strip,
    pub events: u64,
    pub reasoning_events: u64,
    pub max_gap: Option<(Duration, GapBefore)>,
}

impl Timeline {
    pub fn token(&mut self, at: Duration, kind: TokenKind, observe: &mut impl FnMut(Observation)) {
        let now = Moment { at, latency: at.saturating_sub(self.client_wait) };
        if self.first.is_none() {
            self.first = Some(now);
            observe(Observation::FirstToken(now.latency));
        } else if !self.held_up {
            let gap = at.saturating_sub(self.last);
            observe(Observation::Gap(gap));
            self.note_gap(
                gap,
                match kind {
                    TokenKind::Reasoning => GapBefore::Reasoning,
                    TokenKind::Tool => GapBefore::Tool,
                    TokenKind::Answer | TokenKind::Undecided => GapBefore::Answer,
                },
            );
        }
        match kind {
            TokenKind::Undecided => _ = self.undecided_since.get_or_insert(now),
            TokenKind::Reasoning => {
                self.undecided_since = None;
                self.reasoning_events += 1;
            }
            TokenKind::Answer | TokenKind::Tool => {
                self.last_answer = at;
                self.begin_answer(self.undecided_since.unwrap_or(now), observe);
            }
        }
        self.strip.add(at);
        self.events += 1;
        self.last = at;
        self.quiet_since = at;
        self.held_up = false;
    }

    fn begin_answer(&mut self, start: Moment, observe: &mut impl FnMut(Observation)) {
        if self.first_answer.is_none() {
            self.first_answer = Some(start);
            observe(Observation::FirstAnswer(start.latency));
        }
    }

    fn note_gap(&mut self, gap: Duration, before: GapBefore) {
        if self.max_gap.is_none_or(|(longest, _)| gap > longest) {
            self.max_gap = Some((gap, before));
        }
    }

    /// The upstream went unread for `wait`, because the client was not reading.
    pub fn client_waited(&mut self, wait: Duration) {
        if wait >= MIN_CLIENT_WAIT {
            self.client_wait += wait;
            self.quiet_since += wait;
            self.held_up = true;
        }
    }

    /// How long the upstream has given no token event.
    pub fn silence(&self, now: Duration) -> Duration {
        now.saturating_sub(self.quiet_since)
    }

    /// Content that never became a tag was the answer after all.
    pub fn settle(&mut self, observe: &mut impl FnMut(Observation)) {
        if let Some(start) = self.undecided_since.take() {
            self.begin_answer(start, observe);
        }
    }

    /// Counts the silence before a bad end as a gap: it may be why the client left.
    pub fn break_off(&mut self, at: Duration) {
        if self.first.is_some() && !self.held_up {
            self.note_gap(at.saturating_sub(self.last), GapBefore::End);
        }
    }

    pub fn ttft(&self) -> Option<Duration> {
        self.first.map(|first| first.latency)
    }

    pub fn time_to_answer(&self) -> Option<Duration> {
        self.first_answer.map(|first| first.latency)
    }

    /// From the first token event to the last.
    pub fn span(&self) -> Option<Duration> {
        self.last.checked_sub(self.first?.at)
    }

    /// From the answer's first token event to its last.
    pub fn answer_span(&self) -> Option<Duration> {
        self.last_answer.checked_sub(self.first_answer?.at)
    }
}
