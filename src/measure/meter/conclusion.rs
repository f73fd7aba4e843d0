//! Turns what a [`Meter`] has seen into a [`Summary`], once the response is over.

use std::time::Duration;

use super::{Body, Meter};
use crate::measure::delivery::Circumstances;
use crate::measure::dialect::{self, Progress};
use crate::measure::framing::{Format, Framing};
use crate::measure::json::Json;
use crate::measure::stream::Stream;
use crate::measure::timeline::TokenKind;
use crate::measure::transcript::Transcript;
use crate::measure::{
    Cause, Delivery, Observation, Outcome, Summary, TokenSource, Unmeasured, Usage, contain,
};

impl Meter {
    /// Ends the measuring. `ending` is what happened to the connection: `Ok` for a clean end.
    pub fn finish(
        &mut self,
        ending: Outcome,
        at: Duration,
        observe: &mut impl FnMut(Observation),
    ) -> Summary {
        contain(|| self.conclude(ending, at, observe)).unwrap_or_else(|| Summary {
            unmeasured: Some(Unmeasured::InternalError),
            ..Summary::unanswered(ending, at)
        })
    }

    fn conclude(
        &mut self,
        ending: Outcome,
        at: Duration,
        observe: &mut impl FnMut(Observation),
    ) -> Summary {
        let (stream, arrival) = (&mut self.stream, self.last_arrival);
        let mut not_streamed = false;
        match &mut self.body {
            Body::Events(framer) if ending == Outcome::Ok => {
                framer.finish(&mut |frame| stream.frame(frame, arrival, observe));
            }
            Body::Document(digest) if digest.is_whole() => {
                let members = digest.object();
                let document = Json::new(&members);
                stream.recognised =
                    dialect::read_document(document, stream.suggested, &mut stream.reading);
                stream.reading.end();
                stream.announce_model(observe);
                // A stored object may describe tokens and failures that are not this request's.
                if self.stream_asked || stream.suggested.is_some() {
                    stream.reading.error(document.get("error"));
                } else if !self.request_has_body {
                    stream.reading.usage = Usage::default();
                }
                not_streamed = self.stream_asked && !stream.reading.failed;
                if not_streamed {
                    stream.token(arrival, TokenKind::Answer, observe);
                }
            }
            _ => {}
        }
        stream.resolve_doubt(observe);
        stream.timeline.settle(observe);

        let mut summary = self.summarise(self.outcome(ending), at);
        if not_streamed {
            (summary.delivery, summary.cause) =
                (Some(Delivery::Buffered), Some(Cause::NotStreamed));
        } else if summary.streamed && !self.is_unreadable() {
            self.summarise_stream(&mut summary);
        }
        if !self.settings.flag_buffering && summary.delivery.is_some() {
            (summary.delivery, summary.cause) = (Some(Delivery::Undetermined), None);
        }
        summary
    }

    fn is_unreadable(&self) -> bool {
        matches!(self.body, Body::Unreadable(_))
    }

    fn outcome(&self, ending: Outcome) -> Outcome {
        let Stream { reading, may_have_ended, .. } = &self.stream;
        let owes_an_end =
            self.format.is_stream() && self.stream.dialect().is_some() && !self.is_unreadable();
        match ending {
            _ if self.is_http_error => Outcome::HttpError,
            _ if reading.failed => Outcome::StreamError,
            Outcome::ClientCancelled if reading.progress >= Progress::Finished => Outcome::Ok,
            Outcome::Ok
                if owes_an_end && reading.progress == Progress::Generating && !may_have_ended =>
            {
                Outcome::Truncated
            }
            ending => ending,
        }
    }

    /// What any response has, stream or not.
    fn summarise(&mut self, outcome: Outcome, duration: Duration) -> Summary {
        let streamed = self.format.is_stream();
        let dialect = self.stream.dialect().map(|dialect| dialect.name);
        let generic = if self.format == Format::Events(Framing::Sse) { "sse" } else { "text" };
        let Stream { reading, timeline, skipped, .. } = &mut self.stream;
        Summary {
            outcome,
            streamed,
            dialect: dialect.or(streamed.then_some(generic)),
            response_model: reading.model.take(),
            duration,
            client_wait: timeline.client_wait,
            ttft: timeline.ttft(),
            time_to_answer: timeline.time_to_answer(),
            strip: std::mem::take(&mut timeline.strip),
            usage: reading.usage,
            token_source: reading.usage.output.map(|_| TokenSource::Usage),
            unmeasured: match self.body {
                Body::Unreadable(reason) => Some(reason),
                _ => *skipped,
            },
            ..Summary::default()
        }
    }

    fn summarise_stream(&mut self, summary: &mut Summary) {
        let has_text = self.stream.recognised.is_some() || !self.stream.text_is_unknown;
        let Stream { reading, timeline, pattern, .. } = &mut self.stream;
        summary.token_events = Some(timeline.events);
        // A stream that broke off may have only its opening count, or a placeholder.
        let is_stale = |output| {
            output < timeline.events && (output == 0 || reading.progress < Progress::Finished)
        };
        if summary.usage.output.is_none_or(is_stale) {
            summary.usage.output = Some(timeline.events);
            summary.usage.reasoning = None;
            summary.token_source = Some(TokenSource::Events);
            let transcript = reading.transcript.take().filter(|_| has_text);
            summary.uncounted_text = transcript.map(Transcript::into_last_batch);
        }

        let reasoning = summary.usage.reasoning.unwrap_or(0);
        let hidden = reasoning.saturating_sub(timeline.reasoning_events);
        let (delivery, cause) = pattern.verdict(Circumstances {
            has_content_length: self.has_content_length,
            compressed: self.compressed,
            answer_bytes: reading.answer_bytes,
            whole_answer_is_normal: summary.dialect == Some("gemini"),
            hidden_share: hidden as f64 / summary.usage.output.unwrap_or(0).max(1) as f64,
        });
        (summary.delivery, summary.cause) = (Some(delivery), cause);
        // The gaps in a buffered stream are those of the replay, not of the model.
        if delivery == Delivery::Buffered {
            return;
        }

        if summary.outcome != Outcome::Ok {
            timeline.break_off(summary.duration);
        }
        summary.max_gap = timeline.max_gap;
        let uncounted_hidden_reasoning = reading.reasoned
            && timeline.reasoning_events == 0
            && summary.usage.reasoning.is_none()
            && summary.token_source == Some(TokenSource::Usage);
        if timeline.client_wait.is_zero() && !uncounted_hidden_reasoning {
            summary.rate_span =
                if reasoning > 0 { timeline.answer_span() } else { timeline.span() };
        }
    }
}
