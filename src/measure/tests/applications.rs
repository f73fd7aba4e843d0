//! Streams in no dialect. The scripts are written as in [`super::dialects`].

use super::dialects::{assert_ok, counts, play_sse};
use super::*;

#[test]
fn any_event_is_a_token_unless_its_kind_or_its_empty_strings_say_otherwise() {
    let script = r#"
        - {"type":"ping"}
        - {"event":"keep-alive","at":"noon"}
        - {"event_type":"stream-start","generation_id":"g"}
        - {"type":"STEP_STARTED","stepName":"plan"}
        - {"type":"start-step"}
        - {}
        r {"type":"reasoning-delta","id":"0","delta":"a"}
        - {"type":"text-delta","id":"0","delta":""}
        - {"model_name":"m","response":"","p":"abc"}
        a {"type":"text-delta","id":"0","delta":"b"}
        a {"chunk":1}
        - {"type":"text-delta","id":"0","index":1,"delta":null,"created_at":1.5}
        - {"type":"abort","reason":"a"}
        a plain
        t {"type":"TOOL_CALL_ARGS","delta":"{"}
        - {"type":"tool-output-error","errorText":"no such file"}
        - {"type":"text-end","id":"0"}
        - [DONE]"#;
    assert_ok(&play_sse("sse", script), [None, None, Some(5), None]);
}

#[test]
fn the_kind_may_be_the_sse_name() {
    let named = |name, data| format!("event: {name}\n{}", sse(data));
    let mut response = TestResponse::to("/runs", &[("content-type", SSE)]);
    response.read(1.0, named("thread.run.in_progress", r#"{"instructions":"a"}"#));
    response.read(2.0, named("ping", "noon"));
    response.read(
        3.0,
        named(
            "thread.run.failed",
            r#"{"status":"failed","last_error":{"code":"rate_limit_exceeded"}}"#,
        ),
    );
    let measured = response.end();
    assert_eq!((measured.content_end, measured.ttft()), (ContentEnd::Failed, None));
    assert_eq!(measured.error.unwrap().reason(None), ErrorReason::RateLimit);
}

#[test]
fn a_failure_is_told_by_its_kind_or_its_finish_reason() {
    for event in [
        r#"{"type":"RUN_ERROR","message":"a"}"#,
        r#"{"event":"error","status":500}"#,
        r#"{"event_type":"stream-end","finish_reason":"ERROR"}"#,
        r#"{"text":"","meta_info":{"finish_reason":{"type":"abort"}}}"#,
    ] {
        assert_eq!(
            play_sse("sse", &format!("- {event}")).content_end,
            ContentEnd::Failed,
            "{event}"
        );
    }
}

#[test]
fn counts_are_cumulative_under_either_providers_names() {
    for script in [
        r#"a {"text":"a","meta_info":{"prompt_tokens":9,"completion_tokens":4,"finish_reason":null}}
           a {"text":"ab","meta_info":{"prompt_tokens":9,"completion_tokens":12,"finish_reason":{"type":"length"}}}"#,
        r#"a {"output":{"text":"a","finish_reason":"null"},"usage":{"input_tokens":9,"output_tokens":4}}
           - {"output":{"text":"","finish_reason":"stop"},"usage":{"input_tokens":9,"output_tokens":12}}"#,
        r#"a {"type":"transcript.text.delta","delta":"a"}
           - {"type":"transcript.text.done","text":"a","usage":{"input_tokens":9,"output_tokens":12}}"#,
    ] {
        let measured = play_sse("sse", script);
        assert_eq!(
            (measured.content_end, counts(&measured)),
            (ContentEnd::Finished, [Some(9), None, Some(12), None])
        );
    }
}

#[test]
fn no_token_is_expected_after_the_whole_generation_has_closed() {
    let is_waiting = |kind: &str| {
        let mut response = TestResponse::to("/run", &[("content-type", SSE)]);
        response.read(1.0, sse(&format!(r#"{{"type":"{kind}"}}"#)));
        response.observer.token_wait(ms(9.0)).is_some()
    };
    assert_eq!(["finish", "RUN_FINISHED", "message_end"].map(is_waiting), [false; 3]);
    assert_eq!(["finish-step", "TEXT_MESSAGE_END", "node_finished"].map(is_waiting), [true; 3]);
}

#[test]
fn one_late_image_is_not_a_buffered_answer() {
    let image =
        format!(r#"{{"type":"image_generation.partial_image","b64_json":"{}"}}"#, "A".repeat(9999));
    let measured =
        TestResponse::to("/images", &[("content-type", SSE)]).read(5000.0, sse(&image)).end();
    assert_eq!((measured.token_events, measured.delivery), (Some(1), Some(Delivery::Undetermined)));
}

#[test]
fn an_event_name_alone_does_not_select_a_dialect() {
    for opening in [
        r#"{"type":"message_start","message":{"role":"assistant"}}"#,
        r#"{"type":"message-start","id":"1"}"#,
        r#"{"event_type":"step.start","step":"plan"}"#,
    ] {
        let script = format!("- {opening}\na {}", r#"{"type":"message_delta","delta":"a"}"#);
        assert_eq!(play_sse("sse", &script).content_end, ContentEnd::Unknown, "{opening}");
    }
}

#[test]
fn a_whole_reply_may_have_its_counts_and_its_finish_reason_in_meta_info() {
    let reply =
        r#"{"text":"a","meta_info":{"finish_reason":{"type":"abort"},"completion_tokens":4}}"#;
    let (request, headers) =
        (request_info("/generate", "{}"), [("content-type", "application/json")]);
    let measured =
        TestResponse::with(&request, &headers, MeasureOptions::default()).read(1.0, reply).end();
    assert_eq!((measured.content_end, measured.usage.output), (ContentEnd::Failed, Some(4)));
}
