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
        ["[::]:8000", "127.0.0.1:9000"]
    );
    assert_eq!(
        (route.path_prefix.as_str(), route.upstream.base_path.as_str()),
        ("/openai", "/base")
    );
    assert_eq!(route.host.as_deref(), Some("llm.test"));
    assert_eq!(
        [route.connection.connect_timeout, route.idle_timeout],
        [Duration::from_millis(1500); 2]
    );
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
        ["o3-mini", "gpt-5", "gpt-5-mini"].map(|model| a.matches(Some(model), |_| "")),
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
        (top("max_in_flight: 0"), "max_in_flight", "1 or more"),
        (top("max_memory: 512"), "max_memory", "`512MiB`"),
        (top("admin_hosts: ['http://a.example']"), "admin_hosts", "`*.example.com`"),
        (top("client_timeout: 0s"), "client_timeout", "more than zero"),
        (top("drain_timeout: 30"), "drain_timeout", "`30s`"),
        (top("request_log: nowhere/log"), "request_log", "create it"),
        (top("tls: {cert: Cargo.toml, key: Cargo.toml}"), "tls.cert", "must be PEM"),
        (top("buckets: {itl_seconds: [2, 1]}"), "buckets", "rising order"),
        (top("buckets: {itl_second: [1]}"), "buckets", "did you mean `itl_seconds`"),
        (top("labels: {a-b: {request_header: x}}"), "labels", "letters, digits and `_`"),
        (top("labels: {le: {request_header: x}}"), "labels", "choose another"),
        (top("labels: {__a: {request_header: x}}"), "labels", "choose another"),
        (top("labels: {a: x-team}"), "labels.a", "`{request_header: x-team}`"),
        (top("labels: {a: {hash: true}}"), "labels.a.request_header", "is missing"),
        (top("labels: {a: {request_header: x, response_header: x}}"), "labels.a.resp", "remove"),
        (top("labels: {a: {request_header: 'x: y'}}"), "labels.a.request_header", "with no value"),
        (top("labels: {a: {request_header: x, values: ['']}}"), "labels.a.values", "list values"),
        (top("labels: {a: {request_header: x, hash: on, values: [k]}}"), "labels.a.v", "hashes"),
        (top("labels: {a: {request_header: x, hash: on, values: [abc]}}"), "labels.a.v", "hashes"),
        (top("labels: {a: {request_header: x, values: ['a*']}}"), "labels.a.values", "list each"),
        (top("otlp: {endpoint: 'c:4318'}"), "otlp.endpoint", "`http://c:4318`"),
        (top("otlp: {endpoint: 'http://u:p@c'}"), "otlp.endpoint", "`otlp.headers`"),
        (top("otlp: {temporality: deltas}"), "otlp.temporality", "`cumulative` or `delta`"),
        (top("otlp: {metrics_endpoint: 'c'}"), "otlp.metrics_endpoint", "`http://c`"),
        (top("buckets: {itl_seconds: on}"), "buckets.itl_seconds", "or `off`"),
        (top("otlp: {sample_ratio: 10}"), "otlp.sample_ratio", "`10%`"),
        (top("otlp: {endpoint: 'http://c', headers: {'a b': c}}"), "otlp.headers", "header's name"),
        (top("otlp: {endpoint: 'https://c', ca_file: none}"), "otlp.ca_file", "cannot read"),
        (with_route("classes: [{name: c}]"), "routes[0].classes[0].models", "or `labels`"),
        (with_route("classes: [{name: c, labels: {a: [b]}}]"), "routes[0].classes[0].l", "no such"),
        (
            format!(
                "labels: {{a: {{response_header: x}}}}\n{}",
                with_route("classes: [{name: c, labels: {a: [b]}}]")
            ),
            "routes[0].classes[0].labels.a",
            "`request_header`",
        ),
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
        (with_route("http2: maybe"), "routes[0].http2", "`true` or `false`"),
        (with_route("host: '${STREAMGAUGE_UNSET}'"), "routes[0].host", "STREAMGAUGE_UNSET is not"),
        (with_route("host: ${HOST}"), "did not find", "put quotes around a variable"),
        (with_route("host_header: 'a/b'"), "routes[0].host_header", "or `keep`"),
        (with_route("server_name: 'a:1'"), "routes[0].server_name", "with no port"),
        (with_route("server_name: a"), "routes[0].server_name", "use `https`"),
        (with_route("client_tls: {cert: a, key: b}"), "routes[0].client_tls", "use `https`"),
        (with_route("<<: {idle_timout: 1s}"), "routes[0]", "did you mean `idle_timeout`"),
        (two("name: b, upstream: 'localhost:80'"), "routes[1].upstream", "`http://localhost:80`"),
        (two("name: a, upstream: 'http://b', host: b"), "routes[1].name", "rename"),
        (two("name: b, upstream: 'http://b'"), "routes[1]", "`path_prefix`"),
    ] {
        let message = parse(&text).unwrap_err().to_string();
        assert!(message.starts_with(key) && message.contains(fix), "{text}: {message}");
    }
}

