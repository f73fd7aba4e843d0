//! When a Gemini Live turn starts and ends.

use super::*;
use crate::measure::{Delivery, ErrorReason};

fn content(key: &str) -> Value {
    json!({"serverContent": {key: true}})
}

fn audio() -> Value {
    let part = json!({"inline_data": {"mime_type": "audio/pcm", "data": "AAAA"}});
    json!({"server_content": {"model_turn": {"parts": [part]}}})
}

fn text_input() -> Value {
    json!({"realtimeInput": {"text": "Hi"}})
}

fn voice(kind: &str) -> Value {
    json!({"voiceActivity": {"type": kind}})
}

fn setting_up() -> TestSocket {
    let mut socket = TestSocket::new(GEMINI_LIVE);
    let instruction = json!({"parts": [{"text": "Be brief. ".repeat(1000)}]});
    let model = "projects/p/locations/l/publishers/google/models/live";
    socket.client(0, json!({"setup": {"instruction": instruction, "model": model}}));
    socket
}

fn session() -> TestSocket {
    let mut socket = setting_up();
    socket.server(0, json!({"setupComplete": {}}));
    socket
}

#[test]
fn each_end_of_input_starts_the_clock_in_either_spelling() {
    let turns = json!([{"parts": [{"text": "{\"turnComplete\": false} ".repeat(1000)}]}]);
    for input in [
        json!({"clientContent": {"content": turns, "turnComplete": true}}),
        json!({"client_content": {"turn_complete": true, "turns": turns}}),
        json!({"realtime_input": {"activity_end": {}}}),
        json!({"toolResponse": {"functionResponses": [{"response": turns}]}}),
        text_input(),
    ] {
        let mut socket = session();
        socket.client(1000, input).server(1050, voice("ACTIVITY_END")).server(1200, audio());
        let usage =
            json!({"promptTokenCount": 50, "responseTokenCount": 20, "thoughtsTokenCount": 5});
        socket.server(1300, with(content("turnComplete"), "usageMetadata", usage));
        assert_eq!(socket.results(), [(Outcome::Ok, Some(200))]);
        let record = &socket.records()[0];
        assert_eq!((&*record.model, record.dialect.as_deref()), ("live", Some("gemini-live")));
        assert_eq!((record.input_tokens, record.output_tokens), (Some(50), Some(25)));
        assert_eq!(record.delivery, Some(Delivery::Undetermined));
    }
}

#[test]
fn input_that_asks_for_no_answer_starts_no_turn() {
    let mut socket = session();
    socket.client(0, json!({"clientContent": {"turns": [], "turnComplete": false}}));
    socket.client(0, json!({"realtimeInput": {"audio": {"data": "AAAA".repeat(9000)}}}));
    socket.client(0, json!({"toolResponse": {"functionResponses": [{"scheduling": "SILENT"}]}}));
    socket.server(100, voice("ACTIVITY_END")).server(200, voice("ACTIVITY_START"));
    socket.client(300, text_input()).server(400, content("waitingForInput"));
    assert_eq!((socket.tick(9000).results(), socket.end(9000).unmeasured), (vec![], None));
}

#[test]
fn an_answer_has_a_ttft_only_if_something_showed_the_end_of_speech() {
    let mut socket = session();
    socket
        .server(1000, voice("ACTIVITY_END"))
        .server(1300, audio())
        .server(1400, content("turnComplete"));
    socket.server(5000, audio()).server(5100, audio()).server(5100, content("turnComplete"));
    assert_eq!(socket.results(), [(Outcome::Ok, Some(300)), (Outcome::Ok, None)]);
    assert_eq!(socket.records()[1].max_gap, Some(ms(100)));
    assert_eq!(socket.turn(1).results.each[Slo::Ttft], None);
}

#[test]
fn the_wait_for_playback_is_no_stall_and_interrupting_it_cancels_nothing() {
    let mut socket = session();
    socket.client(0, text_input()).server(100, audio()).server(110, content("generationComplete"));
    assert!(!socket.tick(1500).turn(0).is_stalled);
    assert_eq!(socket.server(1500, content("interrupted")).results(), [(Outcome::Ok, Some(100))]);
    assert_eq!(socket.records()[0].slo_missed, []);
    assert_eq!(socket.records()[0].duration, ms(110));
}

