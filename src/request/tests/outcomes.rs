//! Each row of the table of outcomes.

use super::*;
use crate::measure::{ErrorReason, GapEndedBy};

/// The outcome of a stream that has these chunks, and is then ended by `last`.
fn stream(chunks: &[&str], last: Event) -> Outcome {
    let mut request = TestRequest::new("");
    request.send(STREAM).head(5, 200).chunk(10, &chunks.concat());
    request.end(20, last).outcome
}

/// The status and the outcome of a request that fails before it has a response.
fn failure(error: RequestError) -> (Option<u16>, Outcome) {
    let record = TestRequest::new("").read_body(STREAM).end(5, Event::Error(error));
    (record.status, record.outcome)
}

#[test]
fn ok_is_a_complete_response_or_a_client_that_left_after_the_finish_reason() {
    assert_eq!(stream(&[WORD, DONE], Event::ResponseEnd), Outcome::Ok);
    assert_eq!(stream(&[WORD, FINISH], Event::ResponseEnd), Outcome::Ok);
    assert_eq!(stream(&[WORD, FINISH], Event::ClientDisconnected), Outcome::Ok);
    let accepted = TestRequest::new("").send(STREAM).head(5, 202).end(5, Event::ResponseEnd);
    assert_eq!(accepted.outcome, Outcome::Ok);
}

#[test]
fn a_redirect_or_a_204_in_the_place_of_an_answer_is_the_servers_failure() {
    for (status, outcome, error_type) in [
        (301, Outcome::HttpError, "redirect"),
        (303, Outcome::HttpError, "redirect"),
        (204, Outcome::Truncated, "empty_response"),
    ] {
        let mut request = TestRequest::new(TIGHT);
        let record = request.send(STREAM).head(5, status).end(5, Event::ResponseEnd);
        assert_eq!((record.outcome, record.error_type.as_deref()), (outcome, Some(error_type)));
        assert_eq!(record.error_reason, Some(ErrorReason::Server));
        assert_eq!(request.results.goodput, Some((SloResult::Error, 0)));
    }
    let mut moved_page = TestRequest::to("GET /docs", "");
    assert_eq!(moved_page.send("").head(5, 301).end(5, Event::ResponseEnd).outcome, Outcome::Ok);
}

