//! What each provider's events mean. A script has one event on each line, after a mark for what
//! it holds: `-` nothing, `r` reasoning, `a` answer or `t` a tool call.

use base64::Engine as _;

use super::*;

/// Input, cached, output and reasoning tokens.
fn counts(measured: &Measurements) -> [Option<u64>; 4] {
    let Usage { input, cached, output, reasoning } = measured.usage;
    [input, cached, output, reasoning]
}

/// Plays a script, and checks that exactly the marked events are tokens of their kinds.
#[track_caller]
fn play(
    content_type: &str,
    frame: fn(&str) -> Vec<u8>,
    dialect: &str,
    script: &str,
) -> Measurements {
    let events: Vec<_> = script.trim().lines().map(|line| line.trim().split_at(2)).collect();
    let at = |index: usize| 10.0 * (index + 1) as f64;
    // The path suggests no dialect.
    let mut response = TestResponse::to("/anywhere", &[("content-type", content_type)]);
    for (index, (mark, event)) in events.iter().enumerate() {
        let before = response.observed.len();
        response.read(at(index), frame(event));
        assert_eq!(response.observed.len() > before, *mark != "- ", "{event}");
    }
    let measured = response.end();
    let answer = events.iter().position(|(mark, _)| matches!(*mark, "a " | "t "));
    assert_eq!(measured.time_to_answer(), answer.map(|index| ms(at(index))));
    assert_eq!((measured.dialect, measured.unmeasured), (Some(dialect), None));
    measured
}

#[track_caller]
fn play_sse(dialect: &str, script: &str) -> Measurements {
    play(SSE, |event| sse(event).into(), dialect, script)
}

