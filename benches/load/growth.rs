//! How cost grows with the work, and what a large scrape does to tokens.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use crate::client::{self, Client, request};
use crate::subject::{Kind, Subject};
use crate::upstream::Plan;
use crate::workload::{Load, Outcome};
use crate::{median, quantile};

const ROUNDS: usize = 5;

pub async fn run(upstream: SocketAddr) -> Result<()> {
    let replies = |tokens, padding| Load {
        plan: Plan { tokens, padding, ..Plan::default() },
        ..Load::back_to_back(4, 200)
    };
    let total: fn(&Outcome) -> f64 = |outcome| outcome.cpu_micros;
    println!("| Ten times the | nginx's CPU grows by | streamgauge's |\n|---|--:|--:|");
    for (name, loads, cost) in [
        ("streams, 100 to 1,000", [100, 1000].map(|streams| Load::streams(streams, 20)), total),
        (
            "stream length, 1,000 to 10,000 tokens",
            [replies(1000, 0), replies(10_000, 0)],
            Outcome::cpu_per_request,
        ),
        (
            "event size, 29 to 290 KB",
            [replies(10, 29_000), replies(10, 290_000)],
            Outcome::cpu_per_request,
        ),
        (
            "prompt size, 400 KB to 4 MB",
            [400_000, 4_000_000].map(|bytes| Load::back_to_back(4, bytes)),
            Outcome::cpu_per_request,
        ),
    ] {
        let mut ratios = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (kind, ratios) in [Kind::Nginx, Kind::Streamgauge].into_iter().zip(&mut ratios) {
                let measure =
                    async |load: Load| load.measure(&Subject::start(kind, upstream).await?).await;
                ratios.push(cost(&measure(loads[1]).await?) / cost(&measure(loads[0]).await?));
            }
        }
        let [nginx, ours] = ratios.map(median);
        println!("| {name} | {nginx:.1} | {ours:.1} |");
    }
    println!();
    Ok(())
}

pub async fn scrape(upstream: SocketAddr) -> Result<()> {
    let subject = Subject::start(Kind::Streamgauge, upstream).await?;
    let mut client = Client::connect(subject.address).await?;
    for model in 0..500 {
        client
            .stream(
                &request(Plan { tokens: 3, ..Plan::default() }, 200, &format!("model-{model}"))?,
                |_| {},
            )
            .await?;
    }
    let (mut quiet, mut scraped, mut scrape_ms, mut bytes) =
        (Vec::new(), Vec::new(), Vec::new(), 0);
    for _ in 0..ROUNDS {
        quiet.extend(Load::streams(50, 50).measure(&subject).await?.delays);
        let mut scraping = async || -> Result<()> {
            let mut ticks = tokio::time::interval(Duration::from_secs(1));
            loop {
                ticks.tick().await;
                let (start, mut length) = (Instant::now(), 0);
                client::get(subject.admin, "/metrics", |chunk| length += chunk.len()).await?;
                scrape_ms.push(start.elapsed().as_secs_f64() * 1000.0);
                bytes = length;
            }
        };
        tokio::select! {
            outcome = Load::streams(50, 50).measure(&subject) => scraped.extend(outcome?.delays),
            failed = scraping() => failed?,
        }
    }
    println!(
        "A scrape of 500 models is {:.1} MB, and takes {:.0} ms.",
        bytes as f64 / 1e6,
        median(scrape_ms)
    );
    for (name, delays) in [("with no scrape", quiet), ("with one each second", scraped)] {
        let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|share| quantile(delays.clone(), share));
        println!("Token delay {name}: median {p50:.0} µs, p90 {p90:.0} µs, p99 {p99:.0} µs");
    }
    Ok(())
}
