//! streamgauge beside nginx and HAProxy, in interleaved rounds with a fresh process each time.

use std::net::SocketAddr;

use anyhow::Result;

use crate::subject::{Kind, Subject};
use crate::workload::{Load, memory_per_stream};
use crate::{chart, median, quantile};

const ROUNDS: usize = 9;
const KINDS: [Kind; 4] = [Kind::Direct, Kind::Nginx, Kind::Haproxy, Kind::Streamgauge];
const LARGE_PROMPT: usize = 400_000;

#[derive(Clone, Copy, PartialEq)]
enum Workload {
    Tokens,
    Delay,
    Requests,
    Prompts,
    Open,
    OpenAfterPrompts,
}

/// Each with its name, and the names of its figures.
const WORKLOADS: [(Workload, &str, &[&str]); 6] = [
    (Workload::Tokens, "1,000 streams at 20 tokens a second", &["CPU per token, µs"]),
    (
        Workload::Delay,
        "50 streams at 50 tokens a second",
        &["median token delay, µs", "p99 token delay, µs"],
    ),
    (Workload::Requests, "One-token replies, 16 connections", &["CPU per request, µs"]),
    (Workload::Prompts, "400 KB prompts, 4 connections", &["CPU per request, µs"]),
    (Workload::Open, "9,000 open streams", &["memory per stream, KiB"]),
    (
        Workload::OpenAfterPrompts,
        "500 open streams after 400 KB prompts",
        &["memory per stream, KiB"],
    ),
];

impl Workload {
    async fn measure(self, subject: &Subject) -> Result<Vec<f64>> {
        Ok(match self {
            Self::Tokens => vec![Load::streams(1000, 20).measure(subject).await?.cpu_per_token()],
            Self::Delay => {
                let delays = Load::streams(50, 50).measure(subject).await?.delays;
                vec![median(delays.clone()), quantile(delays, 0.99)]
            }
            Self::Requests => {
                vec![Load::back_to_back(16, 200).measure(subject).await?.cpu_per_request()]
            }
            Self::Prompts => {
                vec![Load::back_to_back(4, LARGE_PROMPT).measure(subject).await?.cpu_per_request()]
            }
            Self::Open => vec![memory_per_stream(subject, 9000, 200).await?],
            Self::OpenAfterPrompts => vec![memory_per_stream(subject, 500, LARGE_PROMPT).await?],
        })
    }

    /// For each kind of subject, the figures of each round.
    async fn run_rounds<const N: usize>(
        self,
        kinds: [Kind; N],
        upstream: SocketAddr,
    ) -> Result<[Vec<Vec<f64>>; N]> {
        let mut results = kinds.map(|_| Vec::new());
        // Memory hardly varies.
        let is_memory = matches!(self, Self::Open | Self::OpenAfterPrompts);
        for round in 0..if is_memory { 3 } else { ROUNDS } {
            for index in (0..N).map(|turn| (turn + round) % N) {
                if kinds[index] != Kind::Direct || self == Self::Delay {
                    let subject = Subject::start(kinds[index], upstream).await?;
                    results[index].push(self.measure(&subject).await?);
                }
            }
        }
        Ok(results)
    }
}

/// The lowest and the highest ratio of two subjects' figures in one round.
fn ratio_range(ours: &[f64], theirs: &[f64]) -> [f64; 2] {
    let ratios = Vec::from_iter(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs));
    [0.0, 1.0].map(|share| quantile(ratios.clone(), share))
}

/// One figure of each round.
fn figure_by_round(rounds: &[Vec<f64>], index: usize) -> Vec<f64> {
    rounds.iter().map(|round| round[index]).collect()
}

pub async fn run_against_baseline(
    upstream: SocketAddr,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<()> {
    println!("| Workload | Figure | Baseline | This build | Ratio (range) |");
    println!("|---|---|--:|--:|--:|");
    for (workload, name, figures) in WORKLOADS.into_iter().filter(|(_, name, _)| is_wanted(name)) {
        let results = workload.run_rounds([Kind::Baseline, Kind::Streamgauge], upstream).await?;
        for (index, figure) in figures.iter().enumerate() {
            let rounds = results.each_ref().map(|rounds| figure_by_round(rounds, index));
            let [low, high] = ratio_range(&rounds[1], &rounds[0]);
            let [baseline, ours] = rounds.map(median);
            let ratio = format!("**{:.2}** ({low:.2}–{high:.2})", ours / baseline);
            println!("| {name} | {figure} | {baseline:.1} | {ours:.1} | {ratio} |");
        }
    }
    Ok(())
}

pub async fn run(upstream: SocketAddr, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
    let mut bars = Vec::new();
    for (workload, name, figures) in WORKLOADS.into_iter().filter(|(_, name, _)| is_wanted(name)) {
        if bars.is_empty() {
            println!(
                "| Workload | Figure | Direct | nginx | HAProxy | streamgauge | Ratio to nginx (range) |"
            );
            println!("|---|---|--:|--:|--:|--:|--:|");
        }
        let results = workload.run_rounds(KINDS, upstream).await?;
        for (index, figure) in figures.iter().enumerate() {
            let rounds = results.each_ref().map(|rounds| figure_by_round(rounds, index));
            let [low, high] = ratio_range(&rounds[3], &rounds[1]);
            let medians = rounds.map(median);
            let cells = medians
                .map(|value| if value.is_nan() { String::new() } else { format!("{value:.1}") });
            let [_, nginx, haproxy, ours] = medians;
            println!(
                "| {name} | {figure} | {} | **{:.2}** ({low:.2}–{high:.2}) |",
                cells.join(" | "),
                ours / nginx
            );
            bars.push(chart::Row { name, figure, ours: ours / nginx, haproxy: haproxy / nginx });
        }
    }
    if !bars.is_empty() {
        let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg");
        std::fs::write(path, chart::draw(&bars))?;
        println!("\nThe chart is in {path}\n");
    }
    Ok(())
}