fn invoke(event: &str) -> Vec<u8> {
    let bytes = base64::prelude::BASE64_STANDARD.encode(event);
    aws_event("chunk", &format!(r#"{{"bytes":"{bytes}","p":"abc"}}"#))
}

#[track_caller]
fn assert_ok(measured: &Measurements, expected: [Option<u64>; 4]) {
    assert_eq!((measured.content_end, counts(measured)), (ContentEnd::Finished, expected));
}

#[test]
fn openai_chat_and_its_variants() {
    let script = r#"
        - {"choices":[],"prompt_filter_results":[{}]}
        - {"choices":[{"delta":{"role":"assistant","content":null,"refusal":""}}]}
        r {"choices":[{"delta":{"reasoning":"a","reasoning_details":[{"text":"a"}]}}]}
        - {"choices":[{"delta":{"reasoning_details":[{"signature":"x"}]}}]}
        r {"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"text":"b"}]}]}}]}
        a {"choices":[{"delta":{"content":[{"type":"text","text":"c"}]}}]}
        a {"choices":[{"delta":{"audio":{"data":"AAAA"}}}]}
        t {"choices":[{"delta":{"tool_calls":[{"function":{"name":"f","arguments":""}}]}}]}
        - {"choices":[{"delta":{},"finish_reason":"stop"}],"x_groq":{"usage":{"prompt_tokens":9}}}
        - {"usage":{"prompt_tokens":9,"completion_tokens":5,"total_tokens":21,"prompt_cache_hit_tokens":4,"completion_tokens_details":{"reasoning_tokens":7}}}"#;
    assert_ok(&play_sse("openai-chat", script), [9, 4, 12, 7].map(Some));
}

#[test]
fn think_tags_may_be_split_anywhere() {
    let script = r#"
        r {"choices":[{"delta":{"content":"<th"}}]}
        r {"choices":[{"delta":{"content":"ink>so <</"}}]}
        r {"choices":[{"delta":{"content":"think>"}}]}
        a {"choices":[{"delta":{"content":"Yes <think>"}}]}
        - [DONE]"#;
    assert_ok(&play_sse("openai-chat", script), [None, None, Some(4), None]);
}

#[test]
fn openai_completions() {
    let script = r#"
        - {"choices":[{"text":""}]}
        a {"choices":[{"text":"a","finish_reason":"length"}],"usage":{"prompt_tokens":2,"completion_tokens":1}}"#;
    assert_ok(&play_sse("openai-completions", script), [Some(2), None, Some(1), None]);
}

#[test]
fn openai_responses() {
    let script = r#"
        - {"type":"response.created","response":{"model":"m-1","error":null}}
        - {"type":"response.output_item.added","item":{"type":"reasoning"}}
        r {"type":"response.reasoning_summary_text.delta","delta":"a"}
        t {"type":"response.output_item.added","item":{"type":"function_call","name":"f"}}
        t {"type":"response.function_call_arguments.delta","delta":"{"}
        a {"type":"response.output_text.delta","delta":"b"}
        - {"type":"response.output_text.done","text":"b"}
        - {"type":"response.of_the_future.delta","delta":"c"}
        - {"type":"response.incomplete","response":{"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":4},"output_tokens":12,"output_tokens_details":{"reasoning_tokens":7}}}}"#;
    let measured = play_sse("openai-responses", script);
    assert_ok(&measured, [9, 4, 12, 7].map(Some));
    assert_eq!(measured.response_model.unwrap(), "m-1");
}

const ANTHROPIC: &str = r#"
    - {"type":"message_start","message":{"usage":{"input_tokens":2,"cache_read_input_tokens":4,"cache_creation_input_tokens":3,"output_tokens":1}}}
    - {"type":"ping"}
    r {"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"a"}}
    - {"type":"content_block_delta","delta":{"type":"signature_delta","signature":"x"}}
    - {"type":"content_block_delta","delta":{"type":"compaction_delta","content":"x"}}
    a {"type":"content_block_delta","delta":{"type":"text_delta","text":"b"}}
    t {"type":"content_block_start","content_block":{"type":"tool_use","name":"f"}}
    - {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":12}}
    - {"type":"message_stop"}"#;

#[test]
fn anthropic_direct_and_through_bedrock() {
    assert_ok(&play_sse("anthropic", ANTHROPIC), [Some(9), Some(4), Some(12), None]);
    assert_ok(&play(AWS, invoke, "bedrock", ANTHROPIC), [Some(9), Some(4), Some(12), None]);
}

#[test]
fn gemini() {
    let script = r#"
        r {"candidates":[{"content":{"parts":[{"text":"a","thought":true}]}}],"usageMetadata":{"promptTokenCount":11,"thoughtsTokenCount":7}}
        - {"candidates":[{"content":{"parts":[{"text":"","thoughtSignature":"x"}]}}]}
        t {"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":{}}}]}}]}
        a {"candidates":[{"content":{"parts":[{"text":"b"}]},"finishReason":1}],"usageMetadata":{"candidatesTokenCount":5}}
        - {"usageMetadata":{"promptTokenCount":9,"cachedContentTokenCount":4}}"#;
    assert_ok(&play_sse("gemini", script), [9, 4, 12, 7].map(Some));
}

#[test]
fn bedrock_converse_and_nova() {
    let script = r#"
        - messageStart {"role":"assistant"}
        r contentBlockDelta {"delta":{"reasoningContent":{"text":"a"}}}
        - contentBlockDelta {"delta":{"reasoningContent":{"signature":"x"}}}
        a contentBlockDelta {"delta":{"text":"b"}}
        t contentBlockStart {"start":{"toolUse":{"name":"f"}}}
        t contentBlockDelta {"delta":{"toolUse":{"input":"{"}}}
        - messageStop {"stopReason":"tool_use"}
        - metadata {"usage":{"inputTokens":2,"cacheReadInputTokens":4,"cacheWriteInputTokens":3,"outputTokens":12}}"#;
    let converse =
        |line: &str| line.split_once(' ').map(|(name, json)| aws_event(name, json)).unwrap();
    let nova = |line: &str| invoke(&format!("{{\"{}}}", line.replacen(' ', "\":", 1)));
    for frame in [converse, nova] {
        assert_ok(&play(AWS, frame, "bedrock", script), [Some(9), Some(4), Some(12), None]);
    }
}

