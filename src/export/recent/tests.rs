use std::time::{Duration, UNIX_EPOCH};

use super::*;
use crate::record::{Outcome, Timestamp};

const MAX_RECORDS: usize = *RING_RECORDS.end();
const MAX_NAMES: usize = MAX_RECORDS / RECORDS_PER_NAME;

fn record(route: &str, model: &str, team: &str) -> RequestRecord {
    RequestRecord {
        route: route.into(),
        model: model.into(),
        labels: [("team".into(), Some(team.into()))].into(),
        ..RequestRecord::default()
    }
}

fn export(recent: &RecentRequests, times: usize, record: RequestRecord) {
    let record = Arc::new(record);
    (0..times).for_each(|_| recent.export(&record));
}

fn lists_first(recent: &RecentRequests) -> bool {
    recent.copy().listed().any(|request| request.position == 1)
}

#[test]
fn the_ring_is_bounded_and_a_busy_route_does_not_push_out_a_quiet_one() {
    let recent = RecentRequests::default();
    export(&recent, 120, record("quiet", "m", "a"));
    let early = recent.copy();
    export(&recent, 3 * MAX_RECORDS, record("busy", "m", "a"));
    export(&recent, 1, record("quiet", "m", "a"));
    let ring = recent.copy().ring;
    assert!((MAX_RECORDS - 100..=MAX_RECORDS).contains(&ring.iter().count()));
    assert_eq!((ring.of_route("quiet").count(), early.ring.iter().count()), (121, 120));
    assert_eq!([ring.has_dropped("quiet"), ring.has_dropped("busy")], [false, true]);
    let busy = Vec::from_iter(ring.of_route("busy").map(|request| request.position));
    assert!(busy.windows(2).all(|pair| pair[0] + 1 == pair[1]));

    (0..1000).for_each(|name| export(&recent, 1, record(&name.to_string(), "m", "a")));
    let ring = recent.copy().ring;
    assert!(ring.routes().count() <= 200 && ring.of_route("999").count() == 1);
}

#[test]
fn neither_a_failing_model_nor_made_up_names_push_out_the_failure_of_another() {
    let recent = RecentRequests::default();
    let failed =
        |model: &str| RequestRecord { outcome: Outcome::HttpError, ..record("r", model, "a") };
    export(&recent, 1, failed("quiet"));
    export(&recent, 500, record("r", "quiet", "a"));
    export(&recent, 500, failed("noisy"));
    for name in (0..3 * MAX_NAMES).map(|name| name.to_string()) {
        export(&recent, 1, failed(&name));
        export(&recent, 1, record("r", "popular", &name));
    }
    assert!(lists_first(&recent));
    assert!(recent.copy().listed().count() < 4 * MAX_NAMES);
}

#[test]
fn a_teams_slowest_request_outlasts_slower_teams_until_the_next_period_ends() {
    let recent = RecentRequests::default();
    let at = |minute| UNIX_EPOCH + Duration::from_mins(minute);
    let waited = |team, seconds, minute| RequestRecord {
        time: Timestamp(at(minute)),
        ttft: Some(Duration::from_secs(seconds)),
        ..record("r", "m", team)
    };
    export(&recent, 1, waited("chat", 2, 61));
    for minute in [62, 69] {
        export(&recent, 50, waited("batch", 30, minute));
        export(&recent, 50, waited("chat", 1, minute));
    }
    assert!(lists_first(&recent) && slowest_since(at(69)) == at(60));
    export(&recent, 1, waited("chat", 1, 70));
    assert!(!lists_first(&recent) && slowest_since(at(70)) == at(65));
}

#[test]
fn a_small_memory_limit_shrinks_the_ring_and_the_lists() {
    let recent = RecentRequests::default();
    let fill = |count: usize| {
        (0..count).for_each(|name| export(&recent, 1, record("r", "m", &name.to_string())));
    };
    fill(MAX_RECORDS);
    recent.set_max_memory(Some(64 << 20));
    fill(100);
    let kept = recent.copy();
    assert_eq!(kept.ring.iter().count(), 1000);
    assert!(kept.listed().count() < 250, "{}", kept.listed().count());
}
