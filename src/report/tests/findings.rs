//! The sentences of a report, and their order.

use std::iter::repeat_n;

use super::*;
use crate::analysis::tests::simulation::{SetupChange, at_load, simulate};
use crate::config::Slo;
use crate::text::Tone;

fn failure(model: &str, status: u16) -> RequestRecord {
    RequestRecord { model: model.into(), ..unanswered(Outcome::HttpError, Some(status), 5.0) }
}

/// An hour of a model's requests, of which `count` are like `odd`.
fn requests(
    model: &str,
    total: usize,
    count: usize,
    odd: RequestRecord,
) -> impl Iterator<Item = RequestRecord> {
    let odd = RequestRecord { model: model.into(), ..odd };
    let usual = stream(model, 100.0);
    (0..total).map(move |index| {
        let is_odd = (index + 1) * count / total > index * count / total;
        starting(
            HOUR * index as f64 / total as f64,
            if is_odd { odd.clone() } else { usual.clone() },
        )
    })
}

#[test]
fn the_verdict_says_who_met_the_slo_who_did_not_and_who_cannot_be_judged() {
    let slow = || stream("", 2000.0);
    let records = requests("good", 1000, 4, slow())
        .chain(requests("bad", 100, 7, slow()))
        .chain(requests("locked", 200, 100, failure("", 401)));
    let report = json_of(records, with_slo(Slo::Ttft, 1000.0));
    assert_eq!(
        report["findings"][0],
        "Missed the SLO: bad (ttft within 1s for 93.0%, against an objective of 99%; 700% of the budget spent). \
         Cannot be judged: locked (100 of 200 requests got no answer and no grade, such as by HTTP 401). \
         Met the SLO: good (ttft within 1s for 99.60%, against an objective of 99%; 40% of the budget spent). \
         Graded: 1,200 of 1,300 requests."
    );
    assert_eq!(report["groups"][0]["budget_spent"]["ttft"], 0.4);
}

#[test]
fn a_budget_that_is_just_spent_is_met_and_half_of_the_requests_refused_is_never_green() {
    let report = |count, odd| {
        read(log_of(requests("m", 100, count, odd)).as_bytes(), with_slo(Slo::Ttft, 1000.0))
    };
    assert_eq!(report(1, stream("", 2000.0)).findings[0].tone, Tone::Good);
    let refused = report(50, failure("", 401));
    assert_eq!(refused.findings[0].tone, Tone::Warning);
    let outcomes = crate::report::tables::of_groups(&refused.analysis).remove(0);
    assert!(outcomes.rows[0].iter().all(|cell| cell.tone != Tone::Good));
    assert!(outcomes.rows[0].iter().any(|cell| cell.text == "100% of only 50"));
}

#[test]
fn the_worst_group_comes_before_the_busiest() {
    let records = requests("busy", 5000, 100, failure("", 500)).chain(requests(
        "broken",
        60,
        30,
        failure("", 503),
    ));
    let report = read(log_of(records).as_bytes(), by_model());
    assert_eq!(
        report.findings[0].to_string(),
        "broken: 30 of 60 requests (50%) failed with HTTP 503."
    );
    assert_eq!(crate::report::tables::of_groups(&report.analysis)[0].rows[0][0].text, "broken");
    assert_eq!(report.analysis.groups[0].key.title(), "busy", "the order in the JSON is promised");
}

#[test]
fn a_change_is_stated_with_its_size_and_its_cause() {
    let cases: [(SetupChange, &[&str]); 6] = [
        (|_| {}, &["No change was found in any group."]),
        (
            |setup| setup.hardware.step *= 2,
            &[
                "TPOT got worse: p50 rose from 3",
                "The cause is the server or the way to it. At like concurrency and prompt length, each token takes 1.",
            ],
        ),
        (
            |setup| setup.prompt_tokens = 4000.0,
            &["m: TTFT got worse", "The cause is longer prompts (from 1,"],
        ),
        (
            |setup| setup.prompt_tokens = 400.0,
            &["m: TTFT got better: p50 fell from", "shorter prompts"],
        ),
        (|setup| setup.failures.1 = 0.1, &["Failures rose from 0% to"]),
        (|setup| setup.rate /= 2.0, &["fewer requests on the route (from "]),
    ];
    for (change, parts) in cases {
        let report =
            json_of(simulate(1, 600.0, at_load(0.3)).during(300.0..600.0, change), split_at(300.0));
        parts.iter().for_each(|part| assert_finds(&report, part));
    }
}

#[test]
fn a_change_in_the_workload_is_stated_even_if_nothing_got_slower() {
    let request = |index: u32| {
        let input_tokens = Some(if index < 100 { 500 } else { 900 });
        starting(index.into(), RequestRecord { input_tokens, ..stream("m", 100.0) })
    };
    let report = json_of((0..200).map(request), split_at(100.0));
    assert_finds(
        &report,
        "m: The workload changed, with longer prompts (from 500 to 900 tokens on average).",
    );
}

#[test]
fn a_large_difference_that_may_be_chance_is_said_to_be_undecided() {
    let request = |index: u32| {
        starting(index.into(), stream("m", if (100..155).contains(&index) { 400.0 } else { 100.0 }))
    };
    let report = json_of((0..200).map(request), split_at(100.0));
    assert_eq!(report["groups"][0]["change"]["ttft_ms"]["verdict"], "no_change");
    assert_finds(&report, "TTFT p50 rose from 100 ms to 400 ms, but that may be chance");
}

#[test]
fn a_model_that_replaced_another_is_compared_with_it() {
    let request = |index: u32| {
        starting(
            index.into(),
            if index < 100 { stream("old", 100.0) } else { stream("new", 200.0) },
        )
    };
    let report = json_of((0..200).map(request), split_at(100.0));
    assert_finds(&report, "old: It stopped at the split, with 100 requests before it and 0 after.");
    assert_finds(
        &report,
        "It took the place of old, and is compared with that. TTFT got worse: p50 rose from 100 ms to 200 ms",
    );
}