#[test]
fn bedrock_invoke_for_other_models() {
    let script = r#"
        a {"outputText":"a"}
        a {"generation":"b"}
        a {"outputs":[{"text":"c"}]}
        a {"choices":[{"delta":{"content":"d"}}]}
        a {"choices":[{"message":{"content":"d"}}]}
        a {"text":"e","amazon-bedrock-invocationMetrics":{"inputTokenCount":9,"outputTokenCount":12}}"#;
    assert_ok(&play(AWS, invoke, "bedrock", script), [Some(9), None, Some(12), None]);
}

#[test]
fn ollama() {
    let script = r#"
        r {"message":{"content":"","thinking":"a"},"done":false}
        a {"response":"b","done":false}
        t {"message":{"tool_calls":[{"function":{"name":"f","arguments":{"x":1}}}]},"done":false}
        - {"message":{"content":""},"done":true,"prompt_eval_count":9,"eval_count":12}"#;
    let measured =
        play("application/x-ndjson", |line| format!("{line}\n").into(), "ollama", script);
    assert_ok(&measured, [Some(9), None, Some(12), None]);
}

#[test]
fn cohere() {
    let script = r#"
        - {"type":"message-start","delta":{"message":{"content":[],"tool_plan":""}}}
        r {"type":"tool-plan-delta","delta":{"message":{"tool_plan":"a"}}}
        t {"type":"tool-call-start","delta":{"message":{"tool_calls":{"function":{"name":"f"}}}}}
        a {"type":"content-delta","delta":{"message":{"content":{"text":"b"}}}}
        - {"type":"message-end","delta":{"usage":{"billed_units":{"input_tokens":1},"cached_tokens":4,"tokens":{"input_tokens":9,"output_tokens":12.0,"reasoning_tokens":7}}}}"#;
    assert_ok(&play_sse("cohere", script), [9, 4, 12, 7].map(Some));
}

#[test]
fn tgi() {
    let script = r#"
        a {"token":{"text":"a","special":false},"generated_text":null}
        - {"token":{"text":"</s>","special":true},"generated_text":"a","details":{"generated_tokens":2,"input_length":9}}"#;
    assert_ok(&play_sse("tgi", script), [Some(9), None, Some(2), None]);
}

#[test]
fn llama_cpp() {
    let script = r#"
        - {"content":"","stop":false,"prompt_progress":{"total":9}}
        a {"content":"a","stop":false,"tokens_predicted":1}
        - {"content":"","stop":true,"tokens_predicted":2,"tokens_evaluated":9,"timings":{"cache_n":4}}"#;
    assert_ok(&play_sse("llama-cpp", script), [Some(9), Some(4), Some(2), None]);
}

#[test]
fn in_an_unknown_dialect_every_event_is_a_token() {
    assert_ok(
        &play_sse("sse", "a {\"chunk\":1}\n a plain\n - [DONE]"),
        [None, None, Some(2), None],
    );
}

#[test]
fn an_error_inside_a_200_is_no_success() {
    for (opening, error) in [
        (WORD, "data: {\"error\":{\"message\":\"x\"}}\n\ndata: [DONE]\n\n"),
        (WORD, "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"error\"}]}\n\n"),
        (WORD, "event: error\ndata: x\n\n"),
        (WORD, "error: {\"code\":500}\n\n"),
        ("", "data: {\"type\":\"response.failed\",\"response\":{}}\n\n"),
        ("", "data: {\"type\":\"message-end\",\"delta\":{\"finish_reason\":\"ERROR\"}}\n\n"),
        ("data: {\"candidates\":[]}\r\n\r\n", "{\n  \"error\": {\n    \"code\": 499\n  }\n}\n"),
        (
            "data: {\"token\":{\"text\":\"a\"}}\n\n",
            "data: {\"error\":\"x\",\"error_type\":\"y\"}\n\n",
        ),
    ] {
        let measured = TestResponse::to("/", &[("content-type", SSE)])
            .read(1.0, opening)
            .read(2.0, error)
            .end();
        assert_eq!(measured.content_end, ContentEnd::Failed, "{error}");
    }
    let exception = aws(&[(":message-type", "exception")], "{}");
    let measured = TestResponse::to("/", &[("content-type", AWS)]).read(1.0, exception).end();
    assert_eq!(measured.content_end, ContentEnd::Failed);
}

