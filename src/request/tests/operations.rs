//! Which requests are inference, and that the others are not measured.

use Operation::{Embed, Generate, Other};

use super::*;

fn operation(line: &str) -> Operation {
    TestRequest::to(line, "").request.operation()
}

#[track_caller]
fn assert_not_measured(request: &mut TestRequest) {
    assert!(!request.on(60_000, Event::Tick).is_stalled);
    let record = request.end(60_000, Event::ClientDisconnected);
    assert_eq!((record.operation, record.model.as_str()), (Other, "unknown"));
    assert_eq!((record.ttft, record.delivery, record.output_tokens), (None, None, None));
    assert_eq!((request.results.to_vec(), request.confirmed_gaps), (vec![None; 6], 0));
}

#[test]
fn housekeeping_is_known_by_its_method_or_its_path() {
    for line in [
        "OPTIONS /v1/chat/completions",
        "DELETE /v1/responses/r",
        "POST /health/",
        "GET /health/liveliness",
        "GET /metrics",
        "POST /v1/messages/count_tokens",
        "POST /v1/responses/input_tokens",
        "POST /v1beta/models/m:countTokens",
        "POST /v1/projects/p/publishers/anthropic/models/count-tokens:rawPredict",
        "POST /model/m/count-tokens",
        "POST /tokenize",
        "POST /v1/tokenizers/estimate-token-count",
        "POST /v1/files",
        "POST /v1/messages/batches",
        "GET /v1/batches/b/results",
        "POST /v1/responses/r/cancel",
        "POST /api/pull",
        "GET /v1/responses/r?stream=true",
        "GET /v1beta/interactions/i",
        "GET /v1/sessions/s/events/stream",
        "GET /v1/agents/sessions/s/events",
        "GET /v1/sessions/s/threads/t/stream",
        "POST /tools/mcp/",
    ] {
        let mut request = TestRequest::to(line, TIGHT);
        assert_not_measured(request.send(STREAM).head(5, 200).chunk(900, WORD));
        assert_eq!(request.models, [""; 0], "{line}");
    }
}

#[test]
fn a_post_to_a_known_path_is_inference_from_its_head_on() {
    for (path, expected) in [
        ("/v1/embeddings", Embed),
        ("/v2/rerank", Embed),
        ("/api/embed", Embed),
        ("/v1/ranking", Embed),
        ("/api/v1/services/embeddings/text-embedding/text-embedding", Embed),
        ("/endpoints/Qwen-Embedding/invocations", Embed),
        ("/endpoints/health/invocations", Generate),
        ("/api/assistants/a/chat", Generate),
        ("/v1beta/models/m:batchEmbedContents", Embed),
        ("/model/amazon.titan-embed-text-v2%3A0/invoke", Embed),
        ("/v1/publishers/google/models/text-embedding-005:predict", Embed),
        ("/openai/deployments/files/embeddings", Embed),
        ("/openai/deployments/health/chat/completions", Generate),
        ("/openai/deployments/embedded-bot/chat/completions", Generate),
        ("/model/m/invoke", Generate),
        ("/predict", Generate),
        ("/invocations", Generate),
        ("/v2/models/m/infer", Generate),
        ("/inference.GRPCInferenceService/ModelInfer", Generate),
        ("/v1/agents/automations/a/invocations", Other),
        ("/v1/threads/t/messages", Other),
    ] {
        assert_eq!(operation(&format!("POST {path}")), expected, "{path}");
    }
}

/// The record of a POST to an unknown path, which is answered at once.
fn unknown_post(request_body: &str, status: u16, content_type: &str, body: &str) -> RequestRecord {
    let mut request = TestRequest::to("POST /ask", TIGHT);
    request.send(request_body).head_with(5, status, "content-type", content_type).chunk(9, body);
    let record = request.end(9, Event::ResponseEnd);
    if record.operation == Other {
        assert_eq!((request.results.to_vec(), request.models), (vec![None; 6], vec![]));
    }
    record
}

