//! The causes that the page names, against truths that were planted in a batching server.

use super::*;
use crate::analysis::tests::simulation::{Simulation, at_load, simulate};

/// The page as it is at a time within the simulation.
fn page_at(seconds: f64, records: impl Iterator<Item = RequestRecord>) -> TestPage {
    let mut page = TestPage::new();
    page.play(records.take_while(|record| record.time.0 + record.duration < at(seconds)));
    page
}

fn flood(seed: u64) -> Simulation {
    simulate(seed, 900.0, at_load(0.5)).during(600.0..900.0, |setup| setup.batch_rate = 4.0)
}

#[test]
fn a_flood_is_traced_to_its_team_and_to_the_queue_while_it_lasts() {
    for seed in 1..=3 {
        let parts = ["after more traffic from team=batch", "in the server's queue"];
        page_at(660.0, flood(seed).map(graded)).assert_says("failing Slow requests", &parts);
        page_at(660.0, flood(seed)).assert_says("degraded Slow requests", &parts);
    }
}

#[test]
fn a_server_that_became_slow_is_blamed_on_no_team() {
    for seed in 1..=3 {
        let slower = simulate(seed, 900.0, at_load(0.5))
            .during(600.0..900.0, |setup| setup.hardware.step *= 4);
        let lead = page_at(690.0, slower.map(graded)).lead();
        assert!(lead.starts_with("failing Slow requests |") && !lead.contains("team="), "{lead}");
    }
}

#[test]
fn a_healthy_server_with_a_queue_has_no_problem() {
    for seed in 1..=5 {
        assert_eq!(page_at(500.0, flood(seed)).lead(), "healthy");
    }
}

#[test]
fn a_backend_that_was_always_slow_is_named_and_one_that_is_like_the_others_is_not() {
    let lead = |is_slow: &mut dyn FnMut(&str) -> bool| {
        let mut page = TestPage::new();
        for backend in ["gpu-1", "gpu-2", "gpu-3"].repeat(40) {
            let record = stream("m", if is_slow(backend) { 2000.0 } else { 200.0 });
            page.end(1, &graded(labelled("backend", backend, record)));
        }
        page.lead()
    };
    let named = lead(&mut |backend| backend == "gpu-3");
    assert!(named.starts_with("failing Slow requests on backend=gpu-3 |"), "{named}");
    assert!(named.contains("The median TTFT is 2.00 s there, and 200 ms elsewhere."), "{named}");
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let unnamed = lead(&mut |_| rng.u8(..3) == 0);
        assert!(!unnamed.contains("backend="), "{unnamed}");
    }
}

#[test]
fn a_backend_that_becomes_slow_is_named_with_its_present_ttft_even_with_no_slo() {
    for route in ["graded", "r"] {
        let mut page = TestPage::new();
        for (index, backend) in ["gpu-1", "gpu-2", "gpu-3"].repeat(400).into_iter().enumerate() {
            let ttft = if backend == "gpu-2" && index > 500 { 2000.0 } else { 200.0 };
            page.end(
                1,
                &labelled(
                    "backend",
                    backend,
                    RequestRecord { route: route.into(), ..stream("m", ttft) },
                ),
            );
            if index == 700 || index == 1199 {
                page.assert_says(
                    "",
                    &["Slow requests on backend=gpu-2", "2.00 s there, and 200 ms"],
                );
            }
        }
    }
}

#[test]
fn a_freeze_is_named_with_its_prompt_and_its_streams_are_charted() {
    let setup =
        at_load(0.3).with(|setup| (setup.output_tokens, setup.hardware.slots) = (150.0, 24));
    let page = page_at(210.0, simulate(1, 600.0, setup).with_prompt(200.0, 60_000));
    let parts = ["streams froze together at [200]", "a prompt of 60,000 tokens"];
    page.assert_says("degraded A freeze, caused by a long prompt from team=batch", &parts);
    let freeze = &page.json("")["freeze"];
    let requests = freeze["requests"].as_array().unwrap();
    let cause = requests.iter().find(|request| request["key"] == freeze["cause"]).unwrap();
    assert_eq!(cause["log"]["input_tokens"], 60_000);
    assert!(requests.len() > 3, "{freeze}");
    assert_eq!(page.json("route=graded")["freeze"], Value::Null);
}

#[test]
fn a_rate_limit_is_named_before_it_refuses_a_request() {
    let mut page = TestPage::new();
    let with_left = |share| RequestRecord { rate_limit_remaining: Some(share), ..ok("m") };
    page.end(50, &with_left(0.5));
    assert_eq!(page.lead(), "healthy");
    page.end(1, &with_left(0.04));
    page.assert_says("degraded A rate limit that is near", &["4.0% of the rate limit for model=m"]);
    page.end(1, &with_left(0.9));
    page.assert_says("recovered", &["Now 90% is left."]);
}

#[test]
fn a_401_gets_advice_about_the_key() {
    let mut page = TestPage::new();
    page.end(3, &failed("m", 401));
    page.assert_says("failing Authentication errors", &["check that the caller's key is set"]);
    assert!(page.json("")["requests"][0]["advice"].as_str().unwrap().contains("refused the key"));
}
