//! What headers say of a provider's times and limits, and of an SDK's attempts.

use std::time::UNIX_EPOCH;

use proptest::prelude::*;

use super::*;

const NONSENSE: [&str; 9] = ["", "-1", "soon", "NaN", "inf", "1e300", "1, 2", "12ms", "0x10"];

fn report(headers: &[(&str, &str)]) -> HeaderReport {
    *dialect::header_report(&header_map(headers), UNIX_EPOCH).unwrap_or_default()
}

#[test]
fn each_providers_time_to_the_head_is_read_and_the_shortest_counts() {
    let envoy = ("x-envoy-upstream-service-time", "130");
    for (headers, time) in [
        (&[("openai-processing-ms", "100")][..], Some(100.0)),
        (&[envoy], Some(130.0)),
        (&[envoy, ("openai-processing-ms", "100")], Some(100.0)),
        (&[("openai-processing-ms", "-1"), envoy], Some(130.0)),
        (&[("server-timing", "gfet4t7; dur=1053")], Some(1053.0)),
        (&[("server-timing", "cfEdge;dur=3, gfet4t7;desc=x;dur=7.5")], Some(7.5)),
        (&[("server-timing", "edge;dur=3"), ("server-timing", "gfet4t7;dur=9")], Some(9.0)),
        (&[("server-timing", "cfEdge;dur=3, gfet4t7, total;dur=4")], None),
    ] {
        assert_eq!(report(headers).times.head, time.map(ms), "{headers:?}");
    }
}

#[test]
fn fireworks_states_its_times_in_seconds_and_bedrock_its_tier() {
    let found = report(&[
        ("fireworks-prefill-queue-duration", "0.25"),
        ("fireworks-prefill-duration", "0.125"),
        ("x-amzn-bedrock-service-tier", "priority"),
    ]);
    assert_eq!([found.times.queue, found.times.prefill], [Some(ms(250.0)), Some(ms(125.0))]);
    assert_eq!(found.service_tier.as_deref(), Some("priority"));
}

#[test]
fn a_limit_is_read_in_each_providers_spelling() {
    use LimitKind::{Requests, Tokens};
    for (name, kind) in [
        ("x-ratelimit-*-requests", Some(Requests)),
        ("x-ratelimit-*-tokens", Some(Tokens)),
        ("x-ratelimit-*-requests-day", Some(Requests)),
        ("x-ratelimit-*-req-minute", Some(Requests)),
        ("x-ratelimit-*-tokens-month", Some(Tokens)),
        ("anthropic-ratelimit-requests-*", Some(Requests)),
        ("anthropic-ratelimit-output-tokens-*", Some(Tokens)),
        ("llm_provider-x-ratelimit-*-tokens", Some(Tokens)),
        ("x-ratelimit-*", Some(Requests)),
        ("x-ratelimit-*-images", None),
    ] {
        let [limit, remaining] = ["limit", "remaining"].map(|word| name.replace('*', word));
        let limits = report(&[(&remaining, "50"), (&limit, "200")]).rate_limits;
        let mut expected = RateLimits { lowest: Some(0.25), ..RateLimits::default() };
        kind.into_iter().for_each(|kind| expected.by_kind[kind] = Some(0.25));
        assert_eq!(limits, expected, "{name}");
    }
}

#[test]
fn the_lowest_limit_of_each_kind_counts_and_each_is_paired_with_its_own_period() {
    let limits = report(&[
        ("x-ratelimit-limit-tokens-minute", "100"),
        ("x-ratelimit-limit-tokens-day", "1000"),
        ("x-ratelimit-limit-requests-day", "10"),
        ("x-ratelimit-remaining-tokens-day", "100"),
        ("x-ratelimit-remaining-tokens-minute", "90"),
        ("x-ratelimit-remaining-requests-day", "5"),
        ("x-ratelimit-remaining-requests-minute", "0"),
    ])
    .rate_limits;
    assert_eq!((limits.lowest, limits.by_kind.into_array()), (Some(0.1), [Some(0.5), Some(0.1)]));
}

