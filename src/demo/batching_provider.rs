//! Runs the batching server in real time, and sends its tokens as a provider's events.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::channel::{Channel, Sender};
use hyper::body::Frame;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::batching::{BatchingServer, Hardware, Job};
use super::providers::{Provider, ReportedTimes, usage};

const HARDWARE: Hardware = Hardware {
    slots: 8,
    prefill_per_token: Duration::from_micros(50),
    step: Duration::from_millis(12),
};
const MAX_PROMPT_TOKENS: u64 = 200_000;

struct Reply {
    provider: &'static Provider,
    body: Sender<Bytes, Infallible>,
    arrived: Instant,
    tokens_sent: usize,
    times: Option<ReportedTimes>,
}

/// Takes requests for the server. The proxy's `max_in_flight` bounds those that wait.
#[derive(Clone)]
pub struct BatchingProvider(mpsc::UnboundedSender<Job<Reply>>);

impl BatchingProvider {
    pub fn start() -> Self {
        let (sender, jobs) = mpsc::unbounded_channel();
        tokio::spawn(run(jobs));
        Self(sender)
    }

    pub fn respond(
        &self,
        provider: &'static Provider,
        prompt_tokens: u64,
    ) -> Channel<Bytes, Infallible> {
        let tokens = fastrand::u32(90..120);
        // The body has room for every event, so a slow reader cannot hold up the server.
        let (body, response) = Channel::new(tokens as usize + 1);
        let data = Reply { provider, body, arrived: Instant::now(), tokens_sent: 0, times: None };
        let prompt_tokens = prompt_tokens.min(MAX_PROMPT_TOKENS) as u32;
        let _ = self.0.send(Job { prompt_tokens, tokens_left: tokens, data });
        response
    }
}

async fn run(mut jobs: mpsc::UnboundedReceiver<Job<Reply>>) {
    let mut server = BatchingServer::new();
    loop {
        while let Ok(job) = jobs.try_recv() {
            server.submit(job);
        }
        let Some((time, stepped)) = server.work(&HARDWARE) else {
            let Some(job) = jobs.recv().await else { return };
            server.submit(job);
            continue;
        };
        let began = Instant::now();
        sleep(time).await;
        for Job { prompt_tokens, tokens_left, data: reply } in stepped {
            let times = *reply
                .times
                .get_or_insert(ReportedTimes { queue: began - reply.arrived, prefill: time });
            let mut events = reply.provider.token(reply.tokens_sent, false);
            reply.tokens_sent += 1;
            if *tokens_left == 0 {
                let usage = usage((*prompt_tokens).into(), reply.tokens_sent, Some(times));
                events.extend(reply.provider.ending(&usage));
            }
            if reply.body.try_send(Frame::data(events.into())).is_err() {
                *tokens_left = 0;
            }
        }
    }
}
