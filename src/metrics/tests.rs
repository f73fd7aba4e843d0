//! Requests with header labels, from their updates to the series, on a clock that the tests own.

use super::expiry::EXPIRY;
use super::*;
use crate::measure::{LimitKind, Operation, RateLimits, Sample};
use crate::record::{Labels, Outcome, RequestRecord, TraceId};
use crate::request::Update;

const TEAM: &str = "team: {request_header: x-team}";
const TWO: &str = "labels: {team: {request_header: x-team}, backend: {response_header: x-backend}}";

struct TestMetrics {
    metrics: Metrics,
    route: Arc<RouteMetrics>,
    start: Instant,
}

fn config(keys: &str) -> Config {
    let yaml = format!("{{routes: [{{name: r, upstream: 'http://a'}}], {keys}}}");
    Config::parse(yaml.as_bytes(), "".as_ref()).unwrap()
}

/// `text` is such as `team=a backend=b`.
fn labels(text: &str) -> Labels {
    let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.into(), Some(value.into()))).collect()
}

fn seconds(seconds: f64) -> Option<Duration> {
    Some(Duration::from_secs_f64(seconds))
}

impl TestMetrics {
    fn new(keys: &str) -> Self {
        let config = config(keys);
        let metrics = Metrics::new(&config.buckets);
        Self { route: metrics.configure(&config).routes.remove(0), metrics, start: Instant::now() }
    }

    fn reload(&mut self, keys: &str) {
        self.route = self.metrics.configure(&config(keys)).routes.remove(0);
    }

    /// A request for model `m` that waits for its response.
    fn open(&self, request_labels: &str) -> RequestMetrics {
        let mut request = RequestMetrics::new(self.route.clone(), Operation::Generate);
        request.apply(&Update::Labels { class: 0, labels: &labels(request_labels) });
        request.apply(&Update::Model { class: 0, model: "m" });
        request
    }

    /// A whole request. Its first label is the request's, and any others are the response's.
    fn run(&self, all_labels: &str) {
        let mut request = self.open(all_labels.split(' ').next().unwrap());
        request.apply(&Update::Labels { class: 0, labels: &labels(all_labels) });
        request.apply(&Update::ModelAccepted("m"));
        request.end();
        request.count_record(&RequestRecord::default(), None);
    }

    /// The header labels' values of each set in which `count` is above 0, with that count.
    fn sets(&self, now: Duration, count: fn(&SetSnapshot) -> u64) -> Vec<String> {
        self.metrics.refresh(self.start + now);
        let snapshot = self.metrics.snapshot();
        let sets =
            snapshot.iter().filter(|(_, series)| count(series) > 0).map(|(labels, series)| {
                let values = Vec::from_iter(labels.header_labels().map(|(_, value)| value));
                format!("{} {}", values.join("/"), count(series))
            });
        sets.collect()
    }

    fn requests(&self, now: Duration) -> Vec<String> {
        self.sets(now, |series| series.count(Counter::Requests(Operation::Generate, Outcome::Ok)))
    }

    fn scrape(&self, format: ScrapeFormat) -> String {
        String::from_utf8(self.metrics.scrape(format).flat_map(Result::unwrap).collect()).unwrap()
    }

    /// A whole request with these labels, and one sample of TTFT.
    fn time(&self, all_labels: &str) {
        let mut request = self.open(all_labels);
        request.apply(&Update::ModelAccepted("m"));
        request.apply(&Update::FirstToken(Sample::default()));
        request.count_record(&RequestRecord::default(), None);
    }

    /// Each series of `ttft_seconds_count`, without the labels that all of them have.
    fn ttft_counts(&self, now: Duration) -> Vec<String> {
        self.metrics.refresh(self.start + now);
        let common = ["streamgauge_ttft_seconds_count", "class=default", "model=m,route=r", ","];
        let shorten = |line: String| {
            common.iter().fold(line.replace('"', ""), |line, part| line.replace(part, ""))
        };
        self.lines(&common[..1]).into_iter().map(shorten).collect()
    }

