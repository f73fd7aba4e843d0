//! Which requests and models are listed.

use super::*;
use crate::measure::Operation;

impl TestPage {
    /// One field of the log of each listed request.
    fn listed(&self, query: &str, field: &str) -> Vec<Value> {
        let page = self.json(query);
        page["requests"]
            .as_array()
            .unwrap()
            .iter()
            .map(|request| request["log"][field].clone())
            .collect()
    }
}

#[test]
fn requests_are_found_by_name_label_id_and_slowness_and_other_traffic_only_when_asked_for() {
    let mut page = TestPage::new();
    let with_id =
        |id: &str, record| RequestRecord { upstream_request_id: Some(id.into()), ..record };
    page.end(1, &graded(labelled("team", "a&b c", stream("Big-70B", 12_000.0))));
    page.end(1, &with_id("Req_70b1234567", failed("refused", 503)));
    page.end(1, &RequestRecord { operation: Operation::Other, ..graded(ok("unknown")) });
    page.end(1, &with_id("r1", ok("small")));
    for (query, expected) in [
        ("", &["small", "refused", "Big-70B"][..]),
        ("other=1&route=graded", &["unknown", "Big-70B"]),
        ("q=70b+BIG", &["Big-70B"]),
        ("q=70b", &["Big-70B"]),
        ("q=+req_70b12+", &["refused"]),
        ("q=r1", &["small"]),
        ("label=team%3Da%26b+c", &["Big-70B"]),
        ("label=team%3Dunknown&list=nonsense&%ff", &["small", "refused"]),
        ("route=r&model=refused", &["refused"]),
        ("list=flagged", &["refused", "Big-70B"]),
        ("list=slowest", &["Big-70B", "small", "refused"]),
    ] {
        assert_eq!(page.listed(query, "model"), expected, "{query}");
    }
    assert_eq!(page.json("q=small")["models"].as_array().unwrap().len(), 1);
}

#[test]
fn the_slowest_of_one_label_are_right_after_a_slower_and_busier_one_has_filled_the_ring() {
    let mut page = TestPage::new();
    let mut waits = Vec::from_iter((1..=30).map(f64::from));
    fastrand::Rng::with_seed(1).shuffle(&mut waits);
    waits.iter().for_each(|wait| page.end(1, &labelled("team", "quiet", stream("m", *wait))));
    let busy = RequestRecord {
        time: Timestamp(page.now()),
        ..labelled("team", "busy", stream("m", 500.0))
    };
    page.play(std::iter::repeat_n(busy, 11_000));
    let expected = Vec::from_iter((21..=30).rev().map(f64::from));
    assert_eq!(page.listed("list=slowest&label=team%3Dquiet", "ttft_ms"), expected);
}

#[test]
fn a_model_that_has_always_failed_has_its_name() {
    let mut page = TestPage::new();
    page.end(5, &ok("m"));
    page.end(3, &failed("new-model", 404));
    let found = &page.json("q=new-mod")["models"];
    assert_eq!(
        [&found[0]["model"], &found[0]["statuses"], &found[1]],
        [&json!("new-model"), &json!({"404": 3}), &Value::Null]
    );
    assert_eq!(page.json("")["models"].as_array().unwrap().len(), 2);
}

#[test]
fn a_model_that_always_fails_leaves_room_for_the_flagged_requests_of_others() {
    let mut page = TestPage::new();
    page.end(1, &failed("quiet", 500));
    page.end(200, &failed("noisy", 500));
    let listed = page.listed("list=flagged", "model");
    assert_eq!((listed.len(), &listed[99]), (100, &json!("quiet")));
}

#[test]
fn a_request_is_opened_by_its_key_whatever_the_filter() {
    let mut page = TestPage::new();
    page.end(1, &RequestRecord { max_gap: Some(millis(2900.0)), ..ok("first") });
    let key = page.json("")["requests"][0]["key"].as_str().unwrap().to_owned();
    page.end(200, &ok("m"));
    let opened = &page.json(&format!("q=nothing&request={key}"))["opened"];
    assert_eq!([&opened["log"]["model"], &opened["status"]], ["first", "long gap"]);
    for unknown in ["1", "ffffffffffffffff", "not-hex"] {
        assert_eq!(page.json(&format!("request={unknown}"))["opened"], Value::Null);
    }
}
