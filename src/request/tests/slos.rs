//! The table of SLO results: first for the evaluator alone, and then for whole requests.

use SloResult::{Error, Met, Slow, Throttled};

use super::*;
use crate::config::{Slo, SloTargets};
use crate::measure::{ProviderError, Unmeasured};
use crate::request::slo::SloEvaluator;

const ALL_FIVE: &str = "{ttft: 1s, time_to_answer: 2s, tpot: 50ms, max_gap: 1s, duration: 10s}";

/// A request under some SLOs, and the results that were reported for it.
struct Case {
    targets: SloTargets,
    evaluator: SloEvaluator,
    results: Results,
    may_be_stream: bool,
}

impl Case {
    fn new(slo: &str) -> Self {
        let targets = policy(&format!("slo: {slo}")).classes[0].slos;
        let (evaluator, results) = Default::default();
        Self { targets, evaluator, results, may_be_stream: true }
    }

    fn answers_at(mut self, at: u64) -> Self {
        let mut emit = |update: Update| self.results.apply(&update);
        for slo in [Slo::Ttft, Slo::TimeToAnswer] {
            self.evaluator.on_value(
                &self.targets,
                slo,
                Sample { value: ms(at), lag: ms(0) },
                &mut emit,
            );
        }
        self
    }

    fn waits(mut self, until: u64) -> Self {
        for slo in [Slo::Ttft, Slo::TimeToAnswer] {
            self.evaluator.on_lower_bound(&self.targets, slo, ms(until), &mut |update| {
                self.results.apply(&update)
            });
        }
        self
    }

    fn results(&self) -> [Option<SloResult>; 5] {
        self.results.each.into_array()
    }

    fn ends_with(mut self, status: u16, record: &RequestRecord) -> Vec<Option<SloResult>> {
        let record = RequestRecord {
            status: Some(status),
            error_reason: (record.outcome.is_failure())
                .then(|| ProviderError::default().reason(Some(status))),
            may_be_stream: self.may_be_stream,
            ..record.clone()
        };
        self.evaluator.finish(&self.targets, &record, &mut |update| self.results.apply(&update));
        self.results.to_vec()
    }

    fn ends(self, outcome: Outcome, status: u16, at: u64) -> Vec<Option<SloResult>> {
        self.ends_with(status, &record(outcome, at))
    }
}

fn record(outcome: Outcome, duration: u64) -> RequestRecord {
    RequestRecord { outcome, duration: ms(duration), ..RequestRecord::default() }
}

fn stream(outcome: Outcome, tpot: u64, max_gap: u64, duration: u64) -> RequestRecord {
    RequestRecord { tpot: Some(ms(tpot)), max_gap: Some(ms(max_gap)), ..record(outcome, duration) }
}

#[test]
fn a_known_number_is_met_up_to_its_threshold_and_slow_beyond() {
    let at_the_limit = stream(Outcome::Ok, 50, 1000, 10_000);
    assert_eq!(Case::new(ALL_FIVE).answers_at(1000).ends_with(200, &at_the_limit), [Some(Met); 6]);
    let beyond = stream(Outcome::Ok, 51, 1001, 10_001);
    assert_eq!(Case::new(ALL_FIVE).answers_at(2001).ends_with(200, &beyond), [Some(Slow); 6]);
}

#[test]
fn a_hang_is_slow_while_it_lasts_whatever_happens_later() {
    let case = Case::new(ALL_FIVE).waits(1000);
    assert_eq!(case.results(), [None; 5]);
    let case = case.waits(1001).waits(1500);
    assert_eq!(case.results(), [Some(Slow), None, None, None, None]);
    let results = case.ends(Outcome::HttpError, 503, 1600);
    assert_eq!(results, [Slow, Error, Error, Error, Error, Slow].map(Some));
}

#[test]
fn refusals_for_load_are_throttled() {
    for (outcome, status) in [(Outcome::HttpError, 429), (Outcome::Rejected, 503)] {
        assert_eq!(Case::new(ALL_FIVE).ends(outcome, status, 5), [Some(Throttled); 6]);
    }
}

