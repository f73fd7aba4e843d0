//! Freezes, and the prompts that cause them.

use fastrand::Rng;

use super::simulation::{at_load, log_normal, simulate};
use super::*;
use crate::analysis::Freeze;

fn long_streams(seed: u64) -> simulation::Simulation {
    simulate(
        seed,
        600.0,
        at_load(0.3).with(|setup| (setup.output_tokens, setup.hardware.slots) = (150.0, 24)),
    )
}

fn freezes(records: impl IntoIterator<Item = RequestRecord>) -> Vec<Freeze> {
    analyse(records, by_model()).freezes
}

/// A stream that began at `start` seconds, and had a gap of 3 s from the tenth second of the log on.
fn frozen(start: f64) -> RequestRecord {
    let record = RequestRecord {
        max_gap: Some(millis(3000.0)),
        max_gap_start: Some(millis(1000.0 * (10.0 - start))),
        duration: millis(20_000.0),
        input_tokens: Some(100),
        request_bytes: Some(500),
        ..stream("m", 50.0)
    };
    starting(start, record)
}

fn three_frozen() -> [RequestRecord; 3] {
    [1.0, 2.0, 3.0].map(frozen)
}

#[test]
fn each_freeze_is_traced_to_its_prompt() {
    let found = freezes(long_streams(1).with_prompt(200.0, 60_000).with_prompt(215.0, 30_000));
    assert_eq!(found.len(), 2, "{found:#?}");
    for (freeze, (start, tokens)) in found.iter().zip([(200.0, 60_000), (215.0, 30_000)]) {
        assert_near(freeze.start, start, 0.2);
        assert!((freeze.duration_ms - tokens as f64 * 0.05).abs() < 500.0, "{freeze:?}");
        assert_eq!(freeze.cause.as_ref().unwrap().input_tokens, Some(tokens));
    }
}

#[test]
fn a_server_that_pauses_by_itself_has_a_freeze_with_no_cause() {
    let found =
        freezes(long_streams(1).during(200.0..201.0, |setup| setup.hardware.step = millis(4000.0)));
    assert!(matches!(&found[..], [Freeze { cause: None, streams: 3.., .. }]), "{found:#?}");
}

#[test]
fn a_freeze_takes_three_streams_of_one_backend_that_began_it_together_and_no_pause_of_the_proxy() {
    assert_eq!(freezes(three_frozen()).len(), 1);
    let changes: [fn(&mut RequestRecord); 5] = [
        |record| record.route = "other".into(),
        |record| record.upstream_addr = "127.0.0.1:1".parse().ok(),
        |record| record.max_gap = Some(millis(990.0)),
        |record| record.client_upload = millis(1000.0),
        |record| record.proxy_lag = millis(2500.0),
    ];
    for change in changes {
        let mut records = three_frozen();
        change(&mut records[0]);
        records[0].lags.max_gap = records[0].proxy_lag;
        assert!(freezes(records).is_empty());
    }
}

#[test]
fn a_cause_has_a_long_prompt_whose_prefill_fits() {
    let cause = |start, change: fn(&mut RequestRecord)| {
        let mut suspect = RequestRecord {
            input_tokens: Some(9000),
            request_bytes: Some(40_000),
            ..stream("m", 3000.0)
        };
        change(&mut suspect);
        // A request with a short output ends before the streams that it froze, and is logged first.
        freezes([starting(start, suspect)].into_iter().chain(three_frozen()))
            .remove(0)
            .cause
            .is_some()
    };
    assert!(cause(10.0, |_| {}));
    assert!(cause(10.0, |record| record.input_tokens = None), "the body's size stands in");
    assert!(cause(10.0, |record| record.ttft = None), "it need not stream");
    assert!(!cause(11.0, |_| {}), "it came after the freeze began");
    assert!(!cause(6.0, |_| {}), "its prefill was over");
    assert!(!cause(10.0, |record| record.input_tokens = Some(200)));
    assert!(!cause(10.0, |record| record.cached_tokens = Some(8900)));
    assert!(!cause(10.0, |record| record.provider_prefill = Some(millis(200.0))), "it only queued");
    assert!(!cause(10.0, |record| record.route = "other".into()));
}

#[test]
fn unrelated_gaps_make_no_freeze_however_common_they_are_and_hide_none() {
    for per_second in [0.1, 1.0, 30.0] {
        let (mut rng, mut time) = (Rng::with_seed(1), 0.0);
        let unrelated = Vec::from_iter((0..10_000).map(|_| {
            time -= (1.0 - rng.f64()).ln() / per_second;
            let max_gap = Some(millis(1000.0 + log_normal(&mut rng, 2000.0, 1.0)));
            starting(time, RequestRecord { max_gap, ..frozen(9.0) })
        }));
        assert!(freezes(unrelated.clone()).is_empty(), "{per_second} a second");
        let together = (0..40).map(|index| frozen(f64::from(index) / 8.0));
        assert_eq!(
            freezes(unrelated.into_iter().chain(together)).len(),
            1,
            "{per_second} a second"
        );
    }
}

#[test]
fn a_cause_may_have_come_by_another_route_to_the_same_address() {
    let records = long_streams(1).with_prompt(300.0, 60_000).map(|record| RequestRecord {
        route: if record.input_tokens == Some(60_000) { "batch" } else { "chat" }.into(),
        upstream_addr: Some(([127, 0, 0, 1], 8000).into()),
        ..record
    });
    assert_eq!(freezes(records).remove(0).cause.unwrap().route, "batch");
}
