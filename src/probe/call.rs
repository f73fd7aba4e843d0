//! One request, on a connection of its own.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use http::header::{CONTENT_ENCODING, LOCATION};
use http::{Request, StatusCode, response};
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{timeout, timeout_at};

use super::{Plan, Target};
use crate::measure::{
    self, Arrival, Meter, Observation, Outcome, RequestScanner, Settings, Summary,
};
use crate::proxy::{Pulse, connect};

/// Later gaps of a stream are no ITL samples.
const MAX_GAPS: usize = 10_000;
/// How much of a body is kept in case it holds an error, and how many characters of that are shown.
const MAX_KEPT: usize = 256 << 10;
const MAX_MESSAGE: usize = 400;

pub struct Call {
    pub round: usize,
    pub connect: Duration,
    /// The clock starts once connected, as for an SDK that reuses its connections.
    pub start: Instant,
    pub summary: Summary,
    /// In seconds.
    pub gaps: Vec<f32>,
    pub failure: Option<String>,
}

/// An error means that there is no point in going on.
pub async fn call(
    plan: &Plan,
    target: &Target,
    round: usize,
    pulse: &Pulse,
) -> anyhow::Result<Call> {
    let request = target.request(&plan.asking)?;
    let began = Instant::now();
    let connected = timeout(target.route.connect_timeout, connect(&target.route, false)).await;
    let connected = connected.map_err(|_| anyhow!("{}: connecting timed out", target.url))?;
    let transport = connected.map_err(|failure| anyhow!("{}: {failure}", target.url))?.transport;
    let (sender, connection) = http1::handshake(TokioIo::new(transport)).await?;
    // It closes the connection when it is dropped.
    let mut driver = JoinSet::new();
    driver.spawn_local(connection);

    let start = Instant::now();
    let summary = Summary::default();
    let mut call =
        Call { round, connect: start - began, start, summary, gaps: Vec::new(), failure: None };
    if let Some((head, body)) = call.exchange(sender, request, plan.timeout, pulse).await {
        let message = server_message(&head, &body, plan.asking.key.as_deref());
        let may_pass =
            [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&head.status);
        if (head.status.is_client_error() && !may_pass) || head.status.is_redirection() {
            bail!("{} answered {}: {message}", target.url, head.status);
        }
        call.failure = Some(format!("{}: {message}", head.status));
    }
    Ok(call)
}

impl Call {
    /// Returns the response if the server reported an error in it.
    async fn exchange(
        &mut self,
        mut sender: http1::SendRequest<String>,
        request: Request<String>,
        patience: Duration,
        pulse: &Pulse,
    ) -> Option<(response::Parts, Vec<u8>)> {
        let mut scanner = RequestScanner::default();
        scanner.feed(request.body().as_bytes());
        let mut asked = scanner.asked(request.uri().path(), "");
        asked.stream = true;

        let (head, mut body) = match timeout(patience, sender.send_request(request)).await {
            Ok(Ok(response)) => response.into_parts(),
            failed => {
                let outcome =
                    if failed.is_ok() { Outcome::UpstreamFailed } else { Outcome::Timeout };
                self.conclude(Summary::unanswered(outcome, self.start.elapsed()));
                return None;
            }
        };
        let mut meter = Meter::new(&asked, head.status, &head.headers, Settings::default());
        let (mut start_of_body, deadline) = (Vec::new(), Cell::new(Instant::now() + patience));
        let mut observe = |observation| {
            // Only tokens count, so that pings cannot keep a probe waiting for ever.
            deadline.set(Instant::now() + patience);
            if let (Observation::Gap(gap), ..MAX_GAPS) = (observation, self.gaps.len()) {
                self.gaps.push(gap.as_secs_f32());
            }
        };
        let ending = loop {
            let data = match timeout_at(deadline.get().into(), body.frame()).await {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(_))) => break Outcome::Truncated,
                Ok(None) => break Outcome::Ok,
                Err(_) => break Outcome::Timeout,
            };
            let now = Instant::now();
            meter.read(&data, Arrival { at: now - self.start, lag: pulse.lag(now) }, &mut observe);
            start_of_body.extend(data.iter().take(MAX_KEPT - start_of_body.len()));
            if meter.has_ended() {
                break Outcome::Ok;
            }
            if now > deadline.get() {
                break Outcome::Timeout;
            }
        };
        let summary = meter.finish(ending, self.start.elapsed(), &mut observe);
        self.conclude(summary);
        let has_message = !head.status.is_success() || self.summary.outcome == Outcome::StreamError;
        has_message.then_some((head, start_of_body))
    }

    fn conclude(&mut self, summary: Summary) {
        let failure = match summary.outcome {
            Outcome::Ok if summary.ttft.is_some() => None,
            Outcome::Ok if summary.unmeasured.is_some() => {
                Some("the reply is in no format that can be read")
            }
            Outcome::Ok => {
                Some("the reply held no token: a reasoning model may need more --max-tokens")
            }
            Outcome::Timeout => Some("no token came within --timeout"),
            Outcome::Truncated => Some("the stream ended early"),
            _ => Some("the connection closed with no valid response"),
        };
        (self.summary, self.failure) = (summary, failure.map(str::to_owned));
    }
}

/// The server's own words, made safe to print.
fn server_message(head: &response::Parts, body: &[u8], key: Option<&str>) -> String {
    let header = |name| head.headers.get(name).map_or(&[][..], |value| value.as_bytes());
    let body = measure::decode_start(header(CONTENT_ENCODING), body, MAX_KEPT);
    let events =
        body.rsplit(|&byte| byte == b'\n').map(|line| line.strip_prefix(b"data:").unwrap_or(line));
    let mut text = match [&body[..]].into_iter().chain(events).find_map(message_in) {
        Some(message) => message,
        None if head.status.is_success() => "the stream held an error event".to_owned(),
        None if head.status.is_redirection() => {
            format!("moved to {}", String::from_utf8_lossy(header(LOCATION)))
        }
        None if body.is_empty() => "(no message)".to_owned(),
        None => String::from_utf8_lossy(&body).into_owned(),
    };
    if let Some(key) = key {
        text = text.replace(key, "[key]");
    }
    let words =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").chars().take(MAX_MESSAGE).collect()
}

fn message_in(json: &[u8]) -> Option<String> {
    let json: Value = serde_json::from_slice(json).ok()?;
    let places = [
        "/error/message",
        "/0/error/message",
        "/response/error/message",
        "/error",
        "/message",
        "/detail",
    ];
    places.into_iter().find_map(|place| json.pointer(place)?.as_str().map(str::to_owned))
}