#[test]
fn failures_are_errors_for_each_slo_still_open() {
    use Outcome::*;
    for outcome in [HttpError, StreamError, Truncated, Timeout, UpstreamFailed, Shutdown] {
        assert_eq!(Case::new(ALL_FIVE).ends(outcome, 500, 5), [Some(Error); 6]);
    }
    let results =
        Case::new(ALL_FIVE).answers_at(5).ends_with(200, &stream(Truncated, 10, 10, 2000));
    assert_eq!(results, [Met, Met, Error, Error, Error, Error].map(Some));
}

#[test]
fn a_stream_that_breaks_after_meeting_its_only_slo_is_no_goodput() {
    let results = Case::new("{ttft: 1s}").answers_at(5).ends(Outcome::Truncated, 200, 50);
    assert_eq!(results, [Some(Met), None, None, None, None, Some(Error)]);
}

#[test]
fn the_clients_own_endings_count_only_for_thresholds_already_passed() {
    for (outcome, status) in [(Outcome::HttpError, 400), (Outcome::ClientCancelled, 200)] {
        assert_eq!(Case::new(ALL_FIVE).ends(outcome, status, 900), [None; 6]);
        let results = Case::new(ALL_FIVE).ends(outcome, status, 1500);
        assert_eq!(results, [Some(Slow), None, None, None, None, Some(Slow)]);
    }
    let left = |gap| stream(Outcome::ClientCancelled, 10, gap, 5000);
    let results = Case::new(ALL_FIVE).answers_at(5).ends_with(200, &left(3000));
    assert_eq!(results, [Some(Met), Some(Met), None, Some(Slow), None, Some(Slow)]);
    let results = Case::new(ALL_FIVE).answers_at(5).ends_with(200, &left(30));
    assert_eq!(results, [Some(Met), Some(Met), None, None, None, None]);
}

#[test]
fn a_number_that_does_not_exist_is_not_counted() {
    let whole = |slo| Case { may_be_stream: false, ..Case::new(slo) };
    let duration_only = |grade| [None, None, None, None, Some(grade), Some(grade)];
    assert_eq!(whole(ALL_FIVE).ends(Outcome::Ok, 200, 5000), duration_only(Met));
    assert_eq!(whole(ALL_FIVE).ends(Outcome::HttpError, 500, 5000), duration_only(Error));
    assert_eq!(whole("{ttft: 1s}").ends(Outcome::Ok, 200, 5000), [None; 6]);

    let one_token = Case::new(ALL_FIVE).answers_at(5).ends(Outcome::Ok, 200, 6);
    assert_eq!(one_token, [Some(Met), Some(Met), None, None, Some(Met), Some(Met)]);

    let mut unreadable = record(Outcome::Ok, 5000);
    unreadable.unmeasured = Some(Unmeasured::UnknownEncoding);
    assert_eq!(Case::new(ALL_FIVE).ends_with(200, &unreadable), duration_only(Met));
}

#[test]
fn a_slow_client_does_not_spend_the_duration() {
    let mut slowly_read = record(Outcome::Ok, 60_000);
    slowly_read.client_wait = ms(55_000);
    assert_eq!(Case::new("{duration: 10s}").ends_with(200, &slowly_read)[4], Some(Met));
}

fn with_all_five() -> TestRequest {
    TestRequest::new(&format!("slo: {ALL_FIVE}"))
}

/// Eleven tokens, `step` milliseconds apart from `first`.
fn tokens(request: &mut TestRequest, first: u64, step: u64) -> &mut TestRequest {
    (0..=10).fold(request, |request, index| request.chunk(first + index * step, WORD))
}

#[test]
fn a_streams_first_results_come_with_its_first_token_and_the_rest_at_its_end() {
    let mut request = with_all_five();
    tokens(request.send(STREAM).head(5, 200), 1500, 20);
    assert_eq!(request.results.to_vec(), [Some(Slow), Some(Met), None, None, None, None]);
    let record = request.chunk(1700, DONE).end(1700, Event::ResponseEnd);
    assert_eq!(request.results.to_vec(), [Slow, Met, Met, Met, Met, Slow].map(Some));
    assert_eq!(record.slo_missed, [Slo::Ttft]);
}

