//! A large provider, whose speed does not depend on one caller's traffic.

use fastrand::Rng;

use super::simulation::{at_load, log_normal, simulate};
use super::*;
use crate::analysis::Verdict;
use crate::analysis::cause::Factor;

/// Changes one record, with some chance.
type Fault = fn(&mut RequestRecord, &mut Rng);

/// An hour of requests, at each of the `rates` for half of it. Those in `times` have the fault.
fn hosted(
    rates: [f64; 2],
    times: std::ops::Range<f64>,
    fault: Fault,
) -> impl Iterator<Item = RequestRecord> {
    let (mut rng, mut time) = (Rng::with_seed(1), 0.0);
    std::iter::from_fn(move || {
        time -= (1.0 - rng.f64()).ln() / rates[usize::from(time >= HOUR / 2.0)];
        let [ttft, tpot, max_gap] =
            [600.0, 15.0, 80.0].map(|median| log_normal(&mut rng, median, 0.3));
        let mut record = RequestRecord {
            tpot: Some(millis(tpot)),
            max_gap: Some(millis(max_gap)),
            duration: millis(ttft + 200.0 * tpot),
            ..starting(time, stream("m", ttft))
        };
        if times.contains(&time) {
            fault(&mut record, &mut rng);
        }
        (time < HOUR).then_some(record)
    })
}

fn delay(record: &mut RequestRecord, extra: Duration) {
    record.ttft = record.ttft.map(|ttft| ttft + extra);
    record.duration += extra;
}

fn slow_decoding(record: &mut RequestRecord, _: &mut Rng) {
    record.tpot = record.tpot.map(|tpot| 10 * tpot);
    record.duration *= 9;
}

fn one_bad_replica(record: &mut RequestRecord, rng: &mut Rng) {
    delay(record, millis(if rng.f64() < 0.2 { 10_000.0 } else { 0.0 }));
}

fn stalls(record: &mut RequestRecord, rng: &mut Rng) {
    record.max_gap = record.max_gap.map(|gap| gap + millis(if rng.bool() { 3000.0 } else { 0.0 }));
}

fn causes(records: impl Iterator<Item = RequestRecord>) -> Vec<Factor> {
    let comparison = analyse(records, split_at(HOUR / 2.0)).groups.remove(0).comparison.unwrap();
    let mut worse =
        comparison.change.into_values().filter(|change| change.verdict == Verdict::Worse);
    worse.find_map(|change| change.explanation).unwrap().factors
}

#[test]
fn more_traffic_is_not_the_cause_where_no_time_rises_with_concurrency() {
    let faults: [Fault; 4] =
        [|record, _| delay(record, millis(120.0)), slow_decoding, one_bad_replica, stalls];
    for fault in faults {
        assert_eq!(causes(hosted([1.0, 1.3], HOUR / 2.0..HOUR, fault)), [Factor::Service]);
    }
}

#[test]
fn a_slower_server_is_found_in_responses_that_are_no_streams() {
    let records = hosted([1.0, 1.3], HOUR / 2.0..HOUR, |record, _| record.duration *= 3);
    let unstreamed = |record| RequestRecord { ttft: None, tpot: None, max_gap: None, ..record };
    assert_eq!(causes(records.map(unstreamed)), [Factor::Service]);
}

#[test]
fn a_fault_in_some_requests_is_named_beside_more_traffic_on_a_server_that_queues() {
    for fault in [one_bad_replica, stalls] {
        let mut rng = Rng::with_seed(1);
        let records =
            simulate(1, HOUR, at_load(0.3)).during(HOUR / 2.0..HOUR, |setup| setup.rate *= 1.3);
        let causes = causes(records.map(|mut record| {
            if record.time.0 >= at(HOUR / 2.0) {
                fault(&mut record, &mut rng);
            }
            record
        }));
        assert!(causes.contains(&Factor::Service), "{causes:?}");
    }
}

#[test]
fn an_incident_at_a_provider_is_not_called_chance_and_gives_no_capacity() {
    for (fault, options) in
        [(slow_decoding as Fault, by_model()), (one_bad_replica, with_slo(Slo::Ttft, 5000.0))]
    {
        let analysis = analyse(hosted([5.0; 2], 1800.0..2400.0, fault), options);
        let [incident] = &analysis.incidents[..] else { panic!("{:#?}", analysis.incidents) };
        assert_eq!(
            (&incident.factors[..], incident.explanation.share),
            (&[Factor::Service][..], Some(0.0))
        );
        assert_eq!(analysis.groups[0].capacity.concurrency, None);
    }
}

#[test]
fn a_logged_miss_of_one_slo_hides_no_incident_of_another_time() {
    let mut records = Vec::from_iter(hosted([1.0; 2], 1800.0..2400.0, slow_decoding));
    records[10].slo_missed = vec![Slo::Ttft];
    assert_eq!(analyse(records, by_model()).incidents.len(), 1);
}