#[test]
fn an_unknown_post_with_a_2xx_is_a_generation_only_if_it_shows_output() {
    let usage = |count| format!(r#"{{"usage":{{"input_tokens":{count},"output_tokens":0}}}}"#);
    for (content_type, body, expected) in [
        ("text/event-stream", WORD, (Generate, Outcome::Ok)),
        ("application/x-ndjson", "{\"text\":\"a\"}\n", (Generate, Outcome::Ok)),
        ("application/json", &usage(7), (Generate, Outcome::Ok)),
        ("audio/pcm", "samples", (Generate, Outcome::Ok)),
        ("text/event-stream", ERROR, (Generate, Outcome::StreamError)),
        ("application/json", &usage(0), (Other, Outcome::Ok)),
        ("application/json", r#"{"id":"x","model":"m"}"#, (Other, Outcome::Ok)),
        ("application/json", "", (Other, Outcome::Ok)),
        ("text/event-stream", PING, (Other, Outcome::Ok)),
        ("text/plain", "ok", (Other, Outcome::Ok)),
        ("text/html", "<html>", (Other, Outcome::Ok)),
    ] {
        let body = if body == WORD { [WORD, DONE].concat() } else { body.to_owned() };
        let record = unknown_post(r#"{"model":"m"}"#, 200, content_type, &body);
        assert_eq!((record.operation, record.outcome), expected, "{body}");
    }
    assert_eq!(unknown_post(STREAM, 200, "application/json", "{}").operation, Generate);
}

#[test]
fn an_unknown_post_gets_its_models_class_before_its_first_token_is_graded() {
    let keys = "slo: {ttft: 1s}, classes: [{name: slow, models: [m], slo: {ttft: 9s}}]";
    let mut request = TestRequest::to("POST /ask", keys);
    request.send(r#"{"model":"m"}"#).head(5, 200).on(2000, Event::Tick).chunk(3000, WORD);
    assert_eq!(request.models, ["m in class 1", "m accepted"]);
    assert_eq!(request.results.each[Slo::Ttft], Some(SloResult::Met));
}

#[test]
fn an_unknown_post_that_fails_is_a_generation_unless_it_is_a_bad_request_with_no_model() {
    for (request_body, status, expected) in [
        ("{}", 503, Generate),
        ("{}", 401, Generate),
        ("{}", 302, Generate),
        (r#"{"model":"m"}"#, 404, Generate),
        ("{}", 404, Other),
    ] {
        let record = unknown_post(request_body, status, "application/json", "{}");
        assert_eq!((record.operation, record.outcome), (expected, Outcome::HttpError), "{status}");
    }
    let mut unanswered = TestRequest::to("POST /ask", TIGHT);
    let record = unanswered.send(r#"{"model":"m"}"#).end(3000, Event::ClientDisconnected);
    assert_eq!((record.operation, &*record.model, record.was_given_up()), (Generate, "m", true));
    assert_eq!(record.slo_missed, [Slo::Duration]);
}

#[test]
fn a_redirect_that_clients_repeat_and_a_job_that_has_not_finished_are_no_generations() {
    for (status, body) in [
        (307, ""),
        (308, ""),
        (200, r#"{"status":"queued"}"#),
        (202, r#"{"status":"in_progress"}"#),
    ] {
        for keys in [TIGHT, "generate_paths: ['*']"] {
            let mut request = TestRequest::to("POST /v1/responses", keys);
            request.send(STREAM).json_head(5, status).chunk(9, body);
            let record = request.end(9, Event::ResponseEnd);
            assert_eq!((record.operation, record.outcome), (Other, Outcome::Ok), "{status}");
            assert_eq!(request.results.to_vec(), [None; 6]);
        }
    }
}

#[test]
fn any_other_get_is_a_generation_only_if_it_is_answered_with_a_stream() {
    let get = || TestRequest::to("GET /ask", TIGHT);
    let record = get().send("").head(5, 200).chunk(90, WORD).end(90, Event::ResponseEnd);
    assert_eq!((record.operation, record.ttft), (Generate, Some(ms(90))));
    let mislabelled = get().send("").json_head(5, 200).chunk(90, WORD).end(90, Event::ResponseEnd);
    assert_eq!((mislabelled.operation, mislabelled.ttft), (Generate, Some(ms(90))));

    assert_not_measured(get().send(""));
    assert_not_measured(get().send("").head(5, 503));
    assert_not_measured(
        get().send("").json_head(5, 200).chunk(9, r#"{"usage":{"completion_tokens":1}}"#),
    );
}

#[test]
fn plain_text_in_answer_to_a_get_is_a_stream_only_if_it_comes_in_several_reads() {
    let get = || {
        let mut request = TestRequest::to("GET /ask", TIGHT);
        request.send("").head_with(5, 200, "content-type", "text/plain").chunk(90, "ok");
        request
    };
    assert_not_measured(&mut get());
    let mut stream = get();
    let record = stream.chunk(120, "ay").end(120, Event::ResponseEnd);
    assert_eq!((record.operation, record.ttft, stream.gaps.len()), (Generate, Some(ms(90)), 1));
    assert_eq!(stream.results.each[Slo::Ttft], Some(SloResult::Met));
}

#[test]
fn json_rpc_is_known_by_a_header_or_by_either_body() {
    let post = || TestRequest::to("POST /tools", TIGHT);
    let result = r#"{"result":{"content":[{"text":"a"}]},"jsonrpc":"2.0"}"#;
    for body in [r#"{"model":"m","jsonrpc":"2.0"}"#, r#" [{"jsonrpc":"2.0"},{}]"#] {
        let mut request = post();
        assert_not_measured(request.send(body).head(5, 200).chunk(900, WORD));
        assert_eq!(request.models, [""; 0]);
    }
    assert_not_measured(post().send("{}").head(5, 200).chunk(9, &sse("")).chunk(900, &sse(result)));
    assert_not_measured(post().send("{}").head_with(5, 200, "mcp-session-id", "s"));
    let record = post().send("{}").json_head(5, 200).chunk(9, result).end(9, Event::ResponseEnd);
    assert_eq!(record.operation, Other);

    let listener = http::Request::get("/events").header("mcp-protocol-version", "1");
    assert_not_measured(
        TestRequest::with_head(Rc::new(policy(TIGHT)), listener).send("").head(5, 200),
    );
    let opening = "event: endpoint\ndata: /messages?session=1\n\n";
    assert_not_measured(TestRequest::to("GET /sse", TIGHT).send("").head(5, 200).chunk(5, opening));
}

#[test]
fn json_rpc_inside_a_prompt_changes_nothing() {
    let mut request = TestRequest::new("");
    request.send(r#"{"tools":[{"jsonrpc":"2.0"}],"prompt":"\"jsonrpc\":\"2.0\""}"#);
    assert_eq!(request.request.operation(), Generate);
}

#[test]
fn a_routes_own_patterns_come_first_and_leave_out_its_prefix() {
    let keys =
        "path_prefix: /p, ignore_paths: ['/feed/*'], generate_paths: [/health, /agent, /feed/x]";
    let operation = |line| TestRequest::to(line, keys).request.operation();
    let lines = ["POST /p/feed/x", "GET /p/health/", "POST /p/p/feed/chat"];
    assert_eq!(lines.map(operation), [Other, Generate, Generate]);

    let mut agent = TestRequest::to("POST /p/agent", keys);
    agent
        .send(r#"{"jsonrpc":"2.0"}"#)
        .head(5, 200)
        .chunk(90, &sse(r#"{"jsonrpc":"2.0","result":"a"}"#));
    assert_eq!(agent.end(90, Event::ResponseEnd).ttft, Some(ms(90)));
}

#[test]
fn a_path_that_suggests_a_dialect_costs_no_false_miss_and_no_truncation() {
    let mut triton = TestRequest::to("POST /v2/models/m/generate_stream", TIGHT);
    triton.send("{}").head(5, 200);
    for at in [100, 500, 900, 1300] {
        triton.chunk(at, &sse(r#"{"text_output":"a"}"#)).on(at + 300, Event::Tick);
    }
    assert!(!triton.is_stalled);
    let record = triton.end(1600, Event::ResponseEnd);
    assert_eq!(
        (record.outcome, record.ttft, record.slo_missed),
        (Outcome::Ok, Some(ms(100)), vec![])
    );

    let mut silent = TestRequest::to("POST /api/chat", TIGHT);
    silent.send(STREAM).head(5, 200).chunk(9, &sse(r#"{"type":"start"}"#));
    assert_eq!(silent.end(9, Event::ResponseEnd).outcome, Outcome::Ok);
}

#[test]
fn ollamas_path_assumes_a_stream_only_until_the_response_shows_that_none_was_due() {
    let answer = |body| {
        let mut request = TestRequest::to("POST /api/chat", TIGHT);
        request.send(r#"{"model":"m"}"#).on(800, Event::Tick).json_head(900, 200).chunk(900, body);
        let record = request.end(900, Event::ResponseEnd);
        (record.stream_requested, record.ttft, record.slo_missed)
    };
    assert_eq!(answer(r#"{"reply":"another application's"}"#), (false, None, vec![]));
    assert_eq!(
        answer(r#"{"response":"","done":true,"done_reason":"load"}"#),
        (false, None, vec![])
    );
    assert_eq!(
        answer("{\"response\":\"a\",\"done\":true}\n"),
        (true, Some(ms(900)), vec![Slo::Ttft])
    );
}