#[test]
fn an_incident_has_its_times_its_size_its_victims_its_source_and_its_phase() {
    let flood =
        simulate(1, 1800.0, at_load(0.4)).during(900.0..1080.0, |setup| setup.batch_rate = 3.5);
    let report = json_of(flood, with_slo(Slo::Ttft, 1000.0));
    for part in [
        "r / m: There was an incident from 2026-12-01 12:15:",
        "were slow. Their median TTFT was",
        "The phase that grew most was queue. It hit team=batch (",
        "more requests on the route (from 1.",
        "The extra requests came from team=batch.",
        "Its capacity for the ttft SLO is",
        "requests in incidents.",
    ] {
        assert_finds(&report, part);
    }
}

#[test]
fn a_freeze_has_its_time_its_streams_and_its_request() {
    let usual =
        at_load(0.3).with(|setup| (setup.output_tokens, setup.hardware.slots) = (150.0, 24));
    let report = json_of(simulate(1, 120.0, usual).with_prompt(60.5, 60_000), by_model());
    assert_finds(
        &report,
        "s at 2026-12-01 12:01:00 UTC. The cause is the prefill of a prompt of 60,000 tokens",
    );
    assert_finds(&report, "with team=batch and the id ");
}

#[test]
fn retried_calls_have_their_callers_wait() {
    let attempts = [(0.0, 1, failure("m", 429)), (2.0, 2, stream("m", 100.0))];
    let attempts = attempts.map(|(time, attempt, record)| {
        starting(time, RequestRecord { attempt: Some(attempt), ..record })
    });
    assert_finds(
        &json_of(attempts, by_model()),
        "SDKs retried 1 call, of which 1 succeeded in the end. Their callers waited 2.10 s",
    );
}

#[test]
fn one_of_several_equal_servers_does_not_carry_the_tail() {
    for seed in 0..5 {
        let server = |index: u64| {
            simulate(10 * seed + index, 600.0, at_load(0.8))
                .map(move |record| RequestRecord { model: index.to_string(), ..record })
        };
        assert!(analyse((0..3).flat_map(server), by_model()).tail.unwrap().carrier.is_none());
    }
}

#[test]
fn the_listed_failures_include_each_kind() {
    let early = [503, 429].map(|status| failure("m", status));
    let late = repeat_n(starting(60.0, failure("m", 400)), 50);
    let report = json_of(early.into_iter().chain(late), by_model());
    let listed = report["worst_requests"]["failed"].as_array().unwrap();
    let statuses = Vec::from_iter(listed.iter().map(|record| record["status"].as_u64().unwrap()));
    assert_eq!((statuses.len(), &statuses[..3]), (10, &[429, 503, 400][..]));
}

#[test]
fn a_queue_that_grows_on_a_full_server_with_nothing_changed_is_not_blamed_on_the_server() {
    let reports =
        (0..20).map(|seed| json_of(simulate(seed, 600.0, at_load(1.02)), split_at(300.0)));
    let findings = String::from_iter(reports.map(|report| report["findings"].to_string()));
    let count = |text| findings.matches(text).count();
    assert!(
        count("which can be chance on a server near its limit") > 2 * count("cause is the server")
    );
}

#[test]
fn the_verdict_names_failures_after_the_first_token_and_groups_with_nothing_to_grade() {
    let truncated = RequestRecord { outcome: Outcome::Truncated, ..stream("", 100.0) };
    let unstreamed = RequestRecord { ttft: None, stream_requested: false, ..stream("", 100.0) };
    let records =
        requests("cut", 100, 40, truncated).chain(requests("whole", 100, 100, unstreamed));
    let report = json_of(records, with_slo(Slo::Ttft, 1000.0));
    assert_finds(
        &report,
        "0% of the budget spent; but 40% of its requests failed). Not graded: whole (no request has a ttft;",
    );
    assert_finds(&report, "failed with the outcome truncated.");
}

#[test]
fn a_hole_in_steady_traffic_is_mentioned_and_the_pauses_between_bursts_are_not() {
    let findings = |is_logged: fn(u64) -> bool| {
        let seconds = (0..7200).filter(|second| is_logged(*second));
        let records = seconds.map(|second| starting(second as f64, stream("m", 100.0)));
        json_of(records, by_model())["findings"].to_string()
    };
    let hole = "No request is logged from 2026-12-01 12:24:59 to 2026-12-01 12:45:00 UTC (20 min)";
    assert!(findings(|second| !(1500..2700).contains(&second)).contains(hole));
    assert!(!findings(|second| second % 900 < 200).contains("No request is logged"));
}

#[test]
fn a_rate_limit_is_named_and_so_are_routes_that_share_the_server_that_is_blamed() {
    let limited =
        simulate(1, HOUR, at_load(0.3)).during(1800.0..2100.0, |setup| setup.failures = (429, 0.3));
    assert_finds(
        &json_of(limited, by_model()),
        "A rate limit or a quota refused them. More traffic does not explain it",
    );

    let flood =
        simulate(1, HOUR, at_load(0.5)).during(1800.0..2100.0, |setup| setup.batch_rate = 3.0);
    let on_two_routes = flood.map(|record| RequestRecord {
        route: if record.labels["team"].as_deref() == Some("batch") { "batch" } else { "chat" }
            .into(),
        upstream_addr: Some(([127, 0, 0, 1], 8000).into()),
        ..record
    });
    assert_finds(
        &json_of(on_two_routes, by_model()),
        "lead to 127.0.0.1:8000. More traffic on one of them",
    );
}
