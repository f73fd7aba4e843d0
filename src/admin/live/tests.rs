//! The page's data, from records and a clock that the tests own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::*;
use crate::admin::window::History;
use crate::config::{Config, Slo};
use crate::measure::{ErrorReason, Operation, Sample};
use crate::metrics::{Metrics, RequestMetrics, RouteMetrics};
use crate::record::{Outcome, RequestRecord};
use crate::request::{SloResult, Update};

struct TestPage {
    metrics: Metrics,
    /// For the routes `a` and `b`.
    routes: Vec<Arc<RouteMetrics>>,
    history: History,
    now: Instant,
    recent: Vec<RecentRequest>,
}

impl TestPage {
    fn new() -> Self {
        let yaml = b"routes:
  - {name: a, path_prefix: /a, upstream: 'http://a', slo: {ttft: 900ms, duration: 5s, time_to_answer: 2s}}
  - {name: b, upstream: 'http://b'}";
        let config = Config::parse(yaml, "".as_ref()).unwrap();
        let (metrics, now) = (Metrics::new(&config.buckets), Instant::now());
        let routes = metrics.configure(&config).routes;
        let history = History::new(now, metrics.snapshot());
        Self { metrics, routes, history, now, recent: Vec::new() }
    }

    fn end(&mut self, count: usize, record: &RequestRecord, updates: &[Update]) {
        for _ in 0..count {
            let route = self.routes[usize::from(record.route == "b")].clone();
            let mut request = RequestMetrics::new(route, record.operation);
            request.apply(&Update::Model { class: 0, model: &record.model });
            if record.outcome == Outcome::Ok {
                request.apply(&Update::ModelAccepted(&record.model));
            }
            updates.iter().for_each(|update| request.apply(update));
            request.end();
            request.count_record(record, None);
            let id = self.recent.len() as u64;
            self.recent.insert(0, RecentRequest { id, record: Arc::new(record.clone()) });
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.history.push(self.now, self.metrics.take_snapshot());
        self.now += Duration::from_secs(seconds);
    }

    fn json(&self, query: &str) -> Value {
        let snapshot = self.metrics.snapshot();
        let sources = Sources {
            counts: Counts::new(&snapshot, &self.history, self.now),
            recent: &self.recent,
            waiting: &WaitingRequests::default(),
            base_urls: &["a", "b"].map(|name| (name.to_owned(), String::new())).into(),
            is_draining: false,
        };
        serde_json::to_value(LivePage::new(&sources, &Filter::parse(query))).unwrap()
    }

    /// The first route's name, health and sentence.
    fn lead(&self) -> String {
        let route = &self.json("")["routes"][0];
        ["name", "health", "sentence"].map(|key| route[key].as_str().unwrap_or("-")).join(" ")
    }

    fn listed_models(&self, query: &str) -> Vec<String> {
        let page = self.json(query);
        let requests = page["requests"].as_array().unwrap().iter();
        requests.map(|request| request["log"]["model"].as_str().unwrap().to_owned()).collect()
    }
}

fn ok(route: &str, model: &str) -> RequestRecord {
    RequestRecord {
        route: route.into(),
        model: model.into(),
        status: Some(200),
        ..RequestRecord::default()
    }
}

fn failed(model: &str, status: u16, reason: ErrorReason) -> RequestRecord {
    RequestRecord {
        outcome: Outcome::HttpError,
        status: Some(status),
        error_reason: Some(reason),
        ..ok("b", model)
    }
}

#[test]
fn a_fixed_ttft_reads_as_itself_and_slo_marks_come_from_the_counters() {
    let mut page = TestPage::new();
    let ttft = Sample { value: Duration::from_millis(770), ..Sample::default() };
    let (met, slow) =
        (Update::Slo(Slo::Ttft, SloResult::Met), Update::Slo(Slo::Duration, SloResult::Slow));
    page.end(10, &ok("a", "m"), &[Update::FirstToken(ttft), met, slow]);
    let json = page.json("");
    assert_eq!(json["models"][0]["ttft"], json!({"p50": 770.0, "p99": 770.0}));
    let marks = json["routes"][0]["slos"]
        .as_array()
        .unwrap()
        .iter()
        .map(|status| json!([status["slo"], status["is_met"]]));
    assert_eq!(
        Value::from_iter(marks),
        json!([["ttft", true], ["time_to_answer", null], ["duration", false]])
    );
    assert_eq!(page.lead(), "a failing 100% missed the duration SLO of 5s.");
}

#[test]
fn a_new_fault_is_not_hidden_by_earlier_traffic_and_is_remembered_after_it_ends() {
    let mut page = TestPage::new();
    page.end(1, &ok("a", "m"), &[]);
    page.end(2000, &ok("b", "m"), &[]);
    assert_eq!(page.lead(), "a healthy -");
    page.wait(70);
    page.end(1, &ok("b", "n"), &[]);
    page.end(6, &failed("m", 500, ErrorReason::Server), &[]);
    page.end(3, &failed("m", 429, ErrorReason::RateLimit), &[]);
    assert_eq!(
        page.lead(),
        "b failing 9 of 10 requests (90%) failed, with 6 server errors and 3 rate limit errors \
         (HTTP 429, 500); all of those were for m."
    );
    page.end(30, &failed("m", 500, ErrorReason::Server), &[]);
    page.wait(70);
    assert!(page.lead().starts_with("b failing No request has ended in the last minute."));
    page.end(5, &ok("b", "m"), &[]);
    assert!(page.lead().starts_with("b recovered Fine in the last minute. Before that, 39 of"));
}

#[test]
fn a_client_that_leaves_is_trouble_only_after_a_long_wait_and_so_are_only_many_bad_requests() {
    let mut page = TestPage::new();
    let left_after = |millis| RequestRecord {
        outcome: Outcome::ClientCancelled,
        may_be_stream: true,
        duration: Duration::from_millis(millis),
        ..ok("b", "m")
    };
    page.end(80, &ok("b", "m"), &[]);
    page.end(5, &failed("m", 400, ErrorReason::BadRequest), &[]);
    page.end(10, &left_after(300), &[]);
    assert_eq!(page.lead(), "b healthy -");
    page.end(5, &left_after(8000), &[]);
    assert_eq!(page.lead(), "b failing 15 of 100 requests (15%) hung until the client gave up.");

    let (ttft, max_gap) = (Some(Duration::from_millis(100)), Some(Duration::from_secs(4)));
    let mid_stream = RequestRecord { ttft, max_gap, stalled: true, ..left_after(5000) };
    page.end(10, &mid_stream, &[]);
    page.end(10, &RequestRecord { may_be_stream: false, ..left_after(6000) }, &[]);
    page.end(5, &RequestRecord { stalled: true, ..ok("b", "m") }, &[]);
    assert_eq!(
        page.lead(),
        "b failing 25 of 125 requests (20%) hung until the client gave up; 12% stalled for a while."
    );
}

#[test]
fn results_from_before_a_reload_do_not_count_against_a_new_threshold() {
    let mut page = TestPage::new();
    page.end(10, &ok("a", "m"), &[Update::Slo(Slo::Ttft, SloResult::Slow)]);
    let yaml = b"routes: [{name: a, upstream: 'http://a', slo: {ttft: 9s}}]";
    page.routes = page.metrics.configure(&Config::parse(yaml, "".as_ref()).unwrap()).routes;
    assert_eq!(page.lead(), "a healthy -");
    page.wait(15);
    page.end(1, &ok("a", "m"), &[Update::Slo(Slo::Ttft, SloResult::Met)]);
    assert_eq!(page.json("")["routes"][0]["slos"][0]["results"], json!({"met": 1}));
}

#[test]
fn requests_are_found_by_name_label_and_slowness_and_other_traffic_only_when_asked_for() {
    let mut page = TestPage::new();
    let labels = [("team".into(), Some("a&b c".into()))].into();
    page.end(
        1,
        &RequestRecord { labels, ttft: Some(Duration::from_secs(12)), ..ok("a", "Big-70B") },
        &[],
    );
    page.end(1, &failed("refused", 503, ErrorReason::Server), &[]);
    page.end(1, &RequestRecord { operation: Operation::Other, ..ok("a", "unknown") }, &[]);
    page.end(1, &ok("b", "small"), &[]);
    for (query, expected) in [
        ("", &["small", "refused", "Big-70B"][..]),
        ("other=1&route=a", &["unknown", "Big-70B"]),
        ("q=70b+BIG", &["Big-70B"]),
        ("label=team%3Da%26b+c", &["Big-70B"]),
        ("label=team%3Dunknown&list=nonsense&%ff", &["small", "refused"]),
        ("route=b&model=other", &["refused"]),
        ("list=flagged", &["refused"]),
        ("list=slowest", &["Big-70B", "small", "refused"]),
    ] {
        assert_eq!(page.listed_models(query), expected, "{query}");
    }
    assert_eq!(page.json("q=small")["models"].as_array().unwrap().len(), 1);
}

#[test]
fn a_model_that_always_fails_leaves_room_for_the_flagged_requests_of_others() {
    let mut page = TestPage::new();
    page.end(1, &failed("quiet", 500, ErrorReason::Server), &[]);
    page.end(200, &failed("noisy", 500, ErrorReason::Server), &[]);
    let listed = page.listed_models("list=flagged");
    assert_eq!((listed.len(), listed.last().unwrap().as_str()), (100, "quiet"));
}
