//! The events with no token that come during a stream's longest gap.

use super::*;

const COMMENT: &str = ": keep-alive\n\n";

fn pings(measured: Measurements) -> Option<(Duration, u32)> {
    measured.max_gap.map(|gap| (gap.start, gap.pings))
}

#[test]
fn every_kind_of_event_with_no_token_counts_once() {
    for ping in
        [COMMENT, ":\r\n", "event: ping\n\n", "event: ping\ndata: {}\n\n", "data:\n\n", ROLE]
    {
        let mut response = TestResponse::chat();
        response.read(100.0, WORD).paced(300.0, 200.0, 3, ping).paced(900.0, 20.0, 9, WORD);
        assert_eq!(pings(response.done()), Some((ms(100.0), 3)), "{ping}");
    }
    let line = "{\"response\":\"a\",\"done\":false}\n";
    let mut lines = TestResponse::to("/api/generate", &[("content-type", "application/x-ndjson")]);
    lines.read(100.0, line).read(400.0, "\n").paced(900.0, 20.0, 9, line);
    assert_eq!(pings(lines.end()), Some((ms(100.0), 1)));
}

#[test]
fn pings_before_the_first_token_and_in_other_gaps_do_not_count() {
    let mut response = TestResponse::chat();
    response.read(50.0, COMMENT).read(100.0, WORD).read(150.0, COMMENT).read(200.0, WORD);
    response.read(900.0, WORD).read(950.0, COMMENT).paced(1000.0, 20.0, 9, WORD);
    assert_eq!(pings(response.done()), Some((ms(200.0), 0)));
}

#[test]
fn events_that_come_together_with_a_token_show_no_life_in_between() {
    let mut response = TestResponse::chat();
    response.read(100.0, [WORD, ROLE].concat()).read(101.0, ROLE).read(500.0, COMMENT.repeat(2));
    response.read(899.0, COMMENT.repeat(5)).read(900.0, ROLE).paced(900.0, 20.0, 9, WORD);
    assert_eq!(pings(response.done()), Some((ms(100.0), 2)));
}

#[test]
fn the_gap_before_a_streams_end_has_its_pings_too() {
    let mut response = TestResponse::chat();
    response.paced(100.0, 20.0, 9, WORD).paced(1000.0, 1000.0, 4, COMMENT);
    assert_eq!(response.finish(false, ms(4500.0)).final_gap.map(|gap| gap.pings), Some(4));
}