    /// The lines of an OpenMetrics scrape that have all of these words.
    fn lines(&self, words: &[&str]) -> Vec<String> {
        let text = self.scrape(ScrapeFormat::OpenMetrics);
        let lines = text.lines().filter(|line| words.iter().all(|word| line.contains(word)));
        lines.map(str::to_owned).collect()
    }

    fn count(&self, record: &RequestRecord, trace: Option<TraceId>) {
        let mut request = RequestMetrics::new(self.route.clone(), Operation::Generate);
        request.apply(&Update::FirstToken(record.ttft_sample().unwrap()));
        request.count_record(record, trace);
    }
}

#[test]
fn a_label_takes_values_as_they_come_besides_those_listed_and_the_placeholders() {
    let test = TestMetrics::new("labels: {t: {request_header: x, max_values: 2, values: [y, z]}}");
    let long = format!("t={}", "a".repeat(257));
    for labels in [&long, "t=y", "t=other", "t=unknown", "", "t=a", "t=b", "t=c", "t=z", "t=a"] {
        test.run(labels);
    }
    assert_eq!(test.requests(Duration::ZERO), ["a 2", "b 1", "other 3", "unknown 2", "y 1", "z 1"]);
}

#[test]
fn only_sets_that_count_something_take_up_the_routes_limit() {
    let test = TestMetrics::new(&format!("{TWO}, max_label_sets: 3"));
    for labels in ["a backend=1", "b backend=1", "a backend=2", "b backend=2", "c", "a backend=1"] {
        test.run(&format!("team={labels}"));
    }
    assert_eq!(test.requests(Duration::ZERO), ["1/a 2", "1/b 1", "2/a 1", "other/other 2"]);
    let snapshot = test.metrics.snapshot();
    let teams = snapshot.keys().filter_map(|labels| labels.get("team"));
    assert_eq!(Vec::from_iter(teams.filter(|team| team.len() == 1)), ["a", "b", "a"]);
}

#[test]
fn a_waiting_request_is_in_flight_under_its_caller_even_on_a_full_route() {
    let test = TestMetrics::new(&format!("{TWO}, max_label_sets: 1"));
    test.run("team=a backend=1");
    assert_eq!(test.sets(Duration::ZERO, |series| series.in_flight), [""; 0]);
    let (mut request, new) = (test.open("team=a"), test.open("team=b"));
    assert_eq!(test.sets(EXPIRY / 2, |series| series.in_flight), ["other/other 1", "unknown/a 1"]);
    drop(new);
    request.apply(&Update::Labels { class: 0, labels: &labels("team=a backend=1") });
    assert_eq!(test.sets(EXPIRY / 2, |series| series.in_flight), ["1/a 1"]);
}

#[test]
fn a_set_unused_for_a_day_frees_its_place_and_its_value_unless_a_request_is_open() {
    let test = TestMetrics::new("labels: {t: {request_header: x, max_values: 3}}");
    ["t=daily", "t=idle", "t=open"].into_iter().for_each(|labels| test.run(labels));
    let _open = test.open("t=open");
    test.requests(Duration::ZERO);
    ["t=daily", "t=new"].into_iter().for_each(|labels| test.run(labels));
    assert_eq!(test.requests(EXPIRY / 2), ["daily 2", "idle 1", "open 1", "other 1"]);
    test.requests(EXPIRY);
    test.run("t=new");
    assert_eq!(test.requests(EXPIRY), ["daily 2", "new 1", "open 1", "other 1"]);
}

#[test]
fn a_reload_keeps_the_series_unless_it_changes_the_labels_names() {
    let mut test = TestMetrics::new(&format!("labels: {{{TEAM}}}, max_label_sets: 2"));
    test.run("team=a");
    test.reload(&format!("labels: {{{TEAM}, id: {{request_header: id, log_only: true}}}}"));
    test.run("team=a");
    test.reload(&format!("{TWO}, max_label_sets: 1"));
    test.run("team=b backend=1");
    assert_eq!(test.requests(Duration::ZERO), ["1/b 1", "a 2"]);
    assert_eq!(test.requests(Duration::from_mins(10)), ["1/b 1"]);

    test.reload("");
    assert_eq!(test.lines(&["label_info{"]).len(), 3);
    test.requests(Duration::from_mins(10));
    test.requests(Duration::from_mins(20));
    assert_eq!(test.lines(&["team="]), [""; 0]);
}

