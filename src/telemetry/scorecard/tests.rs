use std::cell::RefCell;

use Grade::{Error, Met, Slow, Throttled};

use super::*;
use crate::config::Config;
use crate::measure::{GapBefore, Unmeasured};

const ALL_FIVE: &str = "{ttft: 1s, time_to_answer: 2s, tpot: 50ms, max_gap: 1s, duration: 10s}";

/// A request under some SLOs, and the results that were counted for it.
struct Case {
    targets: Targets,
    card: Scorecard,
    counted: RefCell<EnumMap<Slo, Option<Grade>>>,
    may_stream: bool,
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn once(counted: &RefCell<EnumMap<Slo, Option<Grade>>>) -> impl Fn(Slo, Grade) {
    |slo, grade| assert_eq!(counted.borrow_mut()[slo].replace(grade), None, "{slo:?} counted twice")
}

impl Case {
    fn new(slo: &str) -> Self {
        let yaml = format!("routes: [{{name: r, upstream: 'http://localhost', slo: {slo}}}]");
        let targets =
            Config::parse(yaml.as_bytes(), "".as_ref()).unwrap().routes[0].default_class.slos;
        Self { targets, card: Scorecard::default(), counted: RefCell::default(), may_stream: true }
    }

    fn answers_at(mut self, at: u64) -> Self {
        for slo in [Slo::Ttft, Slo::TimeToAnswer] {
            self.card.measured(&self.targets, slo, ms(at), &once(&self.counted));
        }
        self
    }

    fn waits(mut self, until: u64) -> Self {
        self.card.waiting(&self.targets, ms(until), &once(&self.counted));
        self
    }

    fn grades(&self) -> Vec<Option<Grade>> {
        self.counted.borrow().values().copied().collect()
    }

    /// The five results in the order of [`ALL_FIVE`], and then that of `all`.
    fn ends_with(mut self, status: u16, summary: &Summary) -> Vec<Option<Grade>> {
        let ending = Ending { status: Some(status), may_stream: self.may_stream, summary };
        let all = self.card.close(&self.targets, ending, &once(&self.counted));
        [self.grades(), vec![all]].concat()
    }

    fn ends(self, outcome: Outcome, status: u16, at: u64) -> Vec<Option<Grade>> {
        self.ends_with(status, &Summary::unanswered(outcome, ms(at)))
    }
}

/// 101 tokens at `tpot`, with one gap of `max_gap`.
fn stream(outcome: Outcome, tpot: u64, max_gap: u64, duration: u64) -> Summary {
    let mut summary = Summary::unanswered(outcome, ms(duration));
    summary.usage.output = Some(101);
    summary.rate_span = Some(ms(100 * tpot));
    summary.max_gap = Some((ms(max_gap), GapBefore::Answer));
    summary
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
    assert_eq!(case.grades(), [None; 5]);
    let case = case.waits(1001).waits(1500);
    assert_eq!(case.grades(), [Some(Slow), None, None, None, None]);
    let grades = case.ends(Outcome::HttpError, 503, 1600);
    assert_eq!(grades, [Slow, Error, Error, Error, Error, Slow].map(Some));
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
    let grades = Case::new(ALL_FIVE).answers_at(5).ends_with(200, &stream(Truncated, 10, 10, 2000));
    assert_eq!(grades, [Met, Met, Error, Error, Error, Error].map(Some));
}

#[test]
fn a_stream_that_breaks_after_meeting_its_only_slo_is_no_goodput() {
    let grades = Case::new("{ttft: 1s}").answers_at(5).ends(Outcome::Truncated, 200, 50);
    assert_eq!(grades, [Some(Met), None, None, None, None, Some(Error)]);
}

#[test]
fn the_clients_own_endings_count_only_for_thresholds_already_passed() {
    for (outcome, status) in [(Outcome::HttpError, 400), (Outcome::ClientCancelled, 200)] {
        assert_eq!(Case::new(ALL_FIVE).ends(outcome, status, 900), [None; 6]);
        let grades = Case::new(ALL_FIVE).ends(outcome, status, 1500);
        assert_eq!(grades, [Some(Slow), None, None, None, None, Some(Slow)]);
    }
    let left = |gap| stream(Outcome::ClientCancelled, 10, gap, 5000);
    let grades = Case::new(ALL_FIVE).answers_at(5).ends_with(200, &left(3000));
    assert_eq!(grades, [Some(Met), Some(Met), None, Some(Slow), None, Some(Slow)]);
    let grades = Case::new(ALL_FIVE).answers_at(5).ends_with(200, &left(30));
    assert_eq!(grades, [Some(Met), Some(Met), None, None, None, None]);
}

#[test]
fn a_number_that_does_not_exist_is_not_counted() {
    let whole = |slo| Case { may_stream: false, ..Case::new(slo) };
    let duration_only = |grade| [None, None, None, None, Some(grade), Some(grade)];
    assert_eq!(whole(ALL_FIVE).ends(Outcome::Ok, 200, 5000), duration_only(Met));
    assert_eq!(whole(ALL_FIVE).ends(Outcome::HttpError, 500, 5000), duration_only(Error));
    assert_eq!(whole("{ttft: 1s}").ends(Outcome::Ok, 200, 5000), [None; 6]);

    let one_token = Case::new(ALL_FIVE).answers_at(5).ends(Outcome::Ok, 200, 6);
    assert_eq!(one_token, [Some(Met), Some(Met), None, None, Some(Met), Some(Met)]);

    let mut unreadable = Summary::unanswered(Outcome::Ok, ms(5000));
    unreadable.unmeasured = Some(Unmeasured::UnknownEncoding);
    assert_eq!(Case::new(ALL_FIVE).ends_with(200, &unreadable), duration_only(Met));
}

#[test]
fn a_slow_client_does_not_spend_the_duration() {
    let mut summary = Summary::unanswered(Outcome::Ok, ms(60_000));
    summary.client_wait = ms(55_000);
    assert_eq!(Case::new("{duration: 10s}").ends_with(200, &summary)[4], Some(Met));
}