#[test]
fn a_variable_can_stand_for_a_value_of_any_type_and_its_text_is_never_yaml() {
    let text = "
max_in_flight: ${STREAMGAUGE_UNSET:-7}
watch_files: ${STREAMGAUGE_UNSET:-true}
buckets: {itl_seconds: ['${STREAMGAUGE_UNSET:-0.5}', 1]}
routes:
  - name: '${STREAMGAUGE_UNSET:-a: [b] #c}'
    upstream: http://localhost:${STREAMGAUGE_UNSET:-81}
    slo: {ttft: '${STREAMGAUGE_UNSET:-2}s'}
    classes: [{name: 007, models: [4.10, '$${x}']}]";
    let config = parse(text).unwrap();
    let route = &config.routes[0];
    assert_eq!((config.max_in_flight, config.watch_files), (7, true));
    assert_eq!(*config.buckets.itl_seconds, [0.5, 1.0]);
    assert_eq!((&*route.name, &*route.upstream.to_string()), ("a: [b] #c", "http://localhost:81"));
    assert_eq!(route.default_class.slos[Slo::Ttft].unwrap().threshold, Duration::from_secs(2));
    assert_eq!(route.classes[0].name, "007");
    assert_eq!(route.classes[0].exact_models().collect::<Vec<_>>(), ["4.10", "${x}"]);
}

#[test]
fn merge_keys_can_be_chained_and_listed_and_a_mappings_own_keys_win() {
    let text = "
x-base: &base {upstream: 'http://a', idle_timeout: 1s, connect_timeout: 1s}
x-slow: &slow {<<: *base, idle_timeout: 2s}
x-other: &other {<<: {stall_after: 4s}, idle_timeout: 9s}
routes:
  - {<<: [*slow, *other], name: 1.10, http2: True, connect_timeout: 3s, slo: {ttft: 1s, objective: 0.9}}";
    let route = parse(text).unwrap().routes.remove(0);
    assert_eq!((route.name.as_str(), route.connection.http2), ("1.10", true));
    let times =
        [route.idle_timeout, route.connection.connect_timeout, route.default_class.stall_after];
    assert_eq!(times.map(|time| time.as_secs()), [2, 3, 4]);

    let message = parse(&text.replace("2s", "2")).unwrap_err().to_string();
    assert!(
        message.starts_with("routes[0].idle_timeout") && !message.contains("line"),
        "{message}"
    );
}

#[test]
fn an_upstream_that_is_plainly_the_proxy_is_refused() {
    let check = |listen: &str, upstream: &str| {
        let text = format!("{{listen: '{listen}', routes: [{{name: r, upstream: '{upstream}'}}]}}");
        parse(&text).unwrap().check_for_loops().map_err(|error| error.to_string())
    };
    assert!(
        check("localhost:81", "http://LOCALHOST:81/a").unwrap_err().starts_with("routes[0].up")
    );
    assert!(check(":80", "http://[::1]").is_err());
    assert_eq!(
        [check(":80", "http://vllm"), check(":80", "http://127.0.0.1:81")],
        [Ok(()), Ok(())]
    );
}

#[test]
fn an_upstream_that_ends_in_v1_gets_a_warning_unless_the_prefix_does_too() {
    let warnings = |keys: &str| {
        parse(&format!("routes: [{{name: r, upstream: 'http://a/v1/', {keys}}}]"))
            .unwrap()
            .warnings()
    };
    assert!(warnings("")[0].starts_with("routes[0].upstream: it ends in `/v1`"));
    assert!(warnings("path_prefix: /a/v1").is_empty());
}

#[test]
fn a_class_gets_a_warning_only_if_earlier_ones_take_all_of_its_models() {
    for (earlier, later, is_unreachable) in [
        ("'*'", "'o3*', a", true),
        ("'gpt-*', 'o?'", "'gpt-5*', o3, 'o?'", true),
        ("'gpt-*'", "'gpt-5*', o3", false),
        ("'gpt-5*'", "'gpt-*'", false),
        ("'o?'", "'o*'", false),
    ] {
        let classes = format!("[{{name: a, models: [{earlier}]}}, {{name: b, models: [{later}]}}]");
        let warnings = parse(&with_route(&format!("classes: {classes}"))).unwrap().warnings();
        let is_warned =
            warnings.iter().any(|warning| warning.starts_with("routes[0].classes[1]: `b` can"));
        assert_eq!((is_warned, warnings.len() < 2), (is_unreachable, true), "{classes}");
    }
}

