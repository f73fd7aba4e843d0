//! What is said of requests that are still open.

use super::*;
use crate::analysis::tests::starting;
use crate::request::{Awaited, OpenRequest, Wait};

impl TestPage {
    /// Adds a request that has waited this long. For a next token, it had its first one before that.
    fn add_waiting(&mut self, awaited: Awaited, seconds: f64) {
        let length = Duration::from_secs_f64(seconds);
        let before = if awaited == Awaited::NextToken {
            millis(501.0 + self.open.len() as f64)
        } else {
            Duration::ZERO
        };
        let mut record = RequestRecord {
            time: Timestamp(self.now() - length - before),
            ttft: None,
            duration: before + length,
            ..ok("m")
        };
        let wait = Wait { length, silence: length, awaited, is_past_stall_after: false };
        if awaited == Awaited::NextToken {
            (record.max_gap, record.max_gap_start) = (Some(length), Some(before));
        }
        self.open.push(self.begin(&record));
        let request = OpenRequest { record, wait: Some(wait), is_connected: true };
        self.waiting.with_long_gap.extend(request.record.max_gap.map(|_| request.clone()));
        let group = self.waiting.groups.entry(0).or_default();
        group.waits.push(wait);
        group.longest.push(request);
    }
}

fn response(duration_ms: f64) -> RequestRecord {
    RequestRecord { ttft: None, may_be_stream: false, duration: millis(duration_ms), ..ok("m") }
}

#[test]
fn responses_that_all_hang_turn_the_route_red_and_are_counted() {
    let mut page = TestPage::new();
    page.end(100, &response(400.0));
    page.wait(Duration::from_secs(4));
    page.add_waiting(Awaited::Response, 2.5);
    assert_eq!(page.lead(), "healthy");
    assert_eq!(page.json("")["waiting"][0]["status"], "waiting");
    (0..57).for_each(|_| page.add_waiting(Awaited::Response, 4.0));
    page.assert_says(
        "failing Stalled requests | 57 requests are stalled now. The longest has waited 4.00 s for \
         its response, where 400 ms is usual. The latest wait began at [10].",
        &[],
    );
    assert_eq!(page.json("")["waiting"][0]["status"], "stalled");
}

#[test]
fn a_long_wait_is_no_stall_where_it_is_usual() {
    let mut page = TestPage::new();
    page.end(100, &response(40_000.0));
    (0..20).for_each(|_| page.add_waiting(Awaited::Response, 45.0));
    assert_eq!(page.lead(), "healthy");
}

#[test]
fn responses_that_vary_widely_are_stalled_once_none_is_answered() {
    let mut page = TestPage::new();
    for duration in [1000.0, 2000.0, 3000.0, 30_000.0].repeat(25) {
        page.end(1, &response(duration));
    }
    (0..10).for_each(|_| page.add_waiting(Awaited::Response, 12.0));
    assert_eq!(page.lead(), "healthy");
    page.wait(Duration::from_secs(12));
    page.assert_says("failing Stalled requests | 10 requests are stalled now.", &[]);
}

#[test]
fn a_hang_from_the_start_is_marked_with_the_doubt_that_is_due() {
    let mut page = TestPage::new();
    page.wait(Duration::from_secs(20));
    (0..5).for_each(|_| page.add_waiting(Awaited::FirstToken, 11.0));
    page.assert_says("failing", &["5 requests are stalled now", "this wait may be usual"]);
}

#[test]
fn streams_that_froze_together_are_a_freeze_before_any_of_them_ends() {
    let mut page = TestPage::new();
    page.end(100, &ok("m"));
    (0..4).for_each(|_| page.add_waiting(Awaited::NextToken, 2.5));
    page.assert_says(
        "degraded A freeze | 4 streams froze together at [7], for 2.50 s so far.",
        &[],
    );
    assert_eq!(page.json("")["freeze"]["requests"].as_array().unwrap().len(), 4);
}

#[test]
fn a_hang_is_over_once_later_requests_succeed_though_the_stalled_ones_stay_open() {
    let mut page = TestPage::new();
    page.end(100, &response(400.0));
    page.wait(Duration::from_secs(15));
    page.end(40, &response(400.0));
    (5..19).for_each(|seconds| page.add_waiting(Awaited::Response, seconds.into()));
    page.assert_says(
        "degraded Earlier requests that are still stalled | 14 requests are stalled now.",
        &["The latest wait began at [24]. Requests are succeeding again: 13 in a row"],
    );
}

#[test]
fn a_hang_of_a_few_requests_among_many_is_red_and_not_over() {
    let mut page = TestPage::new();
    page.end(300, &response(400.0));
    (7..30).for_each(|halves| page.add_waiting(Awaited::Response, f64::from(halves) / 2.0));
    page.assert_says("failing Stalled requests | 23 requests", &[]);
    assert!(!page.lead().contains("All have"), "there is no other model");
}

#[test]
fn some_long_responses_among_short_ones_do_not_turn_a_new_proxy_red() {
    let mut page = TestPage::new();
    page.end(140, &response(500.0));
    [4.0, 7.0, 11.0, 13.5].into_iter().for_each(|wait| page.add_waiting(Awaited::Response, wait));
    page.assert_says("degraded", &["this wait may be usual for some"]);
    page.wait(Duration::from_secs(5));
    page.end(2, &response(18_000.0));
    assert_eq!(page.lead(), "healthy");
}

#[test]
fn a_new_proxy_seldom_marks_healthy_responses_whose_times_vary_widely() {
    let mut marks = Vec::new();
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // The times are log-normal around 4 s, and one in a hundred is over 40 s.
        let mut seconds = || 4.0 * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0).exp();
        let requests = Vec::from_iter((0..900).map(|index| (f64::from(index) / 3.0, seconds())));
        for now in [30.0, 60.0, 120.0, 300.0] {
            let begun = requests.iter().copied().filter(|(start, _)| *start < now);
            let (mut ended, open): (Vec<_>, Vec<_>) =
                begun.partition(|(start, time)| start + time <= now);
            ended.sort_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1)));
            let mut page = TestPage::new();
            page.play(ended.iter().map(|(start, time)| starting(*start, response(1000.0 * time))));
            open.iter().for_each(|(start, _)| page.add_waiting(Awaited::Response, now - start));
            marks.push(page.lead());
        }
    }
    marks.retain(|mark| mark != "healthy");
    assert!(
        marks.len() <= 2 && marks.iter().all(|mark| mark.starts_with("degraded")),
        "{marks:#?}"
    );
}
