//! Incidents, and what is said of them.

use std::ops::Range;

use super::simulation::{Setup, SetupChange, Simulation, at_load, simulate};
use super::*;
use crate::analysis::cause::Factor;
use crate::analysis::{Incident, IncidentKind};
use crate::record::TtftPhase;

const SPELL: Range<f64> = 1800.0..2100.0;

fn hour_with(
    seed: u64,
    load: f64,
    change: impl FnOnce(&mut Setup),
) -> impl Iterator<Item = RequestRecord> {
    simulate(seed, HOUR, at_load(load).with(|setup| setup.failures.1 = 0.005)).during(SPELL, change)
}

fn ttft_slo() -> Options {
    with_slo(Slo::Ttft, 1000.0)
}

#[track_caller]
fn only_incident(records: impl IntoIterator<Item = RequestRecord>, options: Options) -> Incident {
    let mut incidents = analyse(records, options).incidents;
    assert_eq!(incidents.len(), 1, "{incidents:?}");
    incidents.remove(0)
}

#[track_caller]
fn assert_edges(incident: &Incident, times: Range<f64>, tolerance: f64) {
    assert_near(incident.start, times.start, tolerance);
    assert_near(incident.end, times.end, tolerance);
}

#[test]
fn a_quiet_week_has_its_outage_and_its_slow_spell_and_its_threshold_is_of_the_rest() {
    let (outage, slow) = (13.0 * HOUR..13.0 * HOUR + 1200.0, 50.0 * HOUR..50.5 * HOUR);
    for options in [by_model(), ttft_slo()] {
        let week = simulate(1, 168.0 * HOUR, at_load(0.012))
            .during(outage.clone(), |setup| setup.failures = (503, 1.0))
            .during(slow.clone(), |setup| setup.hardware.prefill_per_token = millis(3.0));
        let Analysis { incidents, groups, .. } = analyse(week, options);
        let [first, second] = &incidents[..] else { panic!("{incidents:#?}") };
        assert_edges(first, outage.clone(), 100.0);
        assert_edges(second, slow.clone(), 100.0);
        assert_eq!(
            (first.kind, first.failure.as_deref()),
            (IncidentKind::Failed, Some("HTTP 503"))
        );
        assert_eq!((second.kind, second.phase), (IncidentKind::Slow, Some(TtftPhase::Prefill)));
        assert_eq!([&first.factors, &second.factors], [&[Factor::Service]; 2]);
        assert_eq!(groups[0].requests_in_incidents, first.requests + second.requests);
        assert!(groups[0].thresholds[&Slo::Ttft].met_99_ms.unwrap() < 200);
    }
}

#[test]
fn each_kind_of_slow_spell_has_its_true_cause() {
    let cases: [(Factor, SetupChange); 5] = [
        (Factor::Arrivals, |setup| setup.batch_rate = 3.0),
        (Factor::InputTokens, |setup| setup.prompt_tokens *= 10.0),
        (Factor::OutputTokens, |setup| setup.output_tokens *= 3.0),
        (Factor::Service, |setup| setup.hardware.step *= 4),
        (Factor::Service, |setup| setup.hardware.slots = 2),
    ];
    for (factor, change) in cases {
        for options in [by_model(), ttft_slo()] {
            let incident = only_incident(hour_with(1, 0.5, change), options);
            assert_near(incident.start, SPELL.start + 20.0, 30.0);
            assert_eq!((incident.kind, &incident.factors[..]), (IncidentKind::Slow, &[factor][..]));
        }
    }
}

#[test]
fn a_flood_is_traced_to_its_team_even_if_its_queue_drains_slowly() {
    for load in [0.4, 0.8] {
        let flood = simulate(1, 2.0 * HOUR, at_load(load))
            .during(3000.0..3180.0, |setup| setup.batch_rate = 4.0);
        let incident = only_incident(flood, ttft_slo());
        assert_eq!(
            (&incident.factors[..], incident.phase),
            (&[Factor::Arrivals][..], Some(TtftPhase::Queue))
        );
        assert_eq!(incident.grew, [("team".into(), "batch".into())].into());
        assert_eq!(incident.affected_by_label["team"].values().sum::<u64>(), incident.affected);
    }
}

#[test]
fn no_team_is_blamed_when_all_send_more() {
    let incident = only_incident(hour_with(1, 0.5, |setup| setup.rate *= 2.5), ttft_slo());
    assert_eq!((&incident.factors[..], incident.grew.len()), (&[Factor::Arrivals][..], 0));
}