#[test]
fn only_a_turn_that_is_still_being_generated_times_out_and_it_is_counted_once() {
    let mut socket = TestSocket::with(GEMINI_LIVE, "idle_timeout: 5s", "");
    socket.client(0, text_input()).tick(5000).server(6000, audio());
    socket.server(6000, content("turnComplete")).client(7000, text_input()).server(7100, audio());
    socket.server(7100, content("generationComplete")).tick(20_000);
    assert_eq!(socket.results(), [(Outcome::Timeout, None), (Outcome::Ok, Some(100))]);
}

#[test]
fn an_interruption_ends_the_answer_and_not_the_turn_that_caused_it() {
    for has_begun in [true, false] {
        let mut socket = session();
        socket.client(0, text_input());
        if has_begun {
            socket.server(100, audio());
        }
        socket.client(150, text_input()).server(160, content("interrupted"));
        socket.server(160, content("turnComplete")).server(400, audio());
        let mut expected = vec![(Outcome::ClientCancelled, Some(100)); usize::from(has_begun)];
        expected.push((Outcome::Ok, Some(250)));
        assert_eq!(socket.server(400, content("turnComplete")).results(), expected);
    }
}

#[test]
fn a_tool_call_ends_a_turn_and_its_result_starts_the_next() {
    let mut socket = session();
    socket
        .client(0, text_input())
        .server(100, json!({"toolCall": {"functionCalls": [{"name": "f"}]}}));
    socket.tick(5000).client(5000, json!({"toolResponse": {"functionResponses": [{"name": "f"}]}}));
    socket.server(5200, audio()).server(5200, content("turnComplete"));
    assert_eq!(socket.results(), [(Outcome::Ok, Some(100)), (Outcome::Ok, Some(200))]);
}

#[test]
fn a_tools_result_waits_for_no_answer_once_it_is_interrupted_or_if_one_is_under_way() {
    let call = json!({"toolCall": {"functionCalls": [{"name": "f"}]}});
    let result = json!({"toolResponse": {"functionResponses": [{"name": "f"}]}});
    let mut socket = session();
    socket.client(0, text_input()).server(100, call).client(110, result.clone());
    socket.server(200, content("interrupted")).server(200, content("turnComplete"));
    socket.server(2000, audio()).client(2010, result).server(2100, content("turnComplete"));
    let expected =
        [(Outcome::Ok, Some(100)), (Outcome::ClientCancelled, None), (Outcome::Ok, None)];
    assert_eq!(socket.results(), expected);
}

fn tool_call() -> Value {
    json!({"toolCall": {"functionCalls": [{"name": "f"}]}})
}

fn tool_result() -> Value {
    json!({"toolResponse": {"functionResponses": [{"name": "f"}]}})
}

#[test]
fn what_trails_a_tool_call_is_not_the_answer_to_its_result() {
    // The result goes out before the trailing frames, between them, or after them.
    for (result_at, has_trailing_audio) in [(105, true), (130, true), (400, true), (105, false)] {
        let mut messages = vec![(result_at, Client, tool_result())];
        for at in [126, 160].into_iter().filter(|_| has_trailing_audio) {
            messages.push((at, Server, audio()));
        }
        messages.push((900, Server, content("turnComplete")));
        messages.sort_by_key(|(at, ..)| *at);

        let mut socket = session();
        socket.client(0, text_input()).server(100, tool_call());
        for (at, sender, message) in messages {
            let send = if sender == Client { TestSocket::client } else { TestSocket::server };
            send(&mut socket, at, message);
        }
        socket.server(result_at + 1520, audio()).server(2000, content("turnComplete"));
        assert_eq!(socket.results(), [(Outcome::Ok, Some(100)), (Outcome::Ok, Some(1520))]);
    }
}