#[test]
fn a_class_by_caller_gets_a_warning_only_if_an_earlier_one_asks_no_more_than_it_does() {
    for (earlier, later, is_unreachable) in [
        ("labels: {a: ['x*']}", "labels: {a: [x1], b: [y]}, models: [m]", true),
        ("models: ['m*']", "labels: {a: [x]}, models: [m]", true),
        ("models: ['*']", "labels: {a: [x]}", false),
        ("labels: {a: [x]}, models: [m]", "models: [m]", false),
        ("labels: {a: [x]}", "labels: {a: [x, y]}", false),
    ] {
        let route = with_route(&format!("classes: [{{name: a, {earlier}}}, {{name: b, {later}}}]"));
        let text =
            format!("labels: {{a: {{request_header: a}}, b: {{request_header: b}}}}\n{route}");
        assert_eq!(parse(&text).unwrap().warnings().len(), usize::from(is_unreachable), "{route}");
    }
}

#[test]
fn a_header_that_carries_a_credential_is_refused_unless_it_is_hashed() {
    let is_valid =
        |keys: String| parse(&format!("labels: {{a: {{{keys}}}}}\n{}", with_route(""))).is_ok();
    let credentials = "Authorization proxy-authorization x-api-key api-key x-goog-api-key apikey \
        cookie set-cookie x-amz-security-token helicone-auth sec-websocket-protocol x_api_key \
        x-authtoken x-api-key-2 referer";
    for header in credentials.split(' ') {
        assert!(!is_valid(format!("request_header: {header}, log_only: true")), "{header}");
        assert!(!is_valid(format!("response_header: {header}")), "{header}");
        assert!(is_valid(format!("request_header: {header}, hash: true")), "{header}");
    }
    for header in
        ["x-team", "x-key-alias", "idempotency-key", "http-referer", "x-ratelimit-limit-tokens"]
    {
        assert!(is_valid(format!("request_header: {header}")), "{header}");
    }
}

#[test]
fn a_signal_is_sent_only_with_an_endpoint_and_a_likely_mistake_gets_a_warning() {
    for (otlp, urls, warning) in [
        ("endpoint: 'http://c', sample_ratio: 0", "http://c/v1/traces", ""),
        ("endpoint: 'http://c', metrics: true", "http://c/v1/traces http://c/v1/metrics", ""),
        ("endpoint: 'http://c', metrics: on, traces: off", "http://c/v1/metrics", ""),
        ("endpoint: 'http://c', metrics_endpoint: 'http://m/'", "http://c/v1/traces http://m/", ""),
        ("endpoint: 'http://c', traces_endpoint: 'http://t/in'", "http://t/in", ""),
        ("endpoint: 'http://c', traces_endpoint: ''", "http://c/v1/traces", ""),
        ("metrics_endpoint: 'http://m/in', metrics: false", "", "otlp.metrics"),
        ("endpoint: 'http://c', temporality: delta", "http://c/v1/traces", "otlp.metrics"),
        ("endpoint: 'http://c', traces: false", "", "otlp.metrics"),
        ("endpoint: '${STREAMGAUGE_UNSET:-}', metrics: true", "", ""),
        ("sample_ratio: 5%", "", "otlp.endpoint"),
        ("traces_endpoint: 'http://t/in', metrics: true", "http://t/in", "otlp.endpoint"),
        ("endpoint: 'http://c:4317'", "http://c:4317/v1/traces", "otlp.endpoint"),
        ("metrics_endpoint: 'http://c:4317'", "http://c:4317/", "otlp.metrics_endpoint"),
    ] {
        let config = parse(&format!("otlp: {{{otlp}}}\n{}", with_route(""))).unwrap();
        let sent_to = Vec::from_iter(config.otlp.destinations().map(|each| each.url.to_string()));
        assert_eq!(sent_to.join(" "), urls);
        assert_eq!(config.warnings().concat().split(':').next(), Some(warning), "{otlp}");
    }
}

#[test]
fn a_label_that_kubernetes_would_rename_gets_a_warning() {
    let config = parse(&format!("labels: {{service: {{request_header: x}}}}\n{}", with_route("")));
    assert!(config.unwrap().warnings().concat().starts_with("labels.service:"));
}

#[test]
fn buckets_are_off_however_a_switch_is_written() {
    for off in ["off", "Off", "false", "'no'", "'${STREAMGAUGE_UNSET:-off}'"] {
        let config = parse(&format!("buckets: {{itl_seconds: {off}}}\n{}", with_route("")));
        assert!(config.unwrap().buckets.itl_seconds.is_empty(), "{off}");
    }
}

#[test]
fn no_error_repeats_what_may_be_a_key() {
    for top in [
        "otlp: {headers: 'authorization=Bearer SECRET'}",
        "otlp: 'https://SECRET@c'",
        "otlp: {endpoint: 'https://c?key=SECRET'}",
        "labels: {a: {request_header: 'api-key: SECRET'}}",
        "labels: {a: {request_header: api-key, hash: true, values: SECRET}}",
        "labels: {a: {request_header: api-key, hash: true, values: [SECRET]}}",
    ] {
        let message = parse(&format!("{top}\n{}", with_route(""))).unwrap_err().to_string();
        assert!(message.starts_with(&top[..4]) && !message.contains("SECRET"), "{message}");
    }
}
