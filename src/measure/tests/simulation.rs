//! Rates of false alarms and misses, on seeded arrivals. `--nocapture` prints them.

use fastrand::Rng;

use super::*;

const RUNS: usize = 500;

/// When each token event is made or arrives, in milliseconds.
type Times = Vec<f64>;

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + rng.f64() * (high - low)
}

/// A model whose steps vary by 30% either way.
fn generate(rng: &mut Rng, start: f64, per_second: f64, tokens: usize) -> Times {
    let mut at = start;
    let step = |_| {
        at += between(rng, 0.7, 1.3) * 1000.0 / per_second;
        at
    };
    (0..tokens).map(step).collect()
}

/// An ordinary chat model's answer.
fn ordinary(rng: &mut Rng) -> Times {
    let (start, rate, tokens) =
        (between(rng, 150.0, 2000.0), between(rng, 20.0, 150.0), rng.usize(100..600));
    generate(rng, start, rate, tokens)
}

/// Delays each event by 2 ms on average and one in 200 by up to 60 ms, and keeps them in order.
fn over_a_network(rng: &mut Rng, times: Times) -> Times {
    let mut latest = 0.0_f64;
    let deliver = |sent: f64| {
        let delay = if rng.u32(..200) == 0 { between(rng, 10.0, 60.0) } else { 0.0 };
        latest = latest.max(sent - 2.0 * (1.0 - rng.f64()).ln() + delay);
        latest
    };
    times.into_iter().map(deliver).collect()
}

/// The share of streams whose verdict is one of `verdicts`. Each has `hidden` reasoning tokens.
fn share(name: &str, verdicts: &[Delivery], hidden: u64, arrivals: fn(&mut Rng) -> Times) -> f64 {
    let mut rng = Rng::with_seed(1);
    let is_counted = |_: &usize| {
        let (times, mut response) = (arrivals(&mut rng), TestResponse::chat());
        for &at in &times {
            response.read(at, WORD);
        }
        response.read(times[times.len() - 1], usage(times.len() as u64 + hidden, hidden));
        verdicts.contains(&response.done().delivery.unwrap())
    };
    let count = (0..RUNS).filter(is_counted).count();
    println!("{name}: {count} of {RUNS} were {verdicts:?}");
    count as f64 / RUNS as f64
}

fn false_alarms(name: &str, hidden: u64, arrivals: fn(&mut Rng) -> Times) -> f64 {
    share(name, &[Delivery::Buffered, Delivery::Bursty], hidden, arrivals)
}

fn misses(name: &str, arrivals: fn(&mut Rng) -> Times) -> f64 {
    share(name, &[Delivery::Smooth, Delivery::Undetermined], 0, arrivals)
}

#[test]
fn an_ordinary_model_is_not_flagged() {
    let rate = false_alarms("ordinary", 0, |rng| {
        let made = ordinary(rng);
        over_a_network(rng, made)
    });
    assert_eq!(rate, 0.0);
}

#[test]
fn two_thousand_tokens_a_second_over_a_jittery_network_are_not_flagged() {
    let rate = false_alarms("fast", 0, |rng| {
        let (start, tokens) = (between(rng, 100.0, 1500.0), rng.usize(100..1000));
        let made = generate(rng, start, 2000.0, tokens);
        over_a_network(rng, made)
    });
    assert!(rate <= 0.01);
}

#[test]
fn a_fast_answer_after_long_hidden_reasoning_is_not_flagged() {
    let rate = false_alarms("hidden reasoning", 20_000, |rng| {
        let tokens = rng.usize(100..400);
        let made = generate(rng, 10_200.0, 2000.0, tokens);
        over_a_network(rng, made)
    });
    assert!(rate <= 0.01);
}

#[test]
fn a_buffered_body_that_takes_several_round_trips_is_flagged() {
    let rate = misses("round trips", |rng| {
        let made = ordinary(rng);
        // TCP's first window holds about 60 events, and each round trip doubles it.
        let arrive = |index: usize| {
            made[made.len() - 1] + 150.0 * f64::from((index / 60 + 1).ilog2()) + 0.02 * index as f64
        };
        (0..made.len()).map(arrive).collect()
    });
    assert_eq!(rate, 0.0);
}

#[test]
fn a_buffer_of_four_kilobytes_is_flagged() {
    let rate = misses("4 KB buffer", |rng| {
        let made = ordinary(rng);
        made.chunks(20).flat_map(|burst| vec![burst[burst.len() - 1]; burst.len()]).collect()
    });
    assert_eq!(rate, 0.0);
}

#[test]
fn a_timer_of_a_fifth_of_a_second_is_flagged() {
    let rate = misses("210 ms timer", |rng| {
        ordinary(rng).into_iter().map(|made| (made / 210.0).ceil() * 210.0).collect()
    });
    assert_eq!(rate, 0.0);
}