#[test]
fn a_waiting_stream_is_slow_at_the_first_tick_past_the_threshold_in_every_phase() {
    let steps: [fn(&mut TestRequest); 3] = [
        |request| _ = request.read_body(STREAM),
        |request| _ = request.send(STREAM),
        |request| _ = request.send(STREAM).head(5, 200).chunk(900, PING),
    ];
    for step in steps {
        let mut request = with_all_five();
        step(&mut request);
        assert_eq!(request.on(1000, Event::Tick).results.to_vec(), [None; 6]);
        assert_eq!(request.on(1001, Event::Tick).results.to_vec()[..2], [Some(Slow), None]);
        assert_eq!(request.on(2001, Event::Tick).results.to_vec()[..2], [Some(Slow); 2]);
    }
}

#[test]
fn time_spent_waiting_for_the_client_misses_no_slo() {
    let mut uploading = with_all_five();
    uploading
        .on(0, Event::RequestBodyChunk(br#"{"stream":true,"#))
        .connect(0)
        .on(0, Event::UploadWaiting);
    assert_eq!(uploading.on(60_000, Event::Tick).results.to_vec(), [None; 6]);

    let mut reading = with_all_five();
    reading
        .send(STREAM)
        .head(5, 200)
        .chunk(10, PING)
        .on(10, Event::ChunkQueued)
        .on(60_000, Event::Tick);
    reading.on(60_010, Event::ClientReady).on(60_020, Event::Tick).chunk(60_100, WORD);
    reading.chunk(60_100, DONE).end(60_100, Event::ResponseEnd);
    assert_eq!(reading.results.to_vec(), [Some(Met), Some(Met), None, None, Some(Met), Some(Met)]);
}

#[test]
fn the_status_of_an_error_decides_its_result() {
    for (status, result) in [(429, Some(Throttled)), (503, Some(Error)), (400, None)] {
        let mut request = with_all_five();
        request.send(STREAM).head(5, status).end(5, Event::ResponseEnd);
        assert_eq!(request.results.to_vec(), [result; 6], "{status}");
    }
    let mut rejected = with_all_five();
    rejected.read_body(STREAM).end(0, Event::Error(RequestError::Overloaded(1)));
    assert_eq!(rejected.results.to_vec(), [Some(Throttled); 6]);
}

#[test]
fn a_buffered_stream_has_no_result_for_its_gap_or_rate() {
    let mut request = with_all_five();
    request.send(STREAM).head(5, 200).chunk(900, &(WORD.repeat(100) + DONE));
    request.end(900, Event::ResponseEnd);
    assert_eq!(request.results.to_vec(), [Some(Met), Some(Met), None, None, Some(Met), Some(Met)]);
}

#[test]
fn a_request_for_no_stream_has_only_a_duration_and_a_websocket_nothing() {
    let mut request = with_all_five();
    request
        .send(r#"{"model":"m"}"#)
        .on(9000, Event::Tick)
        .head(9000, 500)
        .end(9000, Event::ResponseEnd);
    assert_eq!(request.results.to_vec(), [None, None, None, None, Some(Error), Some(Error)]);

    let mut websocket = with_all_five();
    websocket.send("").head(5, 101).on(60_000, Event::Tick).end(60_000, Event::ResponseEnd);
    assert_eq!(websocket.results.to_vec(), [None; 6]);
}

#[test]
fn the_tokenizers_count_decides_the_rate_and_the_goodput() {
    let mut request = TestRequest::new("tokenizer: cl100k_base, slo: {tpot: 50ms}");
    request.token_count = Some(44);
    let record = tokens(request.send(STREAM).head(5, 200), 100, 100)
        .chunk(1100, DONE)
        .end(1100, Event::ResponseEnd);
    assert_eq!((record.tpot, record.token_events), (Some(ms(25)), Some(11)));
    assert_eq!(request.results.goodput, Some((Met, 44)));
}

#[test]
fn a_failure_after_a_threshold_is_slow_whether_or_not_a_tick_came_between() {
    for has_tick in [true, false] {
        let mut request = TestRequest::new("slo: {duration: 2s}");
        request.send(STREAM);
        if has_tick {
            request.on(2100, Event::Tick);
        }
        request.head(2200, 500).end(2200, Event::ResponseEnd);
        assert_eq!(request.results.each[Slo::Duration], Some(SloResult::Slow));
    }
}