#[test]
fn a_partial_outage_is_found_above_a_steady_flow_of_failures() {
    let usual = at_load(0.5).with(|setup| setup.failures = (400, 0.3));
    let records = simulate(1, HOUR, usual).during(SPELL, |setup| setup.failures = (429, 0.15));
    let incident = only_incident(records, by_model());
    assert_edges(&incident, SPELL, 20.0);
    assert_eq!(incident.failure.as_deref(), Some("HTTP 429"));
}

#[test]
fn callers_that_hammer_a_failing_server_are_not_its_cause() {
    let records = hour_with(1, 0.3, |setup| (setup.rate, setup.failures) = (20.0, (503, 1.0)));
    assert_eq!(only_incident(records, by_model()).factors, [Factor::Service]);
}

#[test]
fn refused_keys_are_an_incident_that_the_server_is_not_blamed_for() {
    let incident =
        only_incident(hour_with(1, 0.3, |setup| setup.failures = (401, 1.0)), by_model());
    assert_eq!((incident.failure.as_deref(), incident.factors.len()), (Some("HTTP 401"), 0));
}

#[test]
fn a_hang_is_an_incident_whether_or_not_its_clients_wait_out_the_threshold() {
    for (wait_ms, kind) in [(30_000.0, IncidentKind::Slow), (500.0, IncidentKind::Failed)] {
        let records = hour_with(1, 0.3, |setup| setup.failures = (599, 1.0)).map(|record| {
            match record.status {
                Some(599) => RequestRecord {
                    time: record.time,
                    ..unanswered(Outcome::ClientCancelled, None, wait_ms)
                },
                _ => record,
            }
        });
        let incident = only_incident(records, ttft_slo());
        assert_edges(&incident, SPELL, 10.0);
        assert_eq!((incident.kind, &incident.factors[..]), (kind, &[Factor::Service][..]));
    }
}

#[test]
fn an_outage_that_fills_most_of_the_log_is_found_and_two_outages_stay_apart() {
    let fail = |setup: &mut Setup| setup.failures = (503, 1.0);
    let ongoing = simulate(1, 900.0, at_load(0.3)).during(200.0..900.0, fail);
    assert_edges(&only_incident(ongoing, by_model()), 200.0..900.0, 5.0);
    let twice =
        simulate(1, HOUR, at_load(0.3)).during(600.0..900.0, fail).during(1100.0..1200.0, fail);
    assert_eq!(analyse(twice, by_model()).incidents.len(), 2);
}

#[test]
fn the_groups_of_one_route_share_an_incident_and_its_key_says_which_were_hit() {
    let model = |seed, route: &'static str, model: &'static str, share| {
        let records = hour_with(seed, 0.3, move |setup| setup.failures.1 = share);
        records.map(move |record| RequestRecord {
            route: route.into(),
            model: model.into(),
            ..record
        })
    };
    let records = [
        model(1, "a", "m1", 1.0),
        model(2, "a", "m2", 0.5),
        model(3, "b", "m1", 1.0),
        model(4, "b", "m2", 0.005),
    ];
    let incidents = analyse(records.into_iter().flatten(), by(&["route", "model"])).incidents;
    let mut titles = Vec::from_iter(incidents.iter().map(|incident| incident.key.title()));
    titles.sort();
    assert_eq!(titles, ["a", "b / m1"]);
}

#[test]
fn an_outage_is_found_among_groups_that_are_each_too_small_to_show_it() {
    let records = hour_with(1, 0.3, |setup| setup.failures.1 = 1.0).enumerate();
    let records = records
        .map(|(index, record)| RequestRecord { trace_id: Some((index / 3).to_string()), ..record });
    let incident = only_incident(records, by(&["trace_id"]));
    assert_edges(&incident, SPELL, 10.0);
    assert_eq!(incident.key.title(), "r");
}

#[test]
fn the_misses_that_the_proxy_logged_say_what_is_slow() {
    let records = hour_with(1, 0.3, |setup| setup.hardware.step = millis(45.0)).map(|record| {
        let slo_missed = Vec::from_iter((record.tpot > Some(millis(48.0))).then_some(Slo::Tpot));
        RequestRecord { slo_missed, ..record }
    });
    assert_edges(&only_incident(records, by_model()), SPELL, 10.0);
}

