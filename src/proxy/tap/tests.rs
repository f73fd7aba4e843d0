//! Reads through a tap to their records, on a clock that the tests own.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use flate2::{Compress, Compression, FlushCompress};

use super::*;
use crate::config::Config;
use crate::export::Sinks;
use crate::measure::Sender::{Client, Server};
use crate::metrics::Metrics;
use crate::proxy::downstream::{self, ClientConnection};
use crate::proxy::driver::RouteContext;
use crate::proxy::shared::Shared;
use crate::record::{Outcome, RequestRecord};
use crate::request::Policy;

const CONFIG: &str = "request_log: off\nroutes: [{name: r, upstream: 'http://a', stall_after: 1s}]";
const WORD: &str = "data: {\"choices\":[{\"delta\":{\"content\":\" word\"}}]}\n\n";
const DONE: &str = "data: [DONE]\n\n";
const CREATE: &str = r#"{"type":"response.create","model":"m"}"#;
const DELTA: &str = r#"{"type":"response.output_text.delta","delta":" word"}"#;
const COMPLETED: &str = r#"{"type":"response.completed","response":{}}"#;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn gzip(text: &str) -> Vec<u8> {
    let mut compressed = Vec::new();
    let mut encoder = flate2::read::GzEncoder::new(text.as_bytes(), Compression::fast());
    encoder.read_to_end(&mut compressed).unwrap();
    compressed
}

fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
    [&[first_byte, 127], &(payload.len() as u64).to_be_bytes()[..], payload].concat()
}

fn text_frame(message: &str) -> Vec<u8> {
    frame(0x81, message.as_bytes())
}

/// A mebibyte takes a kilobyte on the wire, and several poll budgets to decode.
fn expanding_frame(message: &str, mebibytes: usize) -> Vec<u8> {
    let padded =
        message.replacen('{', &format!("{{\"pad\":\"{}\",", "x".repeat(mebibytes << 20)), 1);
    let (mut deflater, mut payload) =
        (Compress::new(Compression::best(), false), Vec::with_capacity(1 << 16));
    deflater.compress_vec(padded.as_bytes(), &mut payload, FlushCompress::Sync).unwrap();
    frame(0xc1, &payload[..payload.len() - 4])
}

struct TestTap {
    state: TapState,
    sinks: Arc<Sinks>,
    now: Instant,
    ticks: u64,
}

impl TestTap {
    /// A request whose head has just arrived, and which has a connection.
    fn new(
        head: http::request::Builder,
        start: fn(
            Rc<Policy>,
            &http::request::Parts,
            http::uri::PathAndQuery,
            Now,
            SystemTime,
        ) -> Request,
    ) -> Self {
        let config = Config::parse(CONFIG.as_bytes(), "".as_ref()).unwrap();
        let metrics = Arc::new(Metrics::new(&config.buckets));
        let sinks = Arc::new(Sinks::start(&config, &metrics, Arc::default()).unwrap());
        let context = Rc::new(RouteContext {
            policy: Policy::for_route(&config.routes[0], &config, Default::default()).into(),
            metrics: metrics.configure(&config).routes.remove(0),
            shared: Shared::new(metrics, sinks.clone(), Arc::default()).unwrap().into(),
            max_in_flight: 10,
            route: None,
        });
        let (now, (head, ())) = (Instant::now(), head.body(()).unwrap().into_parts());
        let scheduler = Rc::new(Scheduler::new(now));
        scheduler.on_request(now);
        let (target, at) = (head.uri.path().parse().unwrap(), scheduler.lag_monitor.at(now));
        let request = start(context.policy.clone(), &head, target, at, SystemTime::UNIX_EPOCH);
        let client = downstream::Client::current(ClientConnection::new().into());
        let state = TapState::new(Driver::new(request, context, None, client), scheduler);
        let mut tap = Self { state, sinks, now, ticks: 0 };
        tap.notify(Event::Connected { peer: None, is_reused: true });
        tap
    }

    fn post(encoding: &str) -> Self {
        let head = http::Request::post("/v1/chat/completions").header("content-encoding", encoding);
        Self::new(head, Request::new)
    }

    /// Ends the upload, and begins the response.
    fn respond(&mut self, status: u16, header: (&str, &str)) -> &mut Self {
        self.notify(Event::RequestBodyClosed).notify(Event::UploadProgress { is_last: true });
        let head = http::Response::builder().status(status).header(header.0, header.1);
        let (head, ()) =
            head.header("content-type", "text/event-stream").body(()).unwrap().into_parts();
        self.notify(Event::ResponseHead(&head));
        if status == 101 {
            let reader = self.state.driver.request().socket_reader(&head.headers);
            self.state.driver.open_socket(reader, Box::new(|_| None));
        }
        self
    }