#[test]
fn the_answer_to_a_quick_tool_is_timed_where_nothing_trails_the_call() {
    let mut socket = session();
    socket.client(0, text_input()).server(100, tool_call()).client(105, tool_result());
    socket.server(355, audio()).server(360, content("turnComplete"));
    assert_eq!(socket.results(), [(Outcome::Ok, Some(100)), (Outcome::Ok, Some(250))]);
}

#[test]
fn a_model_that_has_completed_one_tool_call_may_trail_the_next_for_longer() {
    let mut socket = session();
    socket.client(0, text_input()).server(100, tool_call()).server(110, content("turnComplete"));
    socket.client(200, tool_result()).server(500, tool_call()).client(505, tool_result());
    socket.server(900, audio()).server(910, content("turnComplete"));
    socket.server(1505, audio()).server(1600, content("turnComplete"));
    assert_eq!(socket.results(), [100, 300, 1000].map(|ttft| (Outcome::Ok, Some(ttft))));
}

#[test]
fn a_long_tool_result_starts_a_turn_unless_all_of_it_is_silent() {
    let rows = vec![json!({"text": "a \"row\" {"}); 2000];
    let silent = json!({"name": "f", "response": {"rows": rows}, "scheduling": "SILENT"});
    let spoken = json!({"name": "g", "response": {"rows": rows}});
    for (responses, turns) in [(json!([silent, silent]), 0), (json!([silent, spoken]), 1)] {
        let mut socket = session();
        socket.client(0, json!({"toolResponse": {"functionResponses": responses}}));
        assert_eq!(socket.requests.turns.len(), turns);
    }
}

#[test]
fn switching_the_microphone_off_starts_the_clock_unless_it_only_mutes_it() {
    let speech = || json!({"realtimeInput": {"audio": {"data": "AAAA"}}});
    let off = || json!({"realtimeInput": {"audioStreamEnd": true}});
    let mut push_to_talk = session();
    push_to_talk.client(0, off()).client(100, speech()).client(1000, off());
    push_to_talk.server(1300, audio()).server(1400, content("turnComplete")).client(1500, off());
    assert_eq!(push_to_talk.results(), [(Outcome::Ok, Some(300))]);

    let mut hands_free = session();
    hands_free.client(0, speech()).server(1300, audio()).server(1400, content("turnComplete"));
    hands_free.client(2000, speech()).client(2100, off());
    assert_eq!(hands_free.results(), [(Outcome::Ok, None)]);
}

#[test]
fn a_turn_goes_on_while_its_interaction_is_in_progress() {
    let paused = || {
        let pause = json!({"turnComplete": true, "interactionStatus": "IN_PROGRESS"});
        let mut socket = session();
        socket.client(0, text_input()).server(100, audio());
        socket.server(110, content("generationComplete"));
        socket.server(120, json!({"serverContent": pause}));
        socket
    };
    let mut resumed = paused();
    resumed.server(400, audio()).server(500, content("turnComplete"));
    assert_eq!(resumed.results(), [(Outcome::Ok, Some(100))]);
    assert_eq!(resumed.records()[0].token_events, Some(2));

    let failed = paused().close(400, Server, 1011, "").results();
    assert_eq!(failed, [(Outcome::StreamError, Some(100))]);

    let mut asked_again = paused();
    asked_again.client(300, text_input()).server(500, audio()).server(500, content("turnComplete"));
    assert_eq!(asked_again.results(), [(Outcome::Ok, Some(100)), (Outcome::Ok, Some(200))]);
}

#[test]
fn a_refused_setup_is_one_failed_turn() {
    for (code, text, reason) in [
        (1007, "API key not valid.", ErrorReason::Auth),
        (1011, "You exceeded your current quota.", ErrorReason::RateLimit),
        (1008, "There is no such model.", ErrorReason::BadRequest),
        (1011, "", ErrorReason::Server),
    ] {
        let mut socket = setting_up();
        assert_eq!(socket.close(50, Server, code, text).results(), [(Outcome::StreamError, None)]);
        assert_eq!(socket.records()[0].error_reason, Some(reason));
    }
    assert_eq!(TestSocket::new(GEMINI_LIVE).close(0, Server, 1007, "").results().len(), 1);
    assert_eq!(session().close(50, Server, 1011, "").results(), []);
}
