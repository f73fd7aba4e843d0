//! `--split`, on seeded simulations. `cargo test --release changes -- --nocapture` prints the rates.

use fastrand::Rng;

use super::*;
use crate::report::change::{Comparison, Subject, Verdict};
use crate::report::row::Number;
use crate::report::workload::Factor;

const REQUESTS_A_SIDE: usize = 300;
/// An optimised build can afford exact rates.
const TRIALS: u64 = if cfg!(debug_assertions) { 500 } else { 20_000 };
const TTFT: Subject = Subject::Number(Number::Ttft);

/// A service, and what is asked of it.
#[derive(Clone, Copy)]
struct Scenario {
    slowdown: f64,
    prompt_tokens: f64,
    /// The standard deviation of the logarithm of the prompt's length.
    prompt_spread: f64,
    cache_hits: f64,
    concurrency: f64,
    /// The share of requests whose TTFT is ten times as long.
    outliers: f64,
    failures: f64,
    hangs: f64,
}

/// The logarithm of its TTFT has a standard deviation of about 0.45.
const USUAL: Scenario = Scenario {
    slowdown: 1.0,
    prompt_tokens: 2000.0,
    prompt_spread: 0.7,
    cache_hits: 0.5,
    concurrency: 10.0,
    outliers: 0.0,
    failures: 0.01,
    hangs: 0.01,
};

fn log_normal(rng: &mut Rng, median: f64, spread: f64) -> f64 {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
    median * (spread * normal).exp()
}

impl Scenario {
    fn request(&self, rng: &mut Rng) -> RequestRecord {
        if rng.f64() < self.failures {
            return unanswered(Outcome::HttpError, Some(500), 5.0);
        } else if rng.f64() < self.hangs {
            return unanswered(Outcome::ClientCancelled, None, 30_000.0);
        }
        let prompt = log_normal(rng, self.prompt_tokens, self.prompt_spread);
        let cached = if rng.f64() < self.cache_hits { 0.8 * prompt } else { 0.0 };
        let concurrency = log_normal(rng, self.concurrency, 0.4).ceil();
        let work = 100.0 + 0.1 * (prompt - cached) + 10.0 * concurrency;
        let outlier = if rng.f64() < self.outliers { 10.0 } else { 1.0 };
        let ttft = log_normal(rng, work * self.slowdown * outlier, 0.25);
        let (tpot, output) = (log_normal(rng, 20.0, 0.2), log_normal(rng, 200.0, 0.8));
        RequestRecord {
            time_to_answer: Some(millis(ttft + log_normal(rng, 300.0, 1.0))),
            max_gap: Some(millis(log_normal(rng, 80.0, 0.6))),
            tpot: Some(millis(tpot)),
            tokens_per_second: Some(1000.0 / tpot),
            duration: millis(ttft + tpot * output),
            input_tokens: Some(prompt as u64),
            cached_tokens: Some(cached as u64),
            output_tokens: Some(output as u64),
            concurrency: Some(concurrency as u64),
            ..stream("m", ttft)
        }
    }
}

fn split(seed: u64, count: usize, request: impl Fn(bool, &mut Rng) -> RequestRecord) -> Report {
    let mut builder = ReportBuilder::new(Options { split: Some(at(1)), ..by_model() });
    let mut rng = Rng::with_seed(seed);
    for is_after in [false, true] {
        let time = Timestamp(at(is_after.into()));
        (0..count)
            .for_each(|_| builder.add(&RequestRecord { time, ..request(is_after, &mut rng) }));
    }
    builder.finish().unwrap()
}

fn compare(seed: u64, count: usize, before: Scenario, after: Scenario) -> Report {
    split(seed, count, |is_after, rng| if is_after { after } else { before }.request(rng))
}

/// The share of trials whose comparison passes.
fn rate(
    name: &str,
    trials: u64,
    report: impl Fn(u64) -> Report,
    passes: impl Fn(&Comparison) -> bool,
) -> f64 {
    let passed =
        (0..trials).filter(|seed| passes(report(*seed).groups[0].comparison.as_ref().unwrap()));
    let rate = passed.count() as f64 / trials as f64;
    println!("{name}: {:.2}% of {trials}", 100.0 * rate);
    rate
}

fn blames(comparison: &Comparison, factors: &[Factor]) -> bool {
    comparison.change[&TTFT]
        .explanation
        .as_ref()
        .is_some_and(|explanation| explanation.factors == factors)
}

#[test]
fn under_1_percent_of_unchanged_pairs_have_any_number_called_changed() {
    let report = |seed| compare(seed, REQUESTS_A_SIDE, USUAL, USUAL);
    let is_changed =
        |comparison: &Comparison| comparison.has(Verdict::Worse) || comparison.has(Verdict::Better);
    assert!(rate("unchanged, called changed", 2 * TRIALS, report, is_changed) < 0.01);
}

#[test]
fn a_slowdown_of_20_percent_is_found_95_percent_of_the_time() {
    let request = |is_after, rng: &mut Rng| {
        stream("m", log_normal(rng, if is_after { 480.0 } else { 400.0 }, 0.5))
    };
    let report = |seed| split(seed, REQUESTS_A_SIDE, request);
    assert!(
        rate("20% slower, found", 2 * TRIALS, report, |comparison| comparison.change[&TTFT]
            .verdict
            == Verdict::Worse)
            >= 0.95
    );
}

