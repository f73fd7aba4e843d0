//! What each provider's events mean. A script has one event on each line, after a mark for what
//! it holds: `-` nothing, `r` reasoning, `a` answer or `t` a tool call.

use base64::Engine as _;

use super::*;

/// Input, cached, output and reasoning tokens.
pub fn counts(measured: &Measurements) -> [Option<u64>; 4] {
    let Usage { input, cached, output, reasoning, .. } = measured.usage;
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
    assert_eq!(measured.time_to_answer().map(value), answer.map(|index| ms(at(index))));
    assert_eq!((measured.dialect, measured.unmeasured), (Some(dialect), None));
    measured
}

#[track_caller]
pub fn play_sse(dialect: &str, script: &str) -> Measurements {
    play(SSE, |event| sse(event).into(), dialect, script)
}

fn invoke(event: &str) -> Vec<u8> {
    let bytes = base64::prelude::BASE64_STANDARD.encode(event);
    aws_event("chunk", &format!(r#"{{"bytes":"{bytes}","p":"abc"}}"#))
}

#[track_caller]
pub fn assert_ok(measured: &Measurements, expected: [Option<u64>; 4]) {
    assert!(matches!(measured.content_end, ContentEnd::Finished | ContentEnd::EndMarker));
    assert_eq!(counts(measured), expected);
}

#[test]
fn openai_chat_and_its_variants() {
    let script = r#"
        - {"choices":[],"prompt_filter_results":[{}]}
        - {"choices":[{"delta":{"role":"assistant","content":null,"refusal":""}}]}
        r {"choices":[{"delta":{"reasoning":"a","reasoning_details":[{"text":"a"}]}}]}
        - {"choices":[{"delta":{"reasoning_details":[{"signature":"x"}]}}]}
        r {"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"text":"b"}]}]}}]}
        r {"choices":[{"delta":{"reasoning_text":"a"}}]}
        r {"choices":[{"delta":{"content":"","reasoning_steps":[{"type":"web_search"}]}}]}
        r {"choices":[{"delta":{"content":"a","extra_content":{"google":{"thought":true}}}}]}
        t {"choices":[{"delta":{"executed_tools":[{"type":"search","arguments":"{}"}]}}]}
        - {"choices":[{"delta":{"executed_tools":[{"type":"search","arguments":"{}","output":"a"}]}}]}
        a {"choices":[{"delta":{"content":"","images":[{"image_url":{"url":"a"}}]}}]}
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
        t {"type":"response.output_item.added","item":{"type":"computer_call"}}
        - {"type":"response.output_item.done","item":{"type":"computer_call"}}
        a {"type":"response.image_generation_call.partial_image","partial_image_b64":"AAAA"}
        a {"type":"response.output_item.done","item":{"type":"image_generation_call","result":"AAAA"}}
        a {"type":"response.output_text.delta","delta":"b"}
        - {"type":"response.output_text.done","text":"b"}
        - {"type":"response.of_the_future.delta","delta":"c"}
        - {"type":"response.incomplete","response":{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":4},"output_tokens":12,"output_tokens_details":{"reasoning_tokens":7}}}}"#;
    let measured = play_sse("openai-responses", script);
    assert_ok(&measured, [9, 4, 12, 7].map(Some));
    assert_eq!(measured.response_model.unwrap(), "m-1");
    assert_eq!(measured.finish_reason.unwrap(), "max_output_tokens");
}

const ANTHROPIC: &str = r#"
    - {"type":"message_start","message":{"usage":{"input_tokens":2,"cache_read_input_tokens":4,"cache_creation_input_tokens":3,"output_tokens":1}}}
    - {"type":"ping"}
    r {"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"a"}}
    - {"type":"content_block_delta","delta":{"type":"signature_delta","signature":"x"}}
    - {"type":"content_block_delta","delta":{"type":"compaction_delta","content":"x"}}
    a {"type":"content_block_delta","delta":{"type":"text_delta","text":"b"}}
    t {"type":"content_block_start","content_block":{"type":"tool_use","name":"f"}}
    - {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":0,"cache_read_input_tokens":0,"output_tokens":12}}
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
        r {"candidates":[{"content":{"parts":[{"inlineData":{"data":"AAAA"},"thought":true}]}}]}
        t {"candidates":[{"content":{"parts":[{"toolCall":{"toolType":"SEARCH"}}]}}]}
        t {"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":{}}}]}}]}
        a {"candidates":[{"content":{"parts":[{"text":"b"}]},"finishReason":1}],"usageMetadata":{"candidatesTokenCount":5}}
        - {"usageMetadata":{"promptTokenCount":6,"toolUsePromptTokenCount":3,"cachedContentTokenCount":4}}"#;
    assert_ok(&play_sse("gemini", script), [9, 4, 12, 7].map(Some));
    let in_envelope = |chunk: &str| sse(&format!(r#"{{"response":{chunk}}}"#)).into();
    assert_ok(&play(SSE, in_envelope, "gemini", script), [9, 4, 12, 7].map(Some));
}

#[test]
fn gemini_interactions() {
    let script = r#"
        - {"event_type":"interaction.created","interaction":{"status":"in_progress"}}
        - {"event_type":"step.start","step":{"type":"thought"}}
        r {"event_type":"step.delta","delta":{"type":"thought_summary","content":{"text":"a"}}}
        - {"event_type":"step.delta","delta":{"type":"thought_signature","signature":"x"}}
        t {"event_type":"step.delta","delta":{"type":"google_search_call"}}
        - {"event_type":"step.delta","delta":{"type":"google_search_result","text":"x"}}
        t {"event_type":"step.delta","delta":{"type":"arguments_delta","arguments":"{"}}
        a {"event_type":"step.delta","delta":{"type":"text","text":"b"}}
        a {"event_type":"step.delta","delta":{"type":"image","data":"AAAA"}}
        - {"event_type":"step.stop"}
        - {"event_type":"interaction.completed","interaction":{"status":"completed","usage":{"total_input_tokens":6,"total_tool_use_tokens":3,"total_cached_tokens":4,"total_output_tokens":5,"total_thought_tokens":7}}}"#;
    assert_ok(&play_sse("gemini-interactions", script), [9, 4, 12, 7].map(Some));
    let failed = play_sse("gemini-interactions", &script.replace(r#""completed""#, r#""failed""#));
    assert_eq!(failed.content_end, ContentEnd::Failed);
}

#[test]
fn tokens_that_show_only_in_the_total_are_reasoning_unless_they_are_input() {
    for (more, expected) in [
        (r#""cached_tokens":4"#, [Some(9), Some(4), Some(12), Some(7)]),
        (r#""prompt_audio_seconds":1,"num_cached_tokens":4"#, [Some(16), Some(4), Some(5), None]),
        (r#""prompt_audio_seconds":0"#, [Some(16), None, Some(5), None]),
        (r#""reasoning_tokens":0"#, [Some(9), None, Some(5), Some(0)]),
        (r#""reasoning_tokens":2"#, [Some(9), None, Some(5), Some(2)]),
        (r#""reasoning_tokens":6"#, [Some(9), None, Some(11), Some(6)]),
        (r#""cached_tokens":7"#, [Some(16), Some(7), Some(5), None]),
    ] {
        let usage = format!(
            r#"{{"usage":{{"prompt_tokens":9,"completion_tokens":5,"total_tokens":21,{more}}}}}"#
        );
        assert_ok(&TestResponse::chat().read(1.0, WORD).read(2.0, sse(&usage)).done(), expected);
    }
}

#[test]
fn bedrock_converse_and_nova() {
    let script = r#"
        - messageStart {"role":"assistant"}
        r contentBlockDelta {"delta":{"reasoningContent":{"text":"a"}}}
        - contentBlockDelta {"delta":{"reasoningContent":{"signature":"x"}}}
        a contentBlockDelta {"delta":{"text":"b"}}
        a contentBlockDelta {"delta":{"image":{"source":{"bytes":"AAAA"}}}}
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
fn a_bedrock_guardrails_block_is_a_whole_answer() {
    let script = r#"a {"outputText":"No.","inputTextTokenCount":9.0,"totalOutputTextTokenCount":2.0,"amazon-bedrock-guardrailAction":"INTERVENED"}"#;
    assert_ok(&play(AWS, invoke, "bedrock", script), [Some(9), None, Some(2), None]);
}

#[test]
fn a_bedrock_agent_answers_in_plain_text_with_no_end_marker() {
    assert_eq!(play(AWS, invoke, "bedrock", "a High\n a tide").content_end, ContentEnd::Unknown);
    let mut response =
        TestResponse::to("/agents/a/agentAliases/b/sessions/s/text", &[("content-type", AWS)]);
    let measured = response.read(1.0, invoke(r#"{"in":"json"}"#)).end();
    assert_eq!((measured.token_events, measured.content_end), (Some(1), ContentEnd::Unknown));
}

#[test]
fn sagemaker_wraps_its_containers_stream_split_anywhere() {
    let lines =
        "{\"token\":{\"text\":\"a\"}}\n{\"token\":{\"text\":\"b\"},\"generated_text\":\"ab\"}";
    for (inner, dialect) in [(&*[ROLE, WORD, WORD, DONE].concat(), "openai-chat"), (lines, "tgi")] {
        let mut response =
            TestResponse::to("/endpoints/e/invocations-response-stream", &[("content-type", AWS)]);
        for part in inner.as_bytes().chunks(3) {
            response.read(1.0, aws_event("PayloadPart", str::from_utf8(part).unwrap()));
        }
        let measured = response.end();
        assert_eq!((measured.dialect, measured.token_events), (Some(dialect), Some(2)));
        assert_eq!(measured.content_end, ContentEnd::EndMarker);
    }
}

#[test]
fn ollama() {
    let script = r#"
        r {"message":{"content":"","thinking":"a"},"done":false}
        a {"response":"b","done":false}
        t {"message":{"tool_calls":[{"function":{"name":"f","arguments":{"x":1}}}]},"done":false}
        - {"message":{"content":""},"done":true,"prompt_eval_count":9,"prompt_eval_cached_count":4,"eval_count":12}"#;
    let measured =
        play("application/x-ndjson", |line| format!("{line}\n").into(), "ollama", script);
    assert_ok(&measured, [Some(9), Some(4), Some(12), None]);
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
    let exception =
        aws(&[(":message-type", "exception"), (":exception-type", "throttlingException")], "{}");
    let measured = TestResponse::to("/", &[("content-type", AWS)]).read(1.0, exception).end();
    assert_eq!(
        (measured.content_end, measured.error.unwrap().reason(None)),
        (ContentEnd::Failed, ErrorReason::RateLimit)
    );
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
        (
            "gemini-interactions",
            r#""object":"interaction","usage":{"total_input_tokens":9,"total_output_tokens":12}"#,
        ),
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
            (measured.dialect, measured.ttft().map(value), measured.streamed),
            (Some(dialect), None, false)
        );
    }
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
    assert_eq!((measured.ttft().map(value), measured.unmeasured), (Some(ms(500.0)), None));
    let measured = after(r#"{"queue":1}"#);
    assert_eq!(
        (measured.usage.output, measured.unmeasured),
        (Some(30), Some(Unmeasured::UnknownFormat))
    );
}

#[test]
fn usage_may_follow_the_end_marker() {
    let measured = TestResponse::chat().read(1.0, [WORD, DONE, &usage(30, 0)].concat()).end();
    assert_eq!(measured.usage.output, Some(30));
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

#[test]
fn tokens_that_a_gateway_counts_only_as_cache_writes_are_input() {
    for written in [
        r#""cache_creation_input_tokens":50"#,
        r#""prompt_tokens_details":{"cache_write_tokens":50}"#,
    ] {
        let counts_only = r#""prompt_tokens":100,"completion_tokens":5,"total_tokens":155"#;
        let usage = sse(&format!(r#"{{"choices":[],"usage":{{{counts_only},{written}}}}}"#));
        let measured = TestResponse::chat().read(1.0, WORD).read(2.0, usage).done();
        assert_eq!(counts(&measured), [Some(150), None, Some(5), None]);
    }
}

#[test]
fn a_first_event_with_no_choices_may_hold_an_error() {
    let event = sse(r#"{"choices":[],"error":{"code":503}}"#);
    assert_eq!(TestResponse::chat().read(1.0, event).done().content_end, ContentEnd::Failed);
}

#[test]
fn a_compaction_that_is_all_of_a_response_is_its_output() {
    let responses = r#"
        - {"type":"response.output_item.added","item":{"type":"compaction"}}
        - {"type":"response.compaction.compacting"}
        t {"type":"response.output_item.done","item":{"type":"compaction","encrypted_content":"x"}}
        - {"type":"response.completed","response":{}}"#;
    let anthropic = r#"
        - {"type":"content_block_delta","delta":{"type":"compaction_delta","content":"a"}}
        t {"type":"message_delta","delta":{"stop_reason":"compaction"}}
        - {"type":"message_stop"}"#;
    for (dialect, script) in [("openai-responses", responses), ("anthropic", anthropic)] {
        assert_eq!(play_sse(dialect, script).content_end, ContentEnd::EndMarker);
    }
}

#[test]
fn the_model_that_a_response_falls_back_to_is_the_one_that_generated() {
    let script = r#"
        - {"type":"message_start","message":{"type":"message","model":"first"}}
        - {"type":"content_block_start","content_block":{"type":"fallback","to":{"model":"second"}}}
        a {"type":"content_block_delta","delta":{"text":"a"}}"#;
    assert_eq!(play_sse("anthropic", script).response_model.as_deref(), Some("second"));
}
