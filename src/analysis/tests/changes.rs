//! `--split`, case by case. `rates` has how often it is right.

use fastrand::Rng;

use super::simulation::{Setup, SetupChange, at_load, log_normal, simulate};
use super::*;
use crate::analysis::cause::Factor;
use crate::analysis::{
    Comparison, Measure, Number, OutcomeKind, Statistic, Subject, Turnover, Verdict,
};

const SIDE: f64 = 600.0;
const TTFT: Subject = Subject::Number(Number::Ttft);

fn changed(seed: u64, change: impl FnOnce(&mut Setup)) -> impl Iterator<Item = RequestRecord> {
    simulate(seed, 2.0 * SIDE, at_load(0.3)).during(SIDE..f64::MAX, change)
}

fn compare(records: impl IntoIterator<Item = RequestRecord>) -> Comparison {
    analyse(records, split_at(SIDE)).groups.remove(0).comparison.unwrap()
}

/// Independent requests, `count` on each side.
fn independent(count: u32, request: impl Fn(bool, &mut Rng) -> RequestRecord) -> Comparison {
    let mut rng = Rng::with_seed(1);
    let times = (0..2 * count).map(|index| SIDE * f64::from(index) / f64::from(count));
    compare(times.map(|time| starting(time, request(time >= SIDE, &mut rng))))
}

fn factors(comparison: &Comparison, verdict: Verdict) -> &[Factor] {
    let mut changes = comparison.change.values().filter(|change| change.verdict == verdict);
    &changes.find_map(|change| change.explanation.as_ref()).unwrap().factors
}

fn of_model(
    model: &str,
    records: impl Iterator<Item = RequestRecord>,
) -> impl Iterator<Item = RequestRecord> {
    records.map(move |record| RequestRecord { model: model.into(), ..record })
}

#[test]
fn a_slower_server_is_named_beside_more_traffic_and_beside_longer_prompts() {
    let busier =
        compare(changed(1, |setup| (setup.rate, setup.hardware.step) = (2.0, millis(38.0))));
    assert_eq!(factors(&busier, Verdict::Worse), [Factor::Arrivals, Factor::Service]);
    let longer = compare(changed(1, |setup| {
        (setup.prompt_tokens, setup.hardware.step) = (3000.0, millis(38.0))
    }));
    assert_eq!(factors(&longer, Verdict::Worse), [Factor::InputTokens, Factor::Service]);
}

#[test]
fn a_change_for_the_better_has_its_cause_too() {
    let shorter = compare(changed(1, |setup| setup.prompt_tokens = 400.0));
    assert_eq!(factors(&shorter, Verdict::Better), [Factor::InputTokens]);
    let faster = compare(changed(1, |setup| setup.hardware.step = millis(15.0)));
    assert_eq!(factors(&faster, Verdict::Better), [Factor::Service]);
}

#[test]
fn less_traffic_is_stated_and_is_no_cause_of_a_slower_server() {
    let comparison =
        compare(changed(1, |setup| (setup.rate, setup.hardware.step) = (0.7, millis(45.0))));
    assert_eq!(factors(&comparison, Verdict::Worse), [Factor::Service]);
    let arrivals = comparison.workload.0[&Measure::Arrivals];
    assert!(arrivals.changed && (arrivals.difference.after - 0.7).abs() < 0.1, "{arrivals:?}");
}

#[test]
fn the_size_of_the_body_stands_in_for_a_prompt_with_no_usage() {
    let records = changed(1, |setup| setup.prompt_tokens = 4000.0).map(|record| RequestRecord {
        request_bytes: record.input_tokens.map(|tokens| 4 * tokens),
        input_tokens: None,
        cached_tokens: None,
        ..record
    });
    assert_eq!(factors(&compare(records), Verdict::Worse), [Factor::InputTokens]);
}

#[test]
fn a_team_that_is_slowed_by_another_teams_traffic_is_told_so() {
    let options = Options { split: Some(at(SIDE)), ..by(&["team"]) };
    let groups = analyse(changed(1, |setup| setup.batch_rate = 2.3), options).groups;
    let chat = groups.iter().find(|group| group.key.title() == "team=chat").unwrap();
    assert_eq!(factors(chat.comparison.as_ref().unwrap(), Verdict::Worse), [Factor::Arrivals]);
}

#[test]
fn each_model_of_a_route_has_its_own_cause() {
    let slower = of_model("a", changed(1, |setup| setup.hardware.step = millis(45.0)));
    let longer = of_model("b", changed(2, |setup| setup.prompt_tokens = 4000.0));
    let mut groups = analyse(slower.chain(longer), split_at(SIDE)).groups;
    groups.sort_by_key(|group| group.key.title());
    let found =
        groups.iter().map(|group| factors(group.comparison.as_ref().unwrap(), Verdict::Worse));
    assert_eq!(Vec::from_iter(found), [[Factor::Service], [Factor::InputTokens]]);
}

