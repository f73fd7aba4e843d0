//! Many streams, with every kind of ending and with reloads, and then a check of the books.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::client::{self, Client, header, request};
use crate::subject::{Kind, Subject};
use crate::upstream::{Dialect, Plan};

const STAGES: u64 = 10;
const CLIENTS: u64 = 250;
const STREAMS_PER_CLIENT: u64 = 100;
/// The stages in which the allocator's heaps are still finding their size.
const WARM_UP: usize = 3;
const MAX_GROWTH: f64 = 1.2;

/// Streams by the outcome that the proxy must give them.
type Tally = BTreeMap<&'static str, u64>;

pub async fn run(upstream: SocketAddr) -> Result<()> {
    let subject = Subject::launch(Kind::Streamgauge, upstream, &[]).await?;
    let (start, mut tally, mut reloads, mut at_rest) =
        (Instant::now(), Tally::new(), 0, Vec::new());
    for stage in 0..STAGES {
        let mut clients = JoinSet::from_iter(
            (0..CLIENTS).map(|index| one_client(subject.address, stage * CLIENTS + index)),
        );
        let mut ticks = tokio::time::interval(Duration::from_millis(500));
        while !clients.is_empty() {
            tokio::select! {
                Some(own) = clients.join_next() => for outcome in own?? {
                    *tally.entry(outcome).or_default() += 1;
                },
                _ = ticks.tick() => {
                    ensure!(Command::new("sh").args(["-c", &format!("kill -HUP {}", subject.pid()?)]).status()?.success());
                    reloads += 1;
                }
            }
        }
        // Until pooled connections have expired.
        sleep(Duration::from_millis(4500)).await;
        let (memory, descriptors) = (subject.resident_kib()? / 1024.0, subject.descriptors()?);
        println!(
            "{:>7} streams: {memory:.1} MiB, {descriptors} descriptors",
            tally.values().sum::<u64>()
        );
        at_rest.push((memory, descriptors));
    }
    println!("{tally:?}, with {reloads} reloads, in {:.0?}", start.elapsed());

    check_books(&subject, &tally).await?;
    let (memory, descriptors) = at_rest[WARM_UP - 1];
    // The live page may have a connection open.
    let is_flat =
        |later: &(f64, usize)| later.0 <= MAX_GROWTH * memory && later.1 <= descriptors + 1;
    ensure!(at_rest[WARM_UP..].iter().all(is_flat), "memory or descriptors have grown");
    println!(
        "Every checksum matched, the outcomes add up, the gauges are at 0, and nothing has grown."
    );
    Ok(())
}

async fn one_client(address: SocketAddr, seed: u64) -> Result<Vec<&'static str>> {
    let (mut rng, mut outcomes) = (Rng::with_seed(seed), Vec::new());
    let mut client = Client::connect(address).await?;
    for _ in 0..STREAMS_PER_CLIENT {
        let outcome = one_stream(&mut client, &mut rng).await?;
        if outcome != "ok" {
            client = Client::connect(address).await?;
        }
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

async fn one_stream(client: &mut Client, rng: &mut Rng) -> Result<&'static str> {
    let dialect =
        [Dialect::OpenAi, Dialect::Anthropic, Dialect::Gemini, Dialect::Ollama][rng.usize(..4)];
    let usual = Plan {
        dialect,
        tokens: rng.u32(2..20),
        interval_ms: rng.u64(..3),
        checksum: true,
        ..Plan::default()
    };
    let lot = rng.u32(..1000);
    let (hangs_up, reads_slowly) = (lot < 50, lot >= 998);
    let plan = match lot {
        _ if hangs_up => Plan { interval_ms: 60_000, ..usual },
        _ if reads_slowly => Plan { tokens: 200, padding: 40_000, interval_ms: 0, ..usual },
        50..100 => Plan { cut: true, ..usual },
        _ => usual,
    };
    let head = client
        .send(&request(plan, 1 << rng.u32(6..16), &format!("model-{}", rng.u8(..20)))?)
        .await?;
    if hangs_up {
        client.chunk().await?;
        return Ok("client_cancelled");
    }
    if reads_slowly {
        sleep(Duration::from_millis(300)).await;
    }
    let mut checksum = crc32fast::Hasher::new();
    loop {
        match client.chunk().await {
            Ok(Some(data)) => checksum.update(&data),
            Ok(None) => break,
            Err(_) if plan.cut => return Ok("truncated"),
            Err(error) => return Err(error.context("a stream was cut")),
        }
    }
    ensure!(!plan.cut, "a cut was passed on as a clean end");
    ensure!(
        header(&head, "x-checksum") == Some(&checksum.finalize().to_string()),
        "a body was changed"
    );
    Ok("ok")
}

async fn check_books(subject: &Subject, tally: &Tally) -> Result<()> {
    let mut page = Vec::new();
    client::get(subject.admin, "/metrics", |chunk| page.extend_from_slice(chunk)).await?;
    let page = String::from_utf8(page)?;
    let sum = |name: &str, label: &str| -> Result<u64> {
        let name = format!("streamgauge_{name}");
        let lines = page.lines().filter(|line| line.starts_with(&name) && line.contains(label));
        lines.map(|line| Ok(line.rsplit(' ').next().context("no value")?.parse::<u64>()?)).sum()
    };
    for (outcome, &count) in tally {
        let counted = sum("requests_total", &format!("outcome=\"{outcome}\""))?;
        ensure!(counted == count, "{count} were {outcome}, and the proxy counted {counted}");
    }
    let total: u64 = tally.values().sum();
    ensure!(sum("requests_total", "")? == total, "the proxy counted requests that were not made");
    ensure!(
        sum("in_flight", "")? + sum("stalled", "")? + sum("unmeasured_total", "")? == 0,
        "not all is at 0"
    );
    ensure!(subject.log().await?.lines().count() as u64 == total, "the log has lost lines");
    Ok(())
}