#[test]
fn numbers_that_do_not_fit_each_other_give_no_ratio() {
    let (limit, remaining) = ("x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens");
    let lowest = |headers: &[_]| report(headers).rate_limits.lowest;
    assert_eq!(lowest(&[(limit, "10"), (remaining, "0")]), Some(0.0));
    for (whole, left) in [("0", "0"), ("-1", "-1"), ("10", "11")] {
        assert_eq!(lowest(&[(limit, whole), (remaining, left)]), None, "{left} of {whole}");
    }
    for bad in NONSENSE {
        assert_eq!(lowest(&[(limit, bad), (remaining, "1")]), None, "{bad}");
        assert_eq!(lowest(&[(limit, "10"), (remaining, bad)]), None, "{bad}");
    }
    assert_eq!(lowest(&[(limit, "1000"), (limit, "10"), (remaining, "9")]), None);
}

#[test]
fn a_wait_is_in_milliseconds_or_seconds_or_until_a_date() {
    let date = ("retry-after", "Thu, 01 Jan 1970 00:00:09 GMT");
    for (headers, wait) in [
        (&[("retry-after", "2"), ("retry-after-ms", "1500.5")][..], Some(1500.5)),
        (&[("retry-after", "0.5"), ("retry-after-ms", "soon")], Some(500.0)),
        (&[("retry-after", "0")], Some(0.0)),
        (&[date], Some(9000.0)),
        (&[date, ("date", "Thu, 01 Jan 1970 00:00:05 GMT")], Some(4000.0)),
        (&[date, ("date", "Thu, 01 Jan 1970 00:00:10 GMT")], None),
        (&[("retry-after", "Fri, 31 Dec 9999 23:59:59 GMT")], None),
    ] {
        assert_eq!(report(headers).retry_after, wait.map(ms), "{headers:?}");
    }
}

#[test]
fn a_time_that_makes_no_sense_is_no_report() {
    for name in [
        "openai-processing-ms",
        "x-envoy-upstream-service-time",
        "fireworks-prefill-duration",
        "retry-after",
        "retry-after-ms",
    ] {
        for bad in NONSENSE {
            assert_eq!(
                dialect::header_report(&header_map(&[(name, bad)]), UNIX_EPOCH),
                None,
                "{bad}"
            );
        }
    }
}

#[test]
fn what_a_cache_repeats_is_no_report() {
    let headers = [("openai-processing-ms", "20"), ("cf-aig-cache-status", "HIT")];
    assert_eq!(report(&headers), HeaderReport::default());

    let mut replay = TestResponse::to(CHAT, &[("content-type", SSE), headers[1]]);
    replay.read(9.0, WORD).read(9.0, sse(r#"{"choices":[],"timings":{"prompt_ms":5}}"#));
    assert_eq!(replay.done().provider_times, ProviderTimes::default());
}

#[test]
fn attempts_are_counted_from_one_in_either_sdks_header() {
    let attempt = |name, value| dialect::attempt(&header_map(&[("accept", "*/*"), (name, value)]));
    let (stainless, aws) = ("x-stainless-retry-count", "amz-sdk-request");
    assert_eq!([attempt(stainless, "0"), attempt(stainless, "2")], [Some(1), Some(3)]);
    assert_eq!(attempt(aws, "ttl=20261231T000000Z; attempt=2; max=5"), Some(2));
    assert_eq!([attempt(aws, "attempt=1"), attempt(aws, "attempt=0")], [Some(1), None]);
    for bad in NONSENSE.into_iter().chain(["65535", "99999", "1.5"]) {
        assert_eq!([attempt(stainless, bad), attempt(aws, bad)], [None, None], "{bad}");
    }
}

proptest! {
    #![proptest_config(properties::config())]

    #[test]
    fn any_numbers_give_a_ratio_from_zero_to_one_or_none(
        limit in "[-+]?[0-9]{0,3}[.e]?[0-9]{0,3}",
        remaining in "[-+]?[0-9]{0,2}[.e]?[0-9]{0,2}",
    ) {
        let headers = [("ratelimit-limit", &*limit), ("ratelimit-remaining", &*remaining)];
        let ratio = report(&headers).rate_limits.lowest;
        prop_assert!(ratio.is_none_or(|ratio| ratio.is_sign_positive() && ratio <= 1.0));
    }
}