    fn stream(encoding: &str) -> Self {
        let mut tap = Self::post("identity");
        tap.read(Client, r#"{"model":"m","stream":true}"#)
            .respond(200, ("content-encoding", encoding));
        tap
    }

    fn socket() -> Self {
        let mut tap = Self::new(http::Request::get("/v1/responses"), Request::handshake);
        tap.respond(101, ("sec-websocket-extensions", "permessage-deflate"));
        tap
    }

    /// Lets time pass, in a multiple of 10 ms, in which the worker ticks on time.
    fn run(&mut self, millis: u64) -> &mut Self {
        for _ in 0..millis / 10 {
            self.pause(10);
            let tick = self.state.scheduler.tick(self.now, true);
            if tick.starts_round() {
                self.state.on_tick(tick.due);
                self.ticks += 1;
            }
        }
        self
    }

    /// Lets time pass in which the worker does not run.
    fn pause(&mut self, millis: u64) -> &mut Self {
        self.now += ms(millis);
        self
    }

    fn read(&mut self, sender: Sender, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.state.defer_or_measure(sender, bytes.as_ref(), self.now);
        self
    }

    fn notify(&mut self, event: Event) -> &mut Self {
        self.state.update(self.now, |driver, now| driver.handle(event, now));
        self
    }

    /// Polls as the request's task does, with 10 ms for each yield. Returns how long that took.
    fn measure_backlog(&mut self) -> Duration {
        let start = self.now;
        while !self.state.may_read(|| self.now) {
            self.run(10);
        }
        self.now - start
    }

    /// Ends the request, and returns the record of it or of its last turn.
    fn end(&mut self) -> RequestRecord {
        self.notify(Event::ResponseEnd);
        RequestRecord {
            time: Default::default(),
            ..RequestRecord::clone(&self.sinks.recent.copy().ring.iter().last().unwrap().record)
        }
    }
}

/// Plays tokens with random gaps, pauses of the proxy and waits for the client. Returns the record,
/// and how many reads were deferred.
fn play(seed: u64, is_socket: bool, may_defer: bool) -> (RequestRecord, usize) {
    let (mut tap, token, last) = if is_socket {
        let mut tap = TestTap::socket();
        tap.read(Client, text_frame(CREATE));
        (tap, text_frame(DELTA), text_frame(COMPLETED))
    } else {
        (TestTap::stream("identity"), WORD.into(), DONE.into())
    };
    let (mut random, mut deferred) = (fastrand::Rng::with_seed(seed), 0);
    let wire = [token.repeat(300), last].concat();
    let mut rest = &wire[..];
    while !rest.is_empty() {
        match random.u8(..40) {
            0 => _ = tap.pause(random.u64(..300)),
            1 => _ = tap.run(random.u64(..1500)),
            2 => {
                _ = tap.notify(Event::ChunkQueued).run(random.u64(..600)).notify(Event::ClientReady)
            }
            _ => _ = tap.run(random.u64(..40)),
        }
        tap.read(Server, rest.split_off(..random.usize(1..200).min(rest.len())).unwrap());
        while !tap.state.may_read(|| tap.now) {}
        deferred += usize::from(!tap.state.queue.is_empty());
        if !may_defer {
            tap.state.defer_until = None;
        }
    }
    (tap.end(), deferred)
}

#[test]
fn deferring_changes_nothing_in_a_record() {
    for (seed, is_socket) in (0..20).map(|seed| (seed, seed % 2 == 0)) {
        let (deferred, at_once) = (play(seed, is_socket, true), play(seed, is_socket, false));
        assert!(deferred.1 > 100 && at_once.1 == 0, "{} and {}", deferred.1, at_once.1);
        assert_eq!(deferred.0, at_once.0);
        assert_eq!((at_once.0.outcome, at_once.0.token_events), (Outcome::Ok, Some(300)));
    }
}

#[test]
fn the_first_token_and_that_of_a_slow_stream_are_measured_at_once_and_the_others_by_the_next_tick()
{
    let mut tap = TestTap::stream("identity");
    assert!(tap.read(Server, ": ping\n\n").read(Server, WORD).state.queue.is_empty());
    assert!(tap.run(240).read(Server, WORD).state.queue.is_empty());
    assert!(!tap.run(10).read(Server, WORD).state.queue.is_empty());
    assert!(tap.run(240).state.queue.is_empty());
}

#[test]
fn a_task_yields_after_each_poll_budget_even_if_its_reads_are_deferred() {
    let mut tap = TestTap::stream("identity");
    let reads = (1..).find(|_| !tap.read(Server, WORD).state.may_read(|| unreachable!())).unwrap();
    assert!(reads * WORD.len() <= POLL_BUDGET_BYTES);
    assert!(tap.state.may_read(|| unreachable!()));
}

#[test]
fn an_upload_that_uses_the_poll_budget_up_does_not_make_the_response_yield() {
    let mut upload = TestTap::post("identity");
    upload.read(Client, " ".repeat(POLL_BUDGET_BYTES));
    let tap = Tap(Rc::new(RefCell::new(upload.state)));
    tap.notify(Event::ResponseHead(&http::Response::new(()).into_parts().0));
    assert!(tap.0.borrow_mut().may_read(|| unreachable!()));
}

#[test]
fn the_time_that_a_backlog_takes_is_lag_for_the_read_after_it_only() {
    let mut tap = TestTap::stream("gzip");
    let held = tap.run(100).read(Server, gzip(&WORD.repeat(40_000))).measure_backlog();
    assert!(held > ms(200));
    assert_eq!(tap.state.with_lag(tap.now).lag, held);
    tap.read(Server, gzip(WORD)).run(20);
    assert_eq!(tap.state.with_lag(tap.now).lag, Duration::ZERO);
    let record = tap.read(Server, gzip(DONE)).end();
    assert_eq!((record.token_events, record.proxy_lag), (Some(40_001), held));
    assert!(!record.max_gap_sample().unwrap().is_reliable());
}

#[test]
fn a_backlog_in_the_requests_body_is_lag_for_every_time_from_its_head() {
    let mut tap = TestTap::post("gzip");
    let body = format!(r#"{{"prompt":"{}","model":"m","stream":true}}"#, "x".repeat(1 << 20));
    let held = tap.read(Client, gzip(&body)).measure_backlog();
    let record = tap.respond(200, ("a", "b")).run(50).read(Server, WORD).read(Server, DONE).end();
    assert_eq!((&*record.model, record.ttft), ("m", Some(held + ms(50))));
    assert!(held > ms(100) && record.lags.ttft == held);
}

#[test]
fn a_read_in_a_websockets_backlog_keeps_its_time_and_its_lag() {
    let mut tap = TestTap::socket();
    tap.read(Client, text_frame(CREATE)).pause(800);
    tap.read(Server, [expanding_frame(DELTA, 4), text_frame(COMPLETED)].concat());
    assert!(tap.measure_backlog() > ms(50));
    let record = tap.end();
    assert_eq!((record.ttft, record.lags.ttft), (Some(ms(800)), ms(800)));
}

#[test]
fn a_disconnect_does_not_overtake_a_deferred_read_that_expands() {
    let mut tap = TestTap::socket();
    tap.read(Client, text_frame(CREATE)).read(Server, text_frame(DELTA));
    tap.read(Server, [expanding_frame(DELTA, 1), text_frame(COMPLETED)].concat());
    assert!(!tap.state.queue.is_empty() && !tap.state.has_backlog);
    tap.state.update(tap.now, |driver, now| driver.on_disconnect(Server, false, now));
    let record = tap.end();
    assert_eq!((record.outcome, record.token_events), (Outcome::Ok, Some(2)));
}

#[test]
fn a_turn_is_logged_even_if_a_timeout_ends_its_socket() {
    let mut tap = TestTap::socket();
    tap.read(Client, text_frame(CREATE)).notify(Event::TunnelHalfClosed).run(30_500);
    assert!(tap.state.has_ended);
    assert_eq!(tap.end().outcome, Outcome::ClientCancelled);
}

#[test]
fn a_tick_finds_no_stall_while_a_backlog_holds_the_token() {
    let mut tap = TestTap::socket();
    tap.read(Client, text_frame(CREATE)).run(100).read(Server, expanding_frame(DELTA, 4));
    let ticks = tap.ticks;
    assert!(tap.run(1200).state.has_backlog && tap.ticks > ticks + 4);
    tap.measure_backlog();
    let record = tap.read(Server, text_frame(COMPLETED)).end();
    assert_eq!((record.ttft, record.stalled), (Some(ms(100)), false));
}

#[test]
fn a_turn_that_was_queued_behind_a_slow_client_has_no_ttft_and_no_gaps() {
    let mut tap = TestTap::socket();
    tap.read(Client, text_frame(CREATE).repeat(2)).run(100).read(Server, text_frame(DELTA));
    tap.notify(Event::ChunkQueued).run(3000).notify(Event::ClientReady);
    let turn = [text_frame(DELTA).repeat(50), text_frame(COMPLETED)].concat();
    let second = tap.read(Server, turn.repeat(2)).end();
    assert_eq!((second.token_events, second.ttft, second.itl_p50), (Some(50), None, None));
}