#[test]
fn a_web_page_is_not_an_answer_and_text_that_a_model_may_have_written_is() {
    const PAGE: &str = "\n<!DOCTYPE html><html>Blocked</html>";
    const CHAT: &str = "/v1/chat/completions";
    for (path, content_type, body, is_answer) in [
        (CHAT, "text/html; charset=utf-8", PAGE, false),
        (CHAT, "text/event-stream", PAGE, false),
        (CHAT, "application/json", PAGE, false),
        (CHAT, "text/plain", "<HTML>Blocked", false),
        (CHAT, "text/html", "Blocked by policy", false),
        (CHAT, "application/json", "Blocked by policy", false),
        (CHAT, "application/octet-stream", "ok", false),
        ("/v1/embeddings", "text/html", "<title>Log in</title>", false),
        ("/v1/audio/speech", "text/html", PAGE, false),
        ("/endpoints/m/invocations", "", PAGE, false),
        (CHAT, "text/html", DONE, true),
        (CHAT, "text/html", r#"{"choices":[]}"#, true),
        ("/chat", "text/html", "Hello", true),
        ("/chat", "text/html", "<think>hm</think>Hello", true),
        ("/chat", "text/html", "<b>Hello</b>", true),
        ("/api/chat", "text/plain", PAGE, true),
        ("/v1/images/generations", "image/svg+xml", "<svg/>", true),
    ] {
        for request_body in [STREAM, r#"{"model":"m"}"#] {
            let mut request = TestRequest::to(&format!("POST {path}"), "");
            request.send(request_body).head_with(5, 200, "content-type", content_type);
            let record = request.chunk(9, body).end(9, Event::ResponseEnd);
            let expected = if is_answer {
                (Outcome::Ok, None)
            } else {
                assert_eq!((record.unmeasured, record.ttft), (None, None));
                (Outcome::UpstreamFailed, Some("not_an_answer"))
            };
            assert_eq!((record.outcome, record.error_type.as_deref()), expected, "{path} {body}");
        }
    }
}

#[test]
fn a_response_that_could_not_be_read_is_ok_if_it_is_complete() {
    let mut head = response_head(200);
    head.headers.insert("content-encoding", "lzma".parse().unwrap());
    let mut request = TestRequest::new("");
    request.send(STREAM).on(5, Event::ResponseHead(&head)).chunk(10, WORD);
    assert_eq!(request.end(10, Event::ResponseEnd).outcome, Outcome::Ok);
}

#[test]
fn http_error_is_a_status_of_400_or_more_however_its_body_ends() {
    for last in [Event::ResponseEnd, Event::ResponseBodyFailed, Event::ClientDisconnected] {
        let record = TestRequest::new("").send(STREAM).head(5, 400).end(9, last);
        assert_eq!((record.status, record.outcome), (Some(400), Outcome::HttpError));
    }
}

#[test]
fn stream_error_is_an_error_event_whatever_follows() {
    assert_eq!(stream(&[WORD, ERROR, DONE], Event::ResponseEnd), Outcome::StreamError);
    assert_eq!(stream(&[ERROR], Event::ResponseBodyFailed), Outcome::StreamError);
    assert_eq!(stream(&[ERROR], Event::ClientDisconnected), Outcome::StreamError);
}

#[test]
fn truncated_is_a_broken_connection_or_a_known_dialect_with_no_end() {
    assert_eq!(stream(&[WORD], Event::ResponseBodyFailed), Outcome::Truncated);
    assert_eq!(stream(&[WORD], Event::ResponseEnd), Outcome::Truncated);
}

#[test]
fn client_cancelled_is_a_disconnect_in_any_phase() {
    assert_eq!(stream(&[WORD], Event::ClientDisconnected), Outcome::ClientCancelled);
    let connecting = TestRequest::new("").end(5, Event::ClientDisconnected);
    let awaiting_head = TestRequest::new("").send(STREAM).end(5, Event::ClientDisconnected);
    for record in [connecting, awaiting_head] {
        assert_eq!((record.status, record.outcome), (None, Outcome::ClientCancelled));
    }
}

#[test]
fn a_failure_that_follows_a_broken_upload_is_the_clients() {
    let record = TestRequest::new("").end(5, Event::RequestBodyFailed);
    assert_eq!((record.status, record.outcome), (Some(400), Outcome::ClientCancelled));

    let mut request = TestRequest::new("");
    request.connect(0).on(5, Event::RequestBodyFailed);
    let record = request.end(6, Event::Error(RequestError::UpstreamFailed("reset".into())));
    assert_eq!((record.status, record.outcome), (Some(400), Outcome::ClientCancelled));
    assert!(request.request.error().unwrap().is_clients_fault());

    let mut request = TestRequest::new("");
    let record = request
        .connect(0)
        .head(1, 200)
        .on(5, Event::RequestBodyFailed)
        .end(6, Event::ResponseBodyFailed);
    assert_eq!((record.status, record.outcome), (Some(200), Outcome::ClientCancelled));
}

#[test]
fn timeout_is_the_connect_timeout_or_the_idle_timeout() {
    let day = 86_400_000;
    let connecting = TestRequest::new("").read_body(STREAM).end(day, Event::Tick);
    let streaming = TestRequest::new("").send(STREAM).head(5, 200).end(day, Event::Tick);
    assert_eq!([connecting.outcome, streaming.outcome], [Outcome::Timeout; 2]);
}

#[test]
fn upstream_failed_is_no_connection_or_no_valid_response() {
    use RequestError::{UpstreamFailed, UpstreamTls, UpstreamUnreachable};
    for error in [UpstreamUnreachable, UpstreamTls, UpstreamFailed] {
        assert_eq!(failure(error("cause".into())), (Some(502), Outcome::UpstreamFailed));
    }
}

#[test]
fn rejected_is_any_refusal_by_the_proxy() {
    for (error, status) in [
        (RequestError::NoRoute, 404),
        (RequestError::BadPath, 400),
        (RequestError::ConnectMethod, 405),
        (RequestError::Overloaded(1), 503),
        (RequestError::OutOfDescriptors, 503),
    ] {
        assert_eq!(failure(error), (Some(status), Outcome::Rejected));
    }
}

#[test]
fn shutdown_is_a_request_that_was_open_when_the_drain_ended() {
    assert_eq!(stream(&[WORD], Event::Shutdown), Outcome::Shutdown);
    assert_eq!(
        TestRequest::new("").send(STREAM).end(5, Event::Shutdown).outcome,
        Outcome::Shutdown
    );
}

#[test]
fn the_gap_before_the_end_counts_only_if_the_stream_ended_badly() {
    let max_gap = |last_chunk, last| {
        let mut request = TestRequest::new("");
        request.send(STREAM).head(5, 200).chunk(100, WORD).chunk(110, WORD).chunk(120, WORD);
        let record = request.chunk(120, last_chunk).end(5120, last);
        record.max_gap.zip(record.max_gap_ended_by)
    };
    assert_eq!(max_gap("", Event::ClientDisconnected), Some((ms(5000), GapEndedBy::End)));
    assert_eq!(max_gap(DONE, Event::ResponseEnd), Some((ms(10), GapEndedBy::Answer)));
}
