//! When a route is in trouble, and when that is over.

use super::*;

#[test]
fn a_fixed_ttft_reads_as_itself_and_slo_marks_come_from_the_counters() {
    let mut page = TestPage::new();
    page.end(10, &graded(stream("m", 420.0)));
    page.begin(&graded(ok("m"))).apply(&Update::Slo(Slo::Duration, SloResult::Slow));
    let json = page.json("");
    assert_eq!(json["models"][0]["ttft"], json!({"p50": 420.0, "p99": 420.0}));
    let slos = json["routes"][0]["slos"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(slos.map(|status| json!([status["slo"], status["is_met"]]))),
        json!([["ttft", true], ["time_to_answer", null], ["duration", false]])
    );
}

#[test]
fn a_new_fault_is_not_hidden_by_earlier_traffic_and_has_its_period_and_its_last_time() {
    let mut page = TestPage::new();
    page.end(2000, &ok("m"));
    assert_eq!(page.lead(), "healthy");
    page.wait(Duration::from_secs(80));
    page.end(1, &ok("m"));
    page.end(6, &failed("m", 500));
    page.end(3, &failed("m", 429));
    page.assert_says(
        "failing Server errors | In the last 71 s, 9 of 10 requests (90%) failed, with 6 server errors \
         and 3 rate limit errors (HTTP 429, 500). The last was at [281].",
        &[],
    );
    page.wait(Duration::from_secs(80));
    page.assert_says("failing", &["9 of 10 requests", "No request has ended since."]);
    page.wait(Duration::from_mins(5));
    assert_eq!(page.lead(), "idle");
}

#[test]
fn an_outage_is_over_after_three_seconds_of_successes() {
    let mut page = TestPage::new();
    page.end(100, &ok("m"));
    page.end(200, &failed("m", 503));
    page.end(25, &ok("m"));
    page.assert_says("failing", &[]);
    page.end(10, &ok("m"));
    page.assert_says(
        "recovered Recovered from server errors",
        &["The last was at [30]. Requests are succeeding again: 35 in a row since then."],
    );
    page.end(3, &failed("m", 503));
    page.assert_says("failing", &["The last was at [33]."]);
}

#[test]
fn a_fault_that_hits_one_request_in_ten_is_seldom_called_over_while_it_lasts() {
    let (mut page, mut rng) = (TestPage::new(), fastrand::Rng::with_seed(1));
    let mut called_over = 0;
    for second in 0..120 {
        for _ in 0..10 {
            page.end(1, &if rng.u8(..10) == 0 { failed("m", 500) } else { ok("m") });
        }
        called_over += u32::from(second > 10 && page.lead().starts_with("recovered"));
    }
    assert!(called_over <= 1, "{called_over}");
    page.end(100, &ok("m"));
    page.assert_says("recovered", &[]);
}

#[test]
fn trouble_that_keeps_coming_back_is_not_over_in_a_pause() {
    let mut page = TestPage::new();
    for _ in 0..3 {
        page.end(20, &failed("m", 500));
        page.end(100, &ok("m"));
    }
    page.assert_says("degraded", &["It has stopped for now, but has come 3 times."]);
}

#[test]
fn a_recovery_says_so_if_the_model_that_failed_has_not_been_asked_again() {
    let mut page = TestPage::new();
    for _ in 0..30 {
        page.end(1, &failed("broken", 500));
        page.end(1, &ok("m"));
    }
    page.assert_says("failing Server errors on model=broken", &[]);
    page.end(50, &ok("m"));
    page.assert_says("recovered", &["but none of them on model=broken."]);
}

#[test]
fn a_client_that_leaves_is_trouble_only_after_a_long_wait_and_so_are_only_many_bad_requests() {
    let mut page = TestPage::new();
    let left_after = |millis| unanswered(Outcome::ClientCancelled, None, millis);
    page.end(80, &ok("m"));
    page.end(5, &failed("m", 400));
    page.end(10, &left_after(300.0));
    assert_eq!(page.lead(), "healthy");
    page.end(5, &left_after(8000.0));
    page.assert_says(
        "failing",
        &["15 of 100 requests (15%) got no output before the client gave up."],
    );
}

#[test]
fn results_from_before_a_reload_do_not_count_against_a_new_threshold() {
    let mut page = TestPage::new();
    page.end(10, &graded(stream("m", 1000.0)));
    let yaml = b"routes: [{name: graded, upstream: 'http://a', slo: {ttft: 9s}}]";
    page.routes = page.metrics.configure(&Config::parse(yaml, "".as_ref()).unwrap()).routes;
    assert_eq!(page.lead(), "healthy");
    page.wait(SNAPSHOT_INTERVAL);
    page.end(1, &graded(ok("m")));
    assert_eq!(page.json("")["routes"][0]["slos"][0]["results"], json!({"met": 1}));
}

#[test]
fn streams_that_stop_until_their_clients_leave_keep_the_route_red_until_they_succeed() {
    let left_after = |gap| RequestRecord {
        outcome: Outcome::ClientCancelled,
        max_gap: Some(millis(gap)),
        max_gap_ended_by: Some(crate::measure::GapEndedBy::End),
        ..ok("m")
    };
    let mut page = TestPage::new();
    page.end(100, &ok("m"));
    page.end(50, &left_after(30.0));
    assert_eq!(page.lead(), "healthy");
    for _ in 0..10 {
        page.end(100, &left_after(2500.0));
        page.assert_says("failing Streams that stop part way", &["stopped getting tokens"]);
    }
    page.end(40, &ok("m"));
    page.assert_says("recovered", &["Requests are succeeding again"]);
}