#[test]
fn a_reload_removes_at_once_what_its_limits_or_its_hashing_would_not_have_let_in() {
    let keys =
        |label: &str, top: &str| format!("labels: {{t: {{request_header: x, {label}}}}}, {top}");
    let mut test = TestMetrics::new(&keys("", ""));
    ["t=a", "t=b", "t=c", "t=d"].into_iter().for_each(|labels| test.run(labels));
    test.reload(&keys("max_values: 2, values: [d]", ""));
    assert_eq!(test.requests(Duration::ZERO), ["a 1", "b 1", "d 1"]);
    test.reload(&keys("", "max_label_sets: 1"));
    assert_eq!(test.requests(Duration::ZERO), ["a 1"]);

    let open = test.open("t=a");
    test.reload(&keys("hash: true", "max_label_sets: 1"));
    open.count_record(&RequestRecord::default(), None);
    test.run("t=0123abcd");
    assert_eq!(test.requests(Duration::ZERO), ["0123abcd 1", "other 1"]);
    assert_eq!(test.lines(&[r#"t="a""#]), [""; 0]);
}

#[test]
fn concurrency_is_the_routes_open_generations_across_reloads() {
    let mut test = TestMetrics::new("");
    let new = |test: &TestMetrics, operation| RequestMetrics::new(test.route.clone(), operation);
    let (mut first, mut second) =
        (new(&test, Operation::Generate), new(&test, Operation::Generate));
    test.reload("");
    let (embed, third) = (new(&test, Operation::Embed), new(&test, Operation::Generate));
    assert_eq!([&first, &second, &embed, &third].map(RequestMetrics::concurrency), [1, 2, 2, 3]);

    first.end();
    second.apply(&Update::Operation(Operation::Other));
    drop(third);
    assert_eq!(new(&test, Operation::Generate).concurrency(), 1);
}

#[test]
fn the_phases_add_up_to_ttft_and_none_is_negative() {
    let test = TestMetrics::new("");
    let record = RequestRecord { ttft: seconds(2.0), connect: seconds(0.25), ..Default::default() };
    test.count(&record, None);
    assert_eq!(test.lines(&["ttft_phase"]), [""; 0]);

    let record = RequestRecord { provider_prefill: seconds(0.5), ..record };
    test.count(&RequestRecord { provider_queue: seconds(1.0), ..record.clone() }, None);
    test.count(&RequestRecord { ttft: seconds(0.375), connect: None, ..record.clone() }, None);
    let mut lagged = record;
    lagged.lags.ttft = Duration::from_secs(1);
    test.count(&lagged, None);
    let value = |kind, phase| test.lines(&[kind, phase])[0].rsplit(' ').next().unwrap().to_owned();
    let phases = ["connect", "queue", "prefill", "unexplained"];
    assert_eq!(
        phases.map(|phase| value("phase_seconds_sum", phase)),
        ["0.25", "1", "0.875", "0.25"]
    );
    assert_eq!(phases.map(|phase| value("phase_seconds_count", phase)), ["2", "1", "2", "2"]);
}

#[test]
fn headroom_is_a_models_lowest_ratio_of_a_minute_and_goes_after_five() {
    let test = TestMetrics::new(&format!("labels: {{{TEAM}}}"));
    let state = |team, ratio| {
        let (mut request, mut limits) = (test.open(team), RateLimits::default());
        limits.by_kind[LimitKind::Tokens] = Some(ratio);
        request.apply(&Update::ModelAccepted("m"));
        request.apply(&Update::RateLimits(&limits));
    };
    let gauge = |second| {
        test.metrics.refresh(test.start + Duration::from_secs(second));
        let name = r#"streamgauge_rate_limit_remaining_ratio{limit="tokens",model="m",route="r"} "#;
        let lines = test.lines(&["rate_limit_remaining_ratio{"]);
        Vec::from_iter(lines.iter().map(|line| line.strip_prefix(name).unwrap())).join(" ")
    };
    assert_eq!(gauge(0), "");
    state("team=a", 0.5);
    state("team=b", 0.05);
    state("team=b", 0.75);
    assert_eq!(gauge(0), "0.05");
    state("team=a", 0.25);
    assert_eq!([gauge(30), gauge(59), gauge(60)], ["0.05", "0.05", "0.25"]);
    assert_eq!([gauge(329), gauge(330)], ["0.25", ""]);
    state("team=a", 0.5);
    assert_eq!(gauge(400), "0.5");
    state("team=a", 1.0);
    assert_eq!(gauge(600), "1");
}

#[test]
fn only_attempts_after_the_first_are_retries() {
    let test = TestMetrics::new("");
    assert_eq!(test.lines(&["retries_total{"]).len(), 2);
    for attempt in [None, Some(1), Some(2), Some(3)] {
        test.count(&RequestRecord { attempt, ttft: seconds(1.0), ..Default::default() }, None);
    }
    assert_eq!(test.lines(&["retries", r#""r""#]), [r#"streamgauge_retries_total{route="r"} 2"#]);
}

#[test]
fn each_bucket_has_its_latest_traced_and_reliable_sample_as_its_exemplar() {
    let mut test = TestMetrics::new("exemplars: true, buckets: {ttft_seconds: [0.5, 1]}");
    let record = |ttft| RequestRecord { ttft: seconds(ttft), ..RequestRecord::default() };
    for (ttft, trace) in [(0.6, Some(1)), (1.0, Some(2)), (0.7, None), (9.0, Some(3))] {
        test.count(&record(ttft), trace.map(TraceId));
    }
    let mut lagged = record(0.25);
    lagged.lags.ttft = Duration::from_millis(200);
    assert!(!lagged.ttft_sample().is_some_and(Sample::is_reliable));
    test.count(&lagged, Some(TraceId(4)));
    test.reload("exemplars: false");
    test.count(&record(0.25), Some(TraceId(5)));
    assert_eq!(test.lines(&["trace_id"]), [""; 0]);
    test.reload("exemplars: true");

    let lines = test.lines(&["streamgauge_ttft_seconds_bucket"]);
    let exemplar = |trace: u8, value| format!(r#" # {{trace_id="{trace:032x}"}} {value} 0.000"#);
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| line.split_once("le=").unwrap().1)),
        [
            r#""0.5"} 1"#.to_owned(),
            format!(r#""1.0"}} 4{}"#, exemplar(2, 1)),
            format!(r#""+Inf"}} 5{}"#, exemplar(3, 9))
        ]
    );
}

#[test]
fn both_formats_have_the_same_samples_but_for_the_spelling_of_bounds() {
    let test = TestMetrics::new(TWO);
    test.run("team=\"quo\\te\n backend=é");
    let samples = |text: String| {
        let own = text.lines().filter(|line| line.starts_with("streamgauge_"));
        Vec::from_iter(own.map(|line| line.replace(".0\"}", "\"}")))
    };
    let open_metrics = test.scrape(ScrapeFormat::OpenMetrics);
    assert!(open_metrics.ends_with("\n# EOF\n"));
    assert!(open_metrics.contains("# TYPE streamgauge_requests counter\n"));
    assert_eq!(samples(open_metrics), samples(test.scrape(ScrapeFormat::Text)));
}

#[test]
fn a_scrape_comes_in_small_chunks_and_introduces_each_metric_once() {
    let test = TestMetrics::new(&format!("labels: {{{TEAM}}}"));
    (0..40).for_each(|team| test.time(&format!("team={team:0>200}")));
    for format in [ScrapeFormat::Text, ScrapeFormat::OpenMetrics, ScrapeFormat::Protobuf] {
        let sizes = Vec::from_iter(test.metrics.scrape(format).map(|chunk| chunk.unwrap().len()));
        assert!(
            sizes.len() > 5 && sizes.iter().all(|size| *size < CHUNK_BYTES * 5 / 4),
            "{sizes:?}"
        );
    }
    for text in [ScrapeFormat::Text, ScrapeFormat::OpenMetrics].map(|format| test.scrape(format)) {
        let families = test.metrics.families().count();
        assert_eq!(["# HELP ", "# TYPE "].map(|lead| text.matches(lead).count()), [families; 2]);
    }
}

const COUNTED_TEAM: &str = "labels: {team: {request_header: x-team, histograms: false}, \
                            backend: {response_header: x-backend}}";

#[test]
fn sets_that_differ_only_in_a_label_without_histograms_share_theirs() {
    let test = TestMetrics::new(COUNTED_TEAM);
    for labels in ["team=a backend=1", "team=b backend=1", "team=b backend=2", "backend=2"] {
        test.time(labels);
    }
    assert_eq!(test.ttft_counts(Duration::ZERO), ["{backend=1} 2", "{backend=2} 2"]);
    let each_set = ["1/a 1", "1/b 1", "2/b 1", "2/unknown 1"];
    assert_eq!(test.requests(Duration::ZERO), each_set);
    let live_samples =
        |set: &SetSnapshot| set.samples(Histogram::Ttft).map_or(0, |ttft| ttft.count());
    assert_eq!(test.sets(Duration::ZERO, live_samples), each_set);
}

#[test]
fn a_shared_histogram_never_falls_and_goes_with_its_last_set() {
    let test = TestMetrics::new(COUNTED_TEAM);
    ["team=a backend=1", "team=b backend=1"].into_iter().for_each(|labels| test.time(labels));
    test.ttft_counts(Duration::ZERO);
    test.time("team=b backend=1");
    test.ttft_counts(EXPIRY / 2);
    assert_eq!(test.requests(EXPIRY), ["1/b 2"]);
    assert_eq!(test.ttft_counts(EXPIRY), ["{backend=1} 3"]);
    assert_eq!(test.ttft_counts(2 * EXPIRY), [""; 0]);
    test.time("team=a backend=1");
    assert_eq!(test.ttft_counts(2 * EXPIRY), ["{backend=1} 1"]);
}

#[test]
fn a_reload_takes_a_label_off_the_histograms_at_once_even_for_an_open_request() {
    let mut test = TestMetrics::new(TWO);
    test.time("team=a backend=1");
    let mut open = test.open("team=a backend=1");
    test.reload(COUNTED_TEAM);
    assert_eq!(test.ttft_counts(Duration::ZERO), [""; 0]);
    open.apply(&Update::FirstToken(Sample::default()));
    test.reload(COUNTED_TEAM);
    test.time("team=b backend=1");
    assert_eq!(test.ttft_counts(Duration::ZERO), ["{backend=1} 2"]);
    assert_eq!(test.requests(Duration::ZERO), ["1/a 1", "1/b 1"]);

    test.reload(TWO);
    test.time("team=b backend=1");
    assert_eq!(test.ttft_counts(Duration::ZERO), ["{backend=1team=b} 1"]);
}

#[test]
fn a_histogram_whose_buckets_are_off_keeps_its_count_and_its_sum() {
    let test = TestMetrics::new("buckets: {ttft_seconds: off}");
    test.count(&RequestRecord { ttft: seconds(0.5), ..RequestRecord::default() }, None);
    let labels = r#"class="default",model="unknown",route="r""#;
    let expected =
        format!("_bucket{{{labels},le=\"+Inf\"}} 1 _sum{{{labels}}} 0.5 _count{{{labels}}} 1");
    for text in [ScrapeFormat::Text, ScrapeFormat::OpenMetrics].map(|format| test.scrape(format)) {
        let lines = text.lines().filter_map(|line| line.strip_prefix("streamgauge_ttft_seconds"));
        assert_eq!(Vec::from_iter(lines).join(" "), expected);
    }
}