#[test]
fn a_whole_reply_has_usage_and_no_ttft() {
    let long = "x".repeat(100_000);
    for (dialect, members) in [
        ("openai-chat", r#""usage":{"prompt_tokens":9,"completion_tokens":12}"#),
        (
            "openai-responses",
            r#""object":"response","usage":{"input_tokens":9,"output_tokens":12}"#,
        ),
        ("anthropic", r#""type":"message","usage":{"input_tokens":9,"output_tokens":12}"#),
        ("gemini", r#""usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":12}"#),
        ("bedrock", r#""usage":{"inputTokens":9,"outputTokens":12}"#),
        ("ollama", r#""prompt_eval_count":9,"eval_count":12"#),
        ("cohere", r#""usage":{"tokens":{"input_tokens":9,"output_tokens":12}}"#),
        ("tgi", r#""generated_text":"a","details":{"input_length":9,"generated_tokens":12}"#),
        ("llama-cpp", r#""tokens_evaluated":9,"tokens_predicted":12"#),
    ] {
        let headers = [("content-type", "application/json")];
        let mut response =
            TestResponse::with(&request_info("/", "{}"), &headers, MeasureOptions::default());
        let measured = response.read(900.0, format!(r#"{{"output":"{long}",{members}}}"#)).end();
        assert_ok(&measured, [Some(9), None, Some(12), None]);
        assert_eq!(
            (measured.dialect, measured.ttft(), measured.streamed),
            (Some(dialect), None, false)
        );
    }
}

#[test]
fn a_whole_reply_can_fail_but_a_stored_one_neither_fails_nor_counts_again() {
    let read = |path, body| {
        let mut response = TestResponse::with(
            &request_info(path, body),
            &[("content-type", "application/json")],
            MeasureOptions::default(),
        );
        let measured = response
            .read(1.0, r#"{"object":"response","error":{"code":1},"usage":{"input_tokens":9}}"#)
            .end();
        (measured.content_end, measured.usage.input)
    };
    assert_eq!(read("/v1/responses", "{}"), (ContentEnd::Failed, Some(9)));
    assert_eq!(read("/v1/responses/id", ""), (ContentEnd::Finished, None));
}

#[test]
fn heartbeats_are_no_tokens_and_a_dialect_that_shows_late_is_still_read() {
    let after = |opening| {
        TestResponse::chat()
            .paced(1.0, 1.0, 20, &sse(opening))
            .read(500.0, WORD)
            .read(500.0, usage(30, 0))
            .done()
    };
    let measured = after(r#"{"type":"heartbeat"}"#);
    assert_eq!((measured.ttft(), measured.unmeasured), (Some(ms(500.0)), None));
    let measured = after(r#"{"queue":1}"#);
    assert_eq!(
        (measured.usage.output, measured.unmeasured),
        (Some(30), Some(Unmeasured::UnknownFormat))
    );
}

#[test]
fn usage_may_come_in_headers() {
    let headers = [
        ("content-type", "application/json"),
        ("x-amzn-bedrock-input-token-count", "9"),
        ("x-amzn-bedrock-output-token-count", "12"),
    ];
    let mut response = TestResponse::with(
        &request_info("/model/m/invoke", "{}"),
        &headers,
        MeasureOptions::default(),
    );
    assert_ok(&response.read(1.0, r#"{"generation":"a"}"#).end(), [Some(9), None, Some(12), None]);
}
