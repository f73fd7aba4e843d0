//! What the HTML report says and draws. How it looks and prints is tested in a browser.

use super::*;
use crate::analysis::tests::simulation::{at_load, simulate};
use crate::config::Slo;

fn page_of(records: impl IntoIterator<Item = RequestRecord>, options: Options) -> String {
    crate::report::html::render(&read(log_of(records).as_bytes(), options))
}

#[track_caller]
fn assert_has_in_order(page: &str, parts: &[&str]) {
    parts.iter().fold(page, |rest, part| rest.split_once(part).expect(part).1);
}

#[test]
fn text_from_a_request_stays_text_and_cannot_reverse_a_finding() {
    let name = "\"><script>alert(1)</script>\u{202e}";
    let record = RequestRecord {
        outcome: Outcome::StreamError,
        error_type: Some(name.into()),
        upstream_request_id: Some(name.into()),
        ..stream(name, 100.0)
    };
    let page = page_of([record], by_model());
    assert!(!page.contains("<script") && !page.contains('\u{202e}'));
    assert!(page.contains(r"&quot;&gt;&lt;script&gt;alert(1)&lt;/script&gt;\u{202e}"));
}

#[test]
fn a_week_opens_with_the_verdict_and_an_incident_has_its_times_and_a_finer_chart() {
    let outage = 50.0 * HOUR..50.0 * HOUR + 1200.0;
    let records = (0..7 * 24 * 120).map(|index| 30.0 * f64::from(index)).map(|time| {
        let failure =
            outage.contains(&time).then(|| unanswered(Outcome::HttpError, Some(503), 5.0));
        starting(time, failure.unwrap_or_else(|| stream("m", 100.0)))
    });
    assert_has_in_order(
        &page_of(records, Options { split: Some(at(100.0 * HOUR)), ..with_slo(Slo::Ttft, 500.0) }),
        &[
            "The SLO was met, but there was 1 incident",
            "Requests per hour",
            ">Fri 4<",
            "split, Sat 16:00",
            "1: Thu 14:00–14:19",
            "Thu 2026-12-03 14:00:00 to 14:19:30 UTC",
            "Time to first token: how long",
            "Requests per minute",
            "TTFT over time",
            "SLO 500ms",
            r#"<line class="threshold""#,
        ],
    );
}

#[test]
fn the_capacity_is_marked_on_the_chart_of_concurrency() {
    let flood =
        simulate(1, HOUR, at_load(0.5)).during(1200.0..1800.0, |setup| setup.batch_rate = 4.0);
    let report = read(log_of(flood).as_bytes(), with_slo(Slo::Ttft, 1000.0));
    let capacity = format!("capacity {}", report.analysis.groups[0].capacity.concurrency.unwrap());
    let page = crate::report::html::render(&report);
    assert_has_in_order(&page, &["TTFT by prompt tokens", "TTFT by concurrency", &capacity]);
}

#[test]
fn a_small_group_that_fails_gets_charts_before_busy_ones_and_the_rest_are_named() {
    let busy = (0..14 * 50)
        .map(|index| starting(index.into(), stream(&format!("busy-{}", index % 14), 100.0)));
    let failing = (0..5).map(|index| RequestRecord {
        model: "small".into(),
        ..starting(140.0 * f64::from(index), unanswered(Outcome::HttpError, Some(500), 5.0))
    });
    let page = page_of(busy.chain(failing), by_model());
    let (_, charts) = page.split_once("These are the 12 of 15 groups that fared worst.").unwrap();
    let (charts, rest) = charts.split_once("Left out of the charts").unwrap();
    assert!(charts.find("small").unwrap() < charts.find("busy-").unwrap());
    assert_eq!(rest.split_once("</p>").unwrap().0.matches("busy-").count(), 3);
}

#[test]
fn three_requests_are_three_dots_and_leave_no_empty_box() {
    let records = [0.0, 20.0, 45.0].map(|time| starting(time, stream("m", 100.0 + time)));
    let page = page_of(records, by_model());
    let (_, chart) = page.split_once("TTFT over time").unwrap();
    assert_eq!(chart.split_once("</figure>").unwrap().0.matches("h.001").count(), 3);
    for empty in ["<tbody></tbody>", r#"findings"></ul>"#, r#"charts"></div>"#, "Incidents", "NaN"]
    {
        assert!(!page.contains(empty), "{empty}");
    }
}

#[test]
fn the_headline_says_that_most_requests_failed_and_names_the_worst_of_many_incidents() {
    let failure = || unanswered(Outcome::HttpError, Some(503), 5.0);
    let page = page_of((0..50).map(|time| starting(time.into(), failure())), by_model());
    assert!(page.contains("<h2>100% of the requests failed or were given up"));

    let records = (0..30_000).map(|time| {
        let is_failed = time % 500 < if time / 500 == 7 { 200 } else { 20 };
        starting(time.into(), if is_failed { failure() } else { stream("m", 100.0) })
    });
    let page = page_of(records, by_model());
    assert_has_in_order(
        &page,
        &["60 incidents", ">incident 8</a>", "200 of 200", "The 50 worst of 60"],
    );
    assert_eq!(page.split_once("</figure>").unwrap().0.matches("marker incident").count(), 60);
}

#[test]
fn slow_requests_that_make_no_incident_are_a_finding() {
    let ttft = |index: u32| if index > 300 && index.is_multiple_of(3) { 2000.0 } else { 200.0 };
    let records = (0..900).map(|index| starting(index.into(), stream("m", ttft(index))));
    assert!(page_of(records, by_model()).contains("199 of 900 requests (22%) took far longer"));
}
