//! Sends seeded traffic to the model of a batching server, and makes the records that a proxy would.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::{starting, stream, unanswered};
use crate::demo::batching::{BatchingServer, Hardware, Job};
use crate::record::{Outcome, RequestRecord};

/// The traffic and the server at one moment.
#[derive(Clone, Copy)]
pub struct Setup {
    /// Requests a second from the teams `chat` and `search`.
    pub rate: f64,
    /// Further requests a second from the team `batch`.
    pub batch_rate: f64,
    pub prompt_tokens: f64,
    /// The share of each prompt that is cached.
    pub cached: f64,
    pub output_tokens: f64,
    pub hardware: Hardware,
    /// A status, and the share of the requests that get it.
    pub failures: (u16, f64),
}

/// Plants a change in the traffic or the server.
pub type SetupChange = fn(&mut Setup);

/// The requests a second that the usual server can take.
pub const FULL_LOAD: f64 = 4.2;

pub fn at_load(load: f64) -> Setup {
    Setup {
        rate: load * FULL_LOAD,
        batch_rate: 0.0,
        prompt_tokens: 1600.0,
        cached: 0.5,
        output_tokens: 30.0,
        hardware: Hardware {
            slots: 6,
            prefill_per_token: Duration::from_micros(50),
            step: Duration::from_millis(25),
        },
        failures: (503, 0.0),
    }
}

impl Setup {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }
}

pub fn log_normal(rng: &mut Rng, median: f64, spread: f64) -> f64 {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
    median * (spread * normal).exp()
}

/// An iterator over the records, in the order in which their requests end. Times are in seconds.
pub struct Simulation {
    rng: Rng,
    usual: Setup,
    spells: Vec<(Range<f64>, Setup)>,
    length: f64,
    now: f64,
    next_arrival: f64,
    /// Further requests from the team `batch`: the time and the prompt of each, in order.
    planted: VecDeque<(f64, u32)>,
    server: BatchingServer<Progress>,
    ended: Vec<RequestRecord>,
}

struct Progress {
    arrived: f64,
    team: &'static str,
    cached_tokens: u32,
    prefill: Duration,
    token_times: Vec<f64>,
}

pub fn simulate(seed: u64, length: f64, usual: Setup) -> Simulation {
    let (spells, planted, ended) = Default::default();
    let (rng, server) = (Rng::with_seed(seed), BatchingServer::new());
    Simulation { rng, usual, spells, length, now: 0.0, next_arrival: 0.0, planted, server, ended }
}

impl Simulation {
    pub fn during(mut self, times: Range<f64>, change: impl FnOnce(&mut Setup)) -> Self {
        self.spells.push((times, self.usual.with(change)));
        self
    }

    pub fn with_prompt(mut self, time: f64, tokens: u32) -> Self {
        self.planted.push_back((time, tokens));
        self
    }

    fn setup_at(&self, time: f64) -> Setup {
        self.spells
            .iter()
            .find(|(times, _)| times.contains(&time))
            .map_or(self.usual, |(_, setup)| *setup)
    }

    fn arrive(&mut self) {
        let (time, setup) = (self.next_arrival, self.setup_at(self.next_arrival));
        let rate = setup.rate + setup.batch_rate;
        self.next_arrival -= (1.0 - self.rng.f64()).ln() / rate;
        let team = match self.rng.f64() * rate < setup.batch_rate {
            true => "batch",
            false => ["chat", "chat", "search"][self.rng.usize(..3)],
        };
        if self.rng.f64() < setup.failures.1 {
            let failure =
                unanswered(Outcome::HttpError, Some(setup.failures.0), 5.0 + self.rng.f64());
            return self.ended.push(starting(time, of_team(team, failure)));
        }
        let prompt = log_normal(&mut self.rng, setup.prompt_tokens, 0.5);
        let tokens = log_normal(&mut self.rng, setup.output_tokens, 0.4).max(10.0) as u32;
        self.submit(
            time,
            team,
            [prompt * (1.0 - setup.cached), prompt * setup.cached].map(|tokens| tokens as u32),
            tokens,
        );
    }

    fn submit(
        &mut self,
        arrived: f64,
        team: &'static str,
        [prompt_tokens, cached_tokens]: [u32; 2],
        tokens_left: u32,
    ) {
        let token_times = Vec::with_capacity(tokens_left as usize);
        let data = Progress { arrived, team, cached_tokens, prefill: Duration::ZERO, token_times };
        self.server.submit(Job { prompt_tokens, tokens_left, data });
    }
}

impl Iterator for Simulation {
    type Item = RequestRecord;

    fn next(&mut self) -> Option<RequestRecord> {
        while self.ended.is_empty() {
            while self.next_arrival <= self.now && self.next_arrival < self.length {
                self.arrive();
            }
            if let Some((time, tokens)) = self.planted.pop_front_if(|(time, _)| *time <= self.now) {
                self.submit(time, "batch", [tokens, 0], 20);
            }
            let hardware = self.setup_at(self.now).hardware;
            let Some((time, jobs)) = self.server.work(&hardware) else {
                if self.next_arrival >= self.length {
                    break;
                }
                self.now = self
                    .planted
                    .front()
                    .map_or(self.next_arrival, |(time, _)| time.min(self.next_arrival));
                continue;
            };
            self.now += time.as_secs_f64();
            for job in jobs {
                if job.data.token_times.is_empty() {
                    job.data.prefill = time;
                }
                job.data.token_times.push(self.now);
                self.ended.extend((job.tokens_left == 0).then(|| record_of(job)));
            }
        }
        self.ended.pop()
    }
}

fn of_team(team: &str, record: RequestRecord) -> RequestRecord {
    RequestRecord { labels: [("team".into(), Some(team.into()))].into(), ..record }
}

fn record_of(Job { prompt_tokens, data, .. }: &Job<Progress>) -> RequestRecord {
    let (times, seconds) = (&data.token_times, Duration::from_secs_f64);
    let (ttft, duration) = (times[0] - data.arrived, times[times.len() - 1] - data.arrived);
    let mut gaps =
        Vec::from_iter(times.windows(2).map(|pair| (pair[1] - pair[0], pair[0] - data.arrived)));
    gaps.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let ((max_gap, max_gap_start), tpot) =
        (gaps[gaps.len() - 1], (duration - ttft) / gaps.len() as f64);
    let record = RequestRecord {
        time_to_answer: Some(seconds(ttft)),
        duration: seconds(duration),
        max_gap: Some(seconds(max_gap)),
        max_gap_start: Some(seconds(max_gap_start)),
        itl_p50: Some(seconds(gaps[gaps.len() / 2].0)),
        tpot: Some(seconds(tpot)),
        tokens_per_second: Some(1.0 / tpot),
        provider_queue: Some(seconds(ttft).saturating_sub(data.prefill)),
        provider_prefill: Some(data.prefill),
        input_tokens: Some((prompt_tokens + data.cached_tokens).into()),
        cached_tokens: Some(data.cached_tokens.into()),
        output_tokens: Some(times.len() as u64),
        ..stream("m", 1000.0 * ttft)
    };
    starting(data.arrived, of_team(data.team, record))
}
