use super::*;

fn parse(text: &str) -> Result<Config, ValidationError> {
    Config::parse(text.as_bytes(), Path::new(env!("CARGO_MANIFEST_DIR")))
}

/// A config whose one route has these further keys.
fn with_route(keys: &str) -> String {
    format!("routes: [{{name: r, upstream: 'http://localhost:1', {keys}}}]")
}

fn route(keys: &str) -> Route {
    parse(&with_route(keys)).unwrap().routes.remove(0)
}

#[test]
fn a_file_is_read_as_people_type_it() {
    let text = "\u{feff}listen: :8000\r\nadmin_listen: localhost:9000\r\nroutes:\r\n  - name: r\r\n    \
                upstream: http://localhost/base/\r\n    path_prefix: openai/\r\n    host: LLM.test:443\r\n    \
                connect_timeout: 1.5s\r\n    idle_timeout: 1500 ms\r\n";
    let config = parse(text).unwrap();
    let route = &config.routes[0];
    assert_eq!(
        [config.listen, config.admin_listen].map(|at| at.to_string()),
        ["0.0.0.0:8000", "127.0.0.1:9000"]
    );
    assert_eq!(
        (route.path_prefix.as_str(), route.upstream.base_path.as_str()),
        ("/openai", "/base")
    );
    assert_eq!(route.host.as_deref(), Some("llm.test"));
    assert_eq!([route.connect_timeout, route.idle_timeout], [Duration::from_millis(1500); 2]);
}

#[test]
fn an_objective_comes_from_the_threshold_else_the_slo_else_the_default() {
    let objective =
        |slo: &str| route(&format!("slo: {slo}")).default_class.slos[Slo::Ttft].unwrap().objective;
    assert_eq!(objective("{ttft: 1s}"), 0.99);
    assert_eq!(objective("{ttft: 1s, objective: 99.9%}"), 0.999);
    assert_eq!(objective("{ttft: {threshold: 1s, objective: 0.5}, objective: 0.9}"), 0.5);
}

#[test]
fn a_class_inherits_what_it_leaves_out_and_replaces_the_whole_slo() {
    let classes =
        "[{name: a, models: ['o3*', gpt-5], slo: {duration: 1m}}, {name: b, models: ['*']}]";
    let route = route(&format!("slo: {{ttft: 1s}}, stall_after: 5s, classes: {classes}"));
    let [a, b] = &route.classes[..] else { panic!("two classes") };
    assert_eq!(
        ["o3-mini", "gpt-5", "gpt-5-mini"].map(|model| a.matches(model)),
        [true, true, false]
    );
    assert_eq!(a.exact_models().collect::<Vec<_>>(), ["gpt-5"]);
    assert_eq!((a.slos[Slo::Ttft], a.stall_after), (None, Duration::from_secs(5)));
    assert_eq!(b.slos, route.default_class.slos);
}

#[test]
fn neighbouring_ttft_bounds_differ_by_a_third_at_most() {
    let buckets = Buckets::default();
    let bounds: Vec<_> =
        buckets.ttft_seconds.iter().filter(|bound| (0.1..=60.0).contains(*bound)).collect();
    assert!(bounds.len() > 20 && bounds.windows(2).all(|pair| pair[1] / pair[0] < 1.334));
}

#[test]
fn the_built_in_tokenizers_count() {
    for name in ["o200k_base", "cl100k_base"] {
        let tokenizer = route(&format!("tokenizer: {name}")).tokenizer.unwrap();
        assert_eq!(tokenizer.count(" the quick brown fox"), Some(4));
    }
}

#[test]
fn each_error_names_the_key_and_the_fix() {
    let top = |line: &str| format!("{line}\n{}", with_route(""));
    let two = |second: &str| format!("routes: [{{name: a, upstream: 'http://a'}}, {{{second}}}]");
    for (text, key, fix) in [
        (String::new(), "routes", "add one"),
        (top("listen: 8484"), "listen", "localhost:8484"),
        (top("listen: localhost:9484"), "admin_listen", "its own port"),
        (top("max_in_flight: 0"), "max_in_flight", "nonzero"),
        (top("client_timeout: 0s"), "client_timeout", "more than zero"),
        (top("drain_timeout: 30"), "drain_timeout", "`30s`"),
        (top("request_log: nowhere/log"), "request_log", "create it"),
        (top("tls: {cert: Cargo.toml, key: Cargo.toml}"), "tls.cert", "must be PEM"),
        (top("buckets: {itl_seconds: [2, 1]}"), "buckets", "rising order"),
        (top("buckets: {itl_second: [1]}"), "buckets", "did you mean `itl_seconds`"),
        (with_route("idle_timout: 1s"), "routes[0]", "did you mean `idle_timeout`"),
        (with_route("idle_timeout: 0s"), "routes[0].idle_timeout", "more than zero"),
        (with_route("path_prefix: /a/*"), "routes[0].path_prefix", "like `/openai`"),
        (with_route("ignore_paths: [events]"), "routes[0].ignore_paths", "like `/events/*`"),
        (with_route("generate_paths: ['']"), "routes[0].generate_paths", "start with `/` or `*`"),
        (with_route("ca_file: none.pem"), "routes[0].ca_file", "cannot read"),
        (with_route("tokenizer: o200k"), "routes[0].tokenizer", "`o200k_base`"),
        (with_route("slo: {ttft: 500}"), "routes[0].slo.ttft", "`500ms`"),
        (with_route("slo: {ttft: 1s, objective: 99}"), "routes[0].slo.objective", "`99%`"),
        (
            with_route("classes: [{name: default, models: [a]}]"),
            "routes[0].classes[0].name",
            "on the route",
        ),
        (
            with_route("classes: [{name: c, models: []}]"),
            "routes[0].classes[0].models",
            "list names",
        ),
        (two("name: b, upstream: 'localhost:80'"), "routes[1].upstream", "`http://localhost:80`"),
        (two("name: a, upstream: 'http://b', host: b"), "routes[1].name", "rename"),
        (two("name: b, upstream: 'http://b'"), "routes[1]", "`path_prefix`"),
    ] {
        let message = parse(&text).unwrap_err().to_string();
        assert!(message.starts_with(key) && message.contains(fix), "{text}: {message}");
    }
}