#[test]
fn the_factor_that_alone_has_changed_is_blamed_and_none_is_for_a_slower_service() {
    for (after, factors) in [
        (Scenario { prompt_tokens: 5000.0, ..USUAL }, &[Factor::InputTokens][..]),
        (Scenario { cache_hits: 0.0, ..USUAL }, &[Factor::CacheHits]),
        (Scenario { concurrency: 22.0, ..USUAL }, &[Factor::Concurrency]),
        (Scenario { slowdown: 1.3, ..USUAL }, &[]),
    ] {
        let report = |seed| compare(seed, REQUESTS_A_SIDE, USUAL, after);
        assert!(
            rate(&format!("blamed on {factors:?}"), TRIALS / 5, report, |comparison| blames(
                comparison, factors
            )) >= 0.95
        );
    }
}

#[test]
fn findings_say_what_changed_by_how_much_and_why() {
    let fixed_prompts = |prompt_tokens| Scenario { prompt_tokens, prompt_spread: 0.05, ..USUAL };
    for (before, after, finding) in [
        (USUAL, USUAL, "No change was found in any group."),
        (USUAL, Scenario { slowdown: 1.5, ..USUAL }, "m: TTFT got worse: p50 rose from 3"),
        (
            USUAL,
            Scenario { slowdown: 1.5, ..USUAL },
            "It is not explained by prompt length, cache hits or concurrency.",
        ),
        (USUAL, Scenario { slowdown: 0.5, ..USUAL }, "m: TTFT got better: p50 fell from"),
        (
            USUAL,
            Scenario { prompt_tokens: 6000.0, ..USUAL },
            "It is explained by longer prompts (from 2,",
        ),
        (
            USUAL,
            Scenario { prompt_tokens: 5000.0, slowdown: 1.4, ..USUAL },
            "0% of it is explained by longer prompts",
        ),
        (USUAL, Scenario { prompt_tokens: 500.0, ..USUAL }, "It is explained by shorter prompts"),
        (fixed_prompts(500.0), fixed_prompts(8000.0), "It is probably explained by longer prompts"),
        (USUAL, Scenario { outliers: 0.04, slowdown: 0.9, ..USUAL }, "TTFT got worse: p99 rose"),
        (USUAL, Scenario { failures: 0.1, ..USUAL }, "Failures rose from"),
        (
            USUAL,
            Scenario { hangs: 0.1, ..USUAL },
            "Requests whose client left before any output rose from",
        ),
    ] {
        assert_finds(&serde_json::to_value(compare(1, 2000, before, after)).unwrap(), finding);
    }
}

#[test]
fn changes_that_a_median_or_a_hit_rate_would_hide_are_found_and_none_is_blamed_on_too_little() {
    type Request = fn(bool, &mut Rng) -> RequestRecord;
    fn with_prompt(tokens: u64, cached: u64, ttft: f64, rng: &mut Rng) -> RequestRecord {
        RequestRecord {
            input_tokens: Some(tokens),
            cached_tokens: Some(cached),
            ..stream("m", log_normal(rng, ttft, 0.2))
        }
    }
    let cases: [(Request, usize, &str); 6] = [
        (
            |after, rng| {
                stream(
                    "m",
                    if after && rng.f64() < 0.2 { 30_000.0 } else { log_normal(rng, 300.0, 0.3) },
                )
            },
            1000,
            "TTFT got worse: p90 rose",
        ),
        (
            |after, rng| {
                if after {
                    with_prompt(1100, 0, 900.0, rng)
                } else {
                    with_prompt(1000, 0, 300.0, rng)
                }
            },
            300,
            "It is not explained by prompt length",
        ),
        (
            |after, rng| {
                if after {
                    with_prompt(1000, 550, 600.0, rng)
                } else {
                    with_prompt(1000, 950, 300.0, rng)
                }
            },
            300,
            "explained by fewer cache hits",
        ),
        (
            |after, _| {
                if after {
                    unanswered(Outcome::HttpError, Some(500), 1.0)
                } else {
                    stream("m", 1.0)
                }
            },
            15,
            "Failures rose from 0% to 100%",
        ),
        (
            |after, _| RequestRecord {
                outcome: if after { Outcome::ClientCancelled } else { Outcome::Ok },
                ..stream("m", 1.0)
            },
            50,
            "left during the response rose",
        ),
        (
            |after, _| match after {
                true => RequestRecord {
                    may_be_stream: false,
                    headers: None,
                    ..unanswered(Outcome::ClientCancelled, None, 60_000.0)
                },
                false => stream("m", 1.0),
            },
            50,
            "left before any output rose",
        ),
    ];
    for (request, count, finding) in cases {
        assert_finds(&serde_json::to_value(split(1, count, request)).unwrap(), finding);
    }
}

#[test]
fn a_change_needs_enough_requests_and_5_percent() {
    for (count, after_ms, verdict) in [
        (19, 200.0, "too_few"),
        (20, 200.0, "worse"),
        (5000, 104.0, "no_change"),
        (5000, 106.0, "worse"),
    ] {
        let report = split(1, count, |is_after, rng| {
            stream("m", if is_after { after_ms } else { 100.0 } + rng.f64())
        });
        assert_eq!(
            serde_json::to_value(report).unwrap()["groups"][0]["change"]["ttft_ms"]["verdict"],
            verdict
        );
    }
}
