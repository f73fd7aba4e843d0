//! A flowing stream's chunks are measured later than they are forwarded. No number may show that.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use crate::rig::*;

#[test]
fn streams_that_share_a_tick_each_get_their_own_tokens_however_they_end() {
    let rig = Rig::with("", "pool_idle_timeout: 1ms");
    // A round has 24 ticks. In the second round, requests take the places of earlier ones.
    for _ in 0..2 {
        let start = |index| rig.stream_for(&STREAM_BODY.replace("\"m\"", &format!("\"{index}\"")));
        let mut streams = Vec::from_iter((0..30 * cores().min(4)).map(start));
        let tokens = |index: usize| 2 + index % 7;
        for round in 0..8 {
            let unfinished =
                streams.iter_mut().enumerate().filter(|(index, _)| round < tokens(*index));
            unfinished.for_each(|(_, stream)| _ = stream.relay(WORD));
        }
        let mut expected = BTreeMap::new();
        let mut logged = BTreeMap::new();
        for (index, mut stream) in streams.into_iter().enumerate() {
            let outcome = ["ok", "client_cancelled", "truncated"][index % 3];
            match outcome {
                "ok" => stream.finish(),
                "client_cancelled" => {
                    drop(stream.client);
                    assert!(stream.upstream.is_closed());
                }
                _ => {
                    drop(stream.upstream);
                    assert_eq!(stream.client.chunk(), None);
                }
            }
            expected.insert(format!("\"{index}\""), format!("\"{outcome}\" {}", tokens(index)));
            let record = rig.proxy.record();
            let result = format!("{} {}", record["outcome"], record["token_events"]);
            logged.insert(record["model"].to_string(), result);
        }
        assert_eq!(logged, expected);
    }
}

#[test]
fn each_token_keeps_the_time_of_its_read() {
    on_both_paths(|path| {
        let rig = Rig::new();
        let mut stream = rig.stream_on(path);
        for _ in 0..15 {
            stream.relay(WORD);
            sleep(Duration::from_millis(20));
        }
        stream.finish();
        // Tokens that were timed when they were measured would have almost no gaps.
        let record = rig.proxy.record();
        assert!(record["itl_p50_ms"].as_f64().unwrap() > 5.0, "{record}");
    });
}

#[test]
fn a_token_is_measured_even_if_nothing_follows_it() {
    on_both_paths(|path| {
        let rig = Rig::with("", "slo: {time_to_answer: 1h}");
        let mut stream = rig.stream_on(path);
        stream.relay(WORD.replace("content", "reasoning_content")).relay(WORD);
        rig.proxy.expect("slo_requests_total slo=time_to_answer result=met", 1);
        rig.proxy.expect("in_flight model=m phase=streaming", 1);
    });
}

#[test]
fn a_stream_that_times_out_has_all_of_its_tokens() {
    on_both_paths(|path| {
        let rig = Rig::with("", "idle_timeout: 1s");
        let mut stream = rig.stream_on(path);
        assert_eq!(stream.relay(WORD).relay(WORD).relay(WORD).client.chunk(), None);
        assert!(stream.upstream.is_closed());
        let record = rig.proxy.record();
        assert!(record["outcome"] == "timeout" && record["token_events"] == 3, "{record}");
    });
}

#[test]
fn events_stay_in_order_when_a_queue_fills_and_when_large_reads_pass_it() {
    let rig = Rig::new();
    let mut stream = rig.stream_on(BodyPath::Relay);
    // Each event is split, so that two reads in the wrong order would spoil it.
    let (start, end) = WORD.split_at(WORD.len() / 2);
    stream.relay(WORD).relay(start);
    let [small, large] = [50, 200].map(|events| [end, &WORD.repeat(events - 1), start].concat());
    for _ in 0..3 {
        (0..100).for_each(|_| _ = stream.relay(&small));
        stream.relay(&large);
    }
    stream.relay(end).finish();
    let record = rig.proxy.record();
    assert_eq!(record["token_events"], 2 + 3 * (100 * 50 + 200), "{record}");
}