#[test]
fn a_line_from_a_year_ago_changes_no_rate_and_no_cause() {
    let stray = starting(-365.0 * 24.0 * HOUR, stream("m", 60.0));
    let comparison = compare(changed(1, |setup| setup.hardware.step = millis(45.0)).chain([stray]));
    assert_eq!(factors(&comparison, Verdict::Worse), [Factor::Service]);
    assert!((comparison.workload.0[&Measure::Arrivals].difference.before - 1.26).abs() < 0.15);
}

#[test]
fn a_short_period_after_a_long_one_is_not_called_changed_for_one_queue() {
    let is_changed = |seed: &u64| {
        let comparison = compare(simulate(*seed, SIDE + 20.0, at_load(0.85)));
        comparison.has(Verdict::Worse) || comparison.has(Verdict::Better)
    };
    assert!((0..40).filter(is_changed).count() <= 2);
}

#[test]
fn a_model_is_compared_with_its_only_replacement() {
    let renamed = |new_names: &'static [&str]| {
        let records = changed(1, |setup| setup.hardware.step = millis(45.0)).enumerate();
        let rename = |(index, record): (usize, RequestRecord)| {
            let is_new = record.time.0 >= at(SIDE + 60.0) && index % 50 > 0;
            RequestRecord {
                model: if is_new { new_names[index % new_names.len()] } else { "old" }.into(),
                ..record
            }
        };
        analyse(records.map(rename), split_at(SIDE))
    };
    let analysis = renamed(&["new"]);
    let [replacement] = &analysis.replacements[..] else { panic!("{:?}", analysis.replacements) };
    assert_eq!([replacement.stopped.title(), replacement.began.title()], ["old", "new"]);
    assert_eq!(factors(&replacement.comparison, Verdict::Worse), [Factor::Service]);

    let analysis = renamed(&["one", "two"]);
    let turnover = Vec::from_iter(analysis.groups.iter().filter_map(|group| group.at_split));
    assert_eq!(turnover, [Turnover::Stopped, Turnover::Began, Turnover::Began]);
    assert!(analysis.replacements.is_empty());
}

#[test]
fn a_slower_tail_is_found_behind_a_faster_median() {
    let comparison = independent(2000, |is_after, rng| {
        let factor = if !is_after {
            1.0
        } else if rng.f64() < 0.04 {
            10.0
        } else {
            0.9
        };
        stream("m", log_normal(rng, 300.0 * factor, 0.3))
    });
    let change = &comparison.change[&TTFT];
    assert_eq!(
        (change.verdict, change.difference.unwrap().statistic),
        (Verdict::Worse, Statistic::P99)
    );
}

#[test]
fn more_failures_are_a_change_whether_steady_or_in_one_outage_or_among_few_requests() {
    let failed =
        |comparison: Comparison| comparison.change[&Subject::Share(OutcomeKind::Failed)].verdict;
    assert_eq!(failed(compare(changed(1, |setup| setup.failures.1 = 0.04))), Verdict::Worse);
    let outage =
        simulate(1, 2.0 * SIDE, at_load(0.3)).during(700.0..750.0, |setup| setup.failures.1 = 1.0);
    assert_eq!(failed(compare(outage)), Verdict::Worse);
    let few = |count| {
        independent(count, |is_after, _| match is_after {
            true => unanswered(Outcome::HttpError, Some(500), 1.0),
            false => stream("m", 1.0),
        })
    };
    assert_eq!([failed(few(15)), failed(few(3))], [Verdict::Worse, Verdict::TooFew]);
}

#[test]
fn a_change_needs_enough_requests_and_5_percent() {
    for (count, after_ms, verdict) in [
        (19, 200.0, Verdict::TooFew),
        (20, 200.0, Verdict::Worse),
        (5000, 104.0, Verdict::NoChange),
        (5000, 106.0, Verdict::Worse),
    ] {
        let request = |is_after, rng: &mut Rng| {
            stream("m", if is_after { after_ms } else { 100.0 } + rng.f64())
        };
        assert_eq!(independent(count, request).change[&TTFT].verdict, verdict);
    }
}

#[test]
fn the_load_of_a_model_on_another_server_is_no_cause_and_hides_none() {
    let causes = |own: SetupChange, other: SetupChange| {
        let other = simulate(2, 2.0 * SIDE, at_load(0.6)).during(SIDE..f64::MAX, other);
        let records = of_model("own", changed(1, own)).chain(of_model("other", other));
        let groups = analyse(records, split_at(SIDE)).groups;
        let own = groups.into_iter().find(|group| group.key.title() == "own").unwrap();
        factors(&own.comparison.unwrap(), Verdict::Worse).to_vec()
    };
    let slower_prefill =
        causes(|setup| setup.hardware.prefill_per_token *= 2, |setup| setup.rate *= 1.5);
    assert_eq!(slower_prefill, [Factor::Service]);
    let moved_traffic = causes(|setup| setup.rate *= 2.5, |setup| setup.rate /= 4.0);
    assert_eq!(moved_traffic, [Factor::Arrivals]);
}
