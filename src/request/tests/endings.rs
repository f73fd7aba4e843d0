//! The cause of each kind of failure, and what the end of a generation settles.

use ErrorReason::{Auth, BadRequest, Network, Proxy, Quota, RateLimit, Server, Timeout};
use SloResult::{Error, Met, Slow, Throttled};
use serde_json::json;

use super::*;
use crate::measure::ErrorReason;

fn cause(record: &RequestRecord) -> (Option<ErrorReason>, &str) {
    (record.error_reason, record.error_type.as_deref().unwrap_or_default())
}

#[test]
fn an_error_status_has_a_reason_and_its_body_has_the_type() {
    let quoting =
        format!(r#"{{"error":{{"message":"{}","code":"too_long"}}}}"#, "x".repeat(99_999));
    for (status, body, reason, name) in [
        (
            401,
            r#"{"error":{"type":"invalid_request_error","code":"invalid_api_key"}}"#,
            Auth,
            "invalid_api_key",
        ),
        (403, "<html>", Auth, ""),
        (
            400,
            r#"[{"error":{"code":400,"status":"INVALID_ARGUMENT","details":[{"reason":"API_KEY_INVALID"}]}}]"#,
            Auth,
            "INVALID_ARGUMENT",
        ),
        (402, "", Quota, ""),
        (429, r#"{"error":{"code":"insufficient_quota"}}"#, Quota, "insufficient_quota"),
        (
            400,
            r#"{"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low."}}"#,
            Quota,
            "invalid_request_error",
        ),
        (429, r#"data: {"error":{"code":429}}"#, RateLimit, "429"),
        (400, &quoting, BadRequest, "too_long"),
        (404, r#"{"error":"model x not found"}"#, BadRequest, ""),
        (422, r#"{"error":"a message","error_type":"validation"}"#, BadRequest, "validation"),
        (400, r#"{"error":{"code":"a message, in the wrong place"}}"#, BadRequest, ""),
        (400, r#"cannot parse {"code":"from_the_prompt"}"#, BadRequest, ""),
        (400, r#"{"code":"provider_quota_exceeded"}"#, Quota, "provider_quota_exceeded"),
        (408, "", Timeout, ""),
        (
            529,
            r#"{"type":"error","error":{"type":"overloaded_error"}}"#,
            Server,
            "overloaded_error",
        ),
    ] {
        let mut request = TestRequest::new("");
        let record = request.send(STREAM).head(5, status).chunk(5, body).end(5, Event::ResponseEnd);
        assert_eq!((cause(&record), record.unmeasured), ((Some(reason), name), None), "{status}");
    }
    let mut request = TestRequest::new("");
    request.send(STREAM).head_with(5, 429, "x-amzn-errortype", "ThrottlingException:http://a/");
    let record = request.chunk(5, r#"{"message":"a"}"#).end(5, Event::ResponseEnd);
    assert_eq!(cause(&record), (Some(RateLimit), "ThrottlingException"));
}

#[test]
fn what_a_provider_says_of_an_error_outranks_its_status() {
    let capped = |whose| {
        let message = format!("You have reached your specified {whose}API usage limits.");
        json!({"error": {"type": "invalid_request_error", "message": message}})
    };
    let tier = json!({"error_code": "enforced_spend_limit_reached"});
    let code = |code| json!({"error": {"code": code, "type": "invalid_request_error"}});
    let kind = |kind| json!({"error": {"type": kind}});
    for (status, aws_name, body, reason) in [
        (400, "", capped(""), Quota),
        (400, "", capped("workspace "), Quota),
        (429, "", json!({"error": {"type": "rate_limit_error", "details": tier}}), Quota),
        (400, "", code("blocked_api_access"), Quota),
        (498, "", code("capacity_exceeded"), RateLimit),
        (400, "", json!({"code": "invalid-argument", "error": "Incorrect API key: x"}), Auth),
        (400, "ThrottlingException", json!({}), RateLimit),
        (400, "ServiceQuotaExceededException", json!({}), RateLimit),
        (424, "ModelError", json!({"OriginalStatusCode": 0}), Server),
        (424, "ModelError", json!({"OriginalStatusCode": 429}), RateLimit),
        (424, "ModelErrorException", json!({"originalStatusCode": 400}), BadRequest),
        (424, "", json!({"error": "failed", "error_type": "generation"}), Server),
        (408, "ModelTimeoutException", json!({}), Timeout),
        (500, "", code("rate_limit_exceeded"), RateLimit),
        // A general name does not overrule a status, and a 5xx is never the caller's fault.
        (404, "", kind("server_error"), BadRequest),
        (502, "", json!({"error": {"code": 404}}), Server),
        (503, "", code("authentication_service_unavailable"), Server),
        (401, "", kind("invalid_request_error"), Auth),
        (429, "", kind("server_error"), RateLimit),
        (503, "", code("model_not_found"), Server),
    ] {
        let mut request = TestRequest::new(TIGHT);
        request.send(STREAM).head_with(5, status, "x-amzn-errortype", aws_name);
        let record = request.chunk(5, &body.to_string()).end(5, Event::ResponseEnd);
        assert_eq!(record.error_reason, Some(reason), "{status} {aws_name} {body}");
        let result = match reason {
            Auth | BadRequest => None,
            Quota | RateLimit => Some(Throttled),
            _ => Some(Error),
        };
        assert_eq!(request.results.each[Slo::Ttft], result, "{status} {aws_name} {body}");
    }
}

#[test]
fn each_code_of_a_failed_response_has_its_reason() {
    let about_the_input = "invalid_prompt data_residency_mismatch bio_policy invalid_image \
        misalignment_policy_violation invalid_image_format invalid_base64_image invalid_image_url \
        image_too_large image_too_small image_parse_error image_content_policy_violation \
        invalid_image_mode image_file_too_large unsupported_image_media_type empty_image_file \
        failed_to_download_image image_file_not_found";
    for (codes, reason) in
        [(about_the_input, BadRequest), ("server_error vector_store_timeout", Server)]
    {
        for code in codes.split(' ') {
            let failed = json!({"type": "response.failed", "response": {"error": {"code": code}}});
            let mut request = TestRequest::new("");
            request.send(STREAM).head(5, 200).chunk(9, &sse(&failed.to_string()));
            assert_eq!(cause(&request.end(9, Event::ResponseEnd)), (Some(reason), code));
        }
    }
}

#[test]
fn an_error_event_is_graded_like_the_status_that_it_stands_for() {
    let failed = |code| {
        sse(&format!(r#"{{"type":"response.failed","response":{{"error":{{"code":"{code}"}}}}}}"#))
    };
    let gemini = sse(r#"{"candidates":[]}"#);
    for (events, reason, name, result) in [
        (failed("context_length_exceeded"), BadRequest, "context_length_exceeded", None),
        (failed("rate_limit_exceeded"), RateLimit, "rate_limit_exceeded", Some(Throttled)),
        (failed("insufficient_quota"), Quota, "insufficient_quota", Some(Throttled)),
        (failed("invalid_token"), Auth, "invalid_token", None),
        (failed("ENOTFOUND"), Server, "ENOTFOUND", Some(Error)),
        (failed("invalid_model_output"), Server, "invalid_model_output", Some(Error)),
        (failed("unheard_of"), Server, "unheard_of", Some(Error)),
        (sse(r#"{"error":{"type":"BadRequestError","code":503}}"#), Server, "BadRequestError", Some(Error)),
        ("event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"rate_limit_error\"}}\n\n".into(), RateLimit, "rate_limit_error", Some(Throttled)),
        ("error: {\"code\":400,\"type\":\"exceed_context_size_error\"}\n\n".into(), BadRequest, "exceed_context_size_error", None),
        (gemini + "{\n  \"error\": {\n    \"code\": 429,\n  }\n}\n", RateLimit, "429", Some(Throttled)),
        (sse(r#"{"error":"a message"}"#), Server, "", Some(Error)),
    ] {
        let mut request = TestRequest::new(TIGHT);
        let record = request.send(STREAM).head(5, 200).chunk(9, &events).end(9, Event::ResponseEnd);
        assert_eq!((record.outcome, cause(&record)), (Outcome::StreamError, (Some(reason), name)));
        assert_eq!(request.results.each[Slo::Ttft], result, "{events}");
    }
}

#[test]
fn a_failure_that_the_provider_does_not_report_has_the_proxys_own_cause() {
    let text = String::new;
    for (error, expected) in [
        (RequestError::UpstreamUnresolved(text()), (Some(Network), "dns")),
        (RequestError::UpstreamUnreachable(text()), (Some(Network), "connect")),
        (RequestError::UpstreamTls(text()), (Some(Network), "tls")),
        (RequestError::UpstreamFailed(text()), (Some(Network), "reset")),
        (RequestError::ConnectTimeout(ms(1)), (Some(Timeout), "connect_timeout")),
        (RequestError::Overloaded(1), (Some(Proxy), "overloaded")),
        (RequestError::NoRoute, (Some(BadRequest), "no_route")),
        (RequestError::UploadTimeout, (None, "upload_timeout")),
    ] {
        assert_eq!(
            cause(&TestRequest::new("").read_body(STREAM).end(5, Event::Error(error))),
            expected
        );
    }
    for (last, expected) in [
        (Event::Tick, (Some(Timeout), "idle_timeout")),
        (Event::ResponseBodyFailed, (Some(Network), "reset")),
        (Event::ResponseEnd, (Some(Server), "incomplete_response")),
        (Event::Shutdown, (Some(Proxy), "shutdown")),
        (Event::ClientDisconnected, (None, "")),
    ] {
        let mut request = TestRequest::new("idle_timeout: 1s");
        assert_eq!(
            cause(&request.send(STREAM).head(5, 200).chunk(9, WORD).end(2000, last)),
            expected
        );
    }
}

#[test]
fn a_finish_reason_may_say_that_the_server_broke_off_in_a_stream_or_a_whole_reply() {
    for (reason, outcome) in [
        ("abort", Outcome::StreamError),
        ("Insufficient_System_Resource", Outcome::StreamError),
        ("server_timeout", Outcome::StreamError),
        ("content_filter", Outcome::Ok),
        ("unheard_of", Outcome::Ok),
    ] {
        let mut stream = TestRequest::new("");
        stream
            .send(STREAM)
            .head(5, 200)
            .chunk(9, &[WORD, &FINISH.replace("stop", reason), DONE].concat());
        let text = r#"\"finish_reason\": \"error\" "#.repeat(999);
        let document = format!(
            r#"{{"choices":[{{"finish_reason" : "{reason}","message":{{"content":"{text}"}}}}]}}"#
        );
        let mut whole = TestRequest::new("");
        whole.send("{}").json_head(5, 200).chunk(9, &document);
        for record in [stream, whole].map(|mut request| request.end(9, Event::ResponseEnd)) {
            assert_eq!((record.outcome, record.finish_reason.as_deref()), (outcome, Some(reason)));
        }
    }
}

#[test]
fn a_whole_reply_fails_by_any_choice_or_by_an_error_but_not_by_a_tools_arguments() {
    let outcome = |path: &str, body| {
        let mut request = TestRequest::to(&format!("POST {path}"), "");
        request.send("{}").json_head(5, 200).chunk(9, body).end(9, Event::ResponseEnd).outcome
    };
    let choices = r#"{"choices":[{"finish_reason":"abort"},{"finish_reason":"stop"}]}"#;
    assert_eq!(outcome("/v1/chat/completions", choices), Outcome::StreamError);
    assert_eq!(outcome("/v1/embeddings", r#"{"error":{"message":"a"}}"#), Outcome::StreamError);
    let call = r#"{"candidates":[{"args":{"finish_reason":"error"},"finishReason":"STOP"}]}"#;
    assert_eq!(outcome("/models/m:generateContent", call), Outcome::Ok);
}

#[test]
fn a_notice_in_the_place_of_a_providers_reply_is_a_failure() {
    let answer = r#"{"message":"ok","choices":[{"finish_reason":"stop"}]}"#;
    for (path, body, reason) in [
        ("/v1/chat/completions", r#"{"message":"Forbidden"}"#, Some(Server)),
        ("/v1/chat/completions", r#"{"code":429,"msg":"Slow down"}"#, Some(RateLimit)),
        (
            "/v1/chat/completions",
            r#"{"base_resp":{"status_code":1008},"choices":null}"#,
            Some(Server),
        ),
        ("/v1/chat/completions", answer, None),
        ("/api/chat", r#"{"message":"Hello"}"#, None),
    ] {
        let mut request = TestRequest::to(&format!("POST {path}"), "");
        request.send(r#"{"model":"m"}"#).json_head(5, 200).chunk(9, body);
        assert_eq!(request.end(9, Event::ResponseEnd).error_reason, reason, "{body}");
    }
}

#[test]
fn a_message_in_the_place_of_a_finish_reason_is_not_logged() {
    let mut request = TestRequest::new("");
    request.send(STREAM).head(5, 200).chunk(9, &FINISH.replace("stop", &"a word ".repeat(10)));
    let record = request.end(9, Event::ResponseEnd);
    assert_eq!((record.outcome, record.finish_reason), (Outcome::Ok, None));
}

#[test]
fn a_200_with_nothing_or_half_a_document_in_it_is_truncated() {
    let outcome = |line, status, body| {
        let mut request = TestRequest::to(line, "");
        request.send("{}").json_head(5, status).chunk(9, body).end(9, Event::ResponseEnd).outcome
    };
    for body in ["", " \r\n\n", r#"{"data":[1,"#] {
        assert_eq!(outcome("POST /v1/embeddings", 200, body), Outcome::Truncated);
    }
    assert_eq!(outcome("POST /jobs", 202, ""), Outcome::Ok);
    assert_eq!(outcome("POST /health", 200, ""), Outcome::Ok);
    assert_eq!(outcome("POST /v1/chat/completions", 200, DONE), Outcome::Ok);
}

#[test]
fn a_grpc_status_other_than_0_is_an_http_error_in_the_head_or_in_the_trailers() {
    let mut request = TestRequest::to("POST /llm.Service/Generate", "");
    let record = request.send("").head_with(5, 200, "grpc-status", "16").end(5, Event::ResponseEnd);
    assert_eq!(
        (record.outcome, cause(&record)),
        (Outcome::HttpError, (Some(Auth), "UNAUTHENTICATED"))
    );
    for (code, outcome) in [(14, Outcome::HttpError), (0, Outcome::Ok)] {
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.into())]);
        let mut request = TestRequest::to("POST /llm.Service/Generate", "");
        request.send("").head_with(5, 200, "content-type", "application/grpc");
        request.on(9, Event::ResponseTrailers(&trailers));
        assert_eq!(request.end(9, Event::ResponseEnd).outcome, outcome);
    }
}

#[test]
fn nothing_after_the_last_event_changes_the_outcome_or_the_results() {
    let gemini =
        sse(r#"{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}]}"#);
    let timeout = Event::Error(RequestError::IdleTimeout(ms(1)));
    for (events, later) in [([WORD, DONE].concat(), [WORD, ERROR].concat()), (gemini, PING.into())]
    {
        for last in [Event::ResponseBodyFailed, Event::Shutdown, timeout.clone()] {
            let mut request = TestRequest::new(TIGHT);
            request.send(STREAM).head(5, 200).chunk(100, &events).on(5000, Event::Tick);
            assert!(!request.is_stalled);
            let record = request.chunk(6000, &later).end(9000, last);
            assert_eq!((record.outcome, record.duration), (Outcome::Ok, ms(100)));
            assert_eq!(request.results.goodput, Some((Met, 1)));
        }
    }
}

#[test]
fn a_finish_reason_on_every_event_does_not_end_the_duration() {
    let gemini =
        sse(r#"{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}]}"#);
    let mut request = TestRequest::new("");
    request.send(STREAM).head(5, 200).chunk(100, &gemini).chunk(500, &gemini).chunk(900, &gemini);
    let record = request.end(900, Event::ResponseEnd);
    assert_eq!((record.outcome, record.duration), (Outcome::Ok, ms(900)));
}

#[test]
fn a_stream_that_stays_open_after_an_error_has_ended_with_it() {
    let mut request = TestRequest::new(TIGHT);
    request.send(STREAM).head(5, 200).chunk(100, &sse(r#"{"error":{"code":400}}"#));
    let record = request.end(9000, Event::ResponseEnd);
    assert_eq!((record.duration, record.stalled, record.slo_missed), (ms(100), false, vec![]));
}

#[test]
fn a_wait_for_the_finish_that_missed_the_slo_is_the_max_gap() {
    let mut request = TestRequest::new(TIGHT);
    request.send(STREAM).head(5, 200).chunk(100, WORD).on(700, Event::Tick).chunk(900, DONE);
    let record = request.end(900, Event::ResponseEnd);
    assert_eq!((record.max_gap, record.slo_missed), (Some(ms(800)), vec![Slo::MaxGap]));
}

#[test]
fn a_hang_in_mid_stream_is_slow_while_it_lasts() {
    let mut request = TestRequest::new(TIGHT);
    request.send(STREAM).head(5, 200).chunk(100, WORD).on(600, Event::Tick);
    assert_eq!(request.results.to_vec(), [Some(Met), None, None, None, None, None]);
    assert_eq!(request.on(601, Event::Tick).results.each[Slo::MaxGap], Some(Slow));
    assert_eq!(request.on(2001, Event::Tick).results.each[Slo::Duration], Some(Slow));

    let mut between_ticks = TestRequest::new(TIGHT);
    between_ticks.send(STREAM).head(5, 200).chunk(100, WORD).chunk(601, WORD).on(700, Event::Tick);
    assert_eq!(between_ticks.results.each[Slo::MaxGap], Some(Slow));
}

#[test]
fn withheld_thinking_is_no_stall_while_it_reports_its_progress() {
    let delta = |fields| sse(&json!({"type": "content_block_delta", "delta": fields}).to_string());
    let mut request = TestRequest::to("POST /v1/messages", "stall_after: 1s");
    request.send(STREAM).head(5, 200);
    for at in [500, 1400, 2300] {
        request.chunk(at, &delta(json!({"thinking": "", "estimated_tokens": 50})));
        assert!(!request.on(at + 899, Event::Tick).is_stalled);
    }
    assert!(request.on(3300, Event::Tick).is_stalled);
    let record = request.chunk(3400, &delta(json!({"text": "a"}))).end(3400, Event::ResponseEnd);
    assert_eq!((record.ttft, record.token_events), (Some(ms(3400)), Some(1)));
}

#[test]
fn gaps_are_confirmed_once_the_stream_cannot_be_buffered_and_never_if_it_was() {
    let mut smooth = TestRequest::new("");
    smooth.send(STREAM).head(5, 200).chunk(1000, WORD).chunk(1100, WORD).on(1100, Event::Tick);
    assert_eq!(smooth.confirmed_gaps, 0);
    assert_eq!(smooth.chunk(1200, WORD).on(1200, Event::Tick).confirmed_gaps, 2);

    for keys in ["", "flag_buffering: false"] {
        let mut buffered = TestRequest::new(keys);
        buffered.send(STREAM).head(5, 200).chunk(1000, &WORD.repeat(99)).on(1500, Event::Tick);
        let record = buffered.end(1500, Event::ResponseEnd);
        assert_eq!((buffered.confirmed_gaps, record.itl_p50), (0, None));
    }
}
