//! A pause of the proxy is not graded as the provider's, and keeps its samples out.

use std::io::Write;

use SloResult::{Lagged, Met, Slow};

use super::*;

/// A request whose thread is paused between these two times.
fn paused(from: u64, until: u64) -> TestRequest {
    let mut request =
        TestRequest::new("slo: {ttft: 500ms, tpot: 100ms, max_gap: 500ms, duration: 1s}");
    request.pause = (from, until);
    request
}

#[test]
fn a_gap_that_the_pause_explains_is_lagged_and_the_gaps_beside_it_are_unreliable() {
    let mut request = paused(110, 900);
    request.send(STREAM).head(5, 200).chunk(80, WORD).chunk(100, WORD).on(900, Event::Tick);
    request.chunk(900, &WORD.repeat(40)).chunk(920, WORD).chunk(940, WORD).on(940, Event::Tick);
    let record = request.chunk(940, DONE).end(940, Event::ResponseEnd);

    assert_eq!(
        request.results.to_vec(),
        [Some(Met), None, Some(Met), Some(Lagged), Some(Met), Some(Lagged)]
    );
    assert_eq!((record.max_gap, record.proxy_lag), (Some(ms(800)), ms(790)));
    assert!(
        !record.max_gap_sample().unwrap().is_reliable()
            && record.tpot_sample().unwrap().is_reliable()
    );
    let reliable = request.gaps.iter().filter(|gap| gap.is_reliable()).map(|gap| gap.value);
    assert_eq!(Vec::from_iter(reliable), [ms(20); 2]);
    assert!(record.itl_p99.unwrap() < ms(21));
}

#[test]
fn a_pause_over_the_first_token_or_the_last_is_lagged() {
    let mut request = paused(50, 850);
    request.send(STREAM).head(5, 200).chunk(850, WORD);
    assert_eq!(request.results.each[Slo::Ttft], Some(Lagged));

    let mut request = paused(300, 1100);
    request.send(STREAM).head(5, 200).chunk(200, WORD).chunk(1100, &[WORD, WORD, DONE].concat());
    request.end(1100, Event::ResponseEnd);
    assert_eq!(request.results.to_vec()[2..], [Some(Lagged); 4]);
}

#[test]
fn a_pause_before_the_request_is_sent_adds_to_every_time_from_its_head() {
    let mut request = paused(1, 801);
    request.read_body(STREAM).connect(850).on(850, Event::UploadProgress { is_last: true });
    request.head(860, 200).on(1100, Event::Tick).chunk(1150, WORD).chunk(1150, DONE);
    let record = request.end(1150, Event::ResponseEnd);
    assert_eq!(
        request.results.to_vec(),
        [Some(Lagged), None, None, None, Some(Lagged), Some(Lagged)]
    );
    assert_eq!((record.proxy_lag, record.lags.ttft), (ms(800), ms(800)));
}

#[test]
fn chunks_may_be_deferred_only_once_inference_has_begun_and_if_they_can_leave_no_backlog() {
    let may_defer = |request: &mut TestRequest| request.request.may_defer_chunks();
    let mut request = TestRequest::new("");
    assert!(!may_defer(request.send(STREAM).head(5, 200).chunk(50, PING)));
    assert!(may_defer(request.chunk(100, WORD)));

    // Plain text that answers a GET is not known to be inference until its second token.
    let mut request = TestRequest::to("GET /story", "");
    request.send("").head_with(5, 200, "content-type", "text/plain");
    assert!(!may_defer(request.chunk(100, "Once ")));
    assert!(may_defer(request.chunk(120, "upon ")));

    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(WORD.as_bytes()).unwrap();
    encoder.flush().unwrap();
    let mut request = TestRequest::new("");
    request.send(STREAM).head_with(5, 200, "content-encoding", "gzip");
    assert!(!may_defer(request.on(100, Event::ResponseChunk(encoder.get_ref()))));
    assert_eq!(request.end(200, Event::ClientDisconnected).ttft, Some(ms(100)));
}

#[test]
fn a_miss_that_the_pause_cannot_explain_is_still_slow() {
    let mut request = paused(50, 850);
    let record =
        request.send(STREAM).head(5, 200).chunk(900, WORD).end(900, Event::ClientDisconnected);
    assert_eq!((request.results.each[Slo::Ttft], record.proxy_lag), (Some(Slow), ms(0)));

    let mut request = paused(110, 900);
    request.send(STREAM).head(5, 200).chunk(100, WORD).chunk(900, WORD).chunk(920, WORD);
    request.chunk(1500, WORD).end(1500, Event::ClientDisconnected);
    assert_eq!(request.results.each[Slo::MaxGap], Some(Slow));
}

#[test]
fn a_lag_of_up_to_a_tenth_leaves_a_sample_in() {
    let is_reliable = |lag| Sample { value: ms(1000), lag: ms(lag) }.is_reliable();
    assert_eq!([0, 100, 101].map(is_reliable), [true, true, false]);
}