/// The load rises by a twentieth in each ten minutes, for three hours.
fn rising_load(seed: u64, first: f64, change: impl Fn(u32, &mut Setup)) -> Simulation {
    (0..18).fold(simulate(seed, 3.0 * HOUR, at_load(first)), |simulation, step| {
        let start = 600.0 * f64::from(step);
        simulation.during(start..start + 600.0, |setup| {
            setup.rate *= 1.05_f64.powf(step.into());
            change(step, setup);
        })
    })
}

#[test]
fn load_that_rises_slowly_is_the_cause_of_an_overload_and_of_a_rate_limit() {
    let overload = analyse(rising_load(1, 0.47, |_, _| {}), ttft_slo()).incidents;
    assert!(!overload.is_empty());
    assert!(
        overload.iter().all(|incident| incident.factors == [Factor::Arrivals]),
        "{overload:#?}"
    );
    let limited =
        rising_load(1, 0.2, |step, setup| setup.failures = (429, f64::from(step > 15) / 10.0));
    assert_eq!(only_incident(limited, by_model()).factors, [Factor::Arrivals]);
}

#[test]
fn load_that_rises_slowly_is_not_the_cause_of_a_fault() {
    let faults: [SetupChange; 2] =
        [|setup| setup.failures = (503, 0.2), |setup| setup.hardware.step = millis(70.0)];
    for fault in faults {
        let records = rising_load(1, 0.2, |step, setup| {
            if (12..14).contains(&step) {
                fault(setup);
            }
        });
        assert_eq!(only_incident(records, by_model()).factors, [Factor::Service]);
    }
}

#[test]
fn a_queue_that_empties_once_at_the_start_of_a_flood_is_part_of_its_incident() {
    for seed in 0..10 {
        let flood = simulate(seed, 1800.0, at_load(0.43))
            .during(900.0..1080.0, |setup| setup.batch_rate = 3.0);
        let threshold = analyse(flood, ttft_slo()).groups[0].thresholds[&Slo::Ttft].met_99_ms;
        assert!(threshold.unwrap() < 1000, "{threshold:?} with the seed {seed}");
    }
}

#[test]
fn a_queue_by_chance_is_no_part_of_an_outage_next_to_it() {
    for seed in 0..8 {
        let records = simulate(seed, 1200.0, at_load(0.8))
            .during(600.0..660.0, |setup| setup.failures = (503, 1.0));
        let incident = only_incident(records, with_slo(Slo::Ttft, 500.0));
        assert_edges(&incident, 600.0..660.0, 3.0);
    }
}

#[test]
fn retries_that_have_no_number_are_not_the_cause_of_the_failures_that_provoked_them() {
    let records =
        hour_with(1, 0.4, |setup| (setup.rate, setup.failures) = (setup.rate / 0.6, (503, 0.4)));
    assert_eq!(only_incident(records, by_model()).factors, [Factor::Service]);
}

#[test]
fn a_partial_outage_that_still_goes_on_after_half_of_the_log_is_one_incident() {
    let records =
        simulate(1, HOUR, at_load(0.3)).during(1200.0..HOUR, |setup| setup.failures = (503, 0.3));
    assert_edges(&only_incident(records, by_model()), 1200.0..HOUR, 20.0);
}

#[test]
fn an_outage_is_not_hidden_in_a_spell_of_callers_mistakes() {
    let records = simulate(1, HOUR, at_load(0.3))
        .during(1900.0..1920.0, |setup| setup.failures = (503, 1.0))
        .during(SPELL, |setup| setup.failures = (400, 0.3));
    let incidents = analyse(records, by_model()).incidents;
    let found = Vec::from_iter(
        incidents.iter().map(|incident| (incident.failure.as_deref(), &incident.factors[..])),
    );
    assert_eq!(found, [(Some("HTTP 400"), &[][..]), (Some("HTTP 503"), &[Factor::Service][..])]);
}

#[test]
fn an_overload_of_one_model_is_traced_to_its_traffic_although_its_route_got_no_more() {
    let own = hour_with(1, 0.5, |setup| setup.batch_rate = 2.8);
    let other = hour_with(2, 0.7, |setup| setup.rate /= 20.0);
    let other = other.map(|record| RequestRecord { model: "other".into(), ..record });
    let incident = only_incident(own.chain(other), ttft_slo());
    assert_eq!(
        (&incident.factors[..], &incident.grew["team"][..]),
        (&[Factor::Arrivals][..], "batch")
    );
}
