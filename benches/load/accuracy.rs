//! The logged TTFT and max gap, against the upstream's own send times.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::task::JoinSet;

use crate::client::{Client, request};
use crate::quantile;
use crate::subject::{Kind, PROXY_CORE, Process, Subject};
use crate::upstream::{Plan, SENT, now};

const STREAMS_PER_CLIENT: u64 = 5;

pub async fn run(upstream: SocketAddr) -> Result<()> {
    println!(
        "| Streams at once | TTFT error, median and p99 | Max gap error, median and p99 | Flagged |"
    );
    println!("|---|--:|--:|--:|");
    for (name, clients, interval_ms, rivals) in [
        ("50", 50, 20, 0),
        ("1,000", 1000, 50, 0),
        ("1,000, with 8 busy loops on the proxy's core", 1000, 50, 8),
    ] {
        let subject = Subject::start(Kind::Streamgauge, upstream).await?;
        let spin = ["-c", PROXY_CORE, "sh", "-c", "while :; do :; done"];
        let rivals = (0..rivals).map(|_| Process::start(Command::new("taskset").args(spin)));
        let rivals = rivals.collect::<Result<Vec<_>>>()?;
        let asked = ask(
            subject.address,
            clients,
            Plan { ttft_ms: 300, tokens: 60, interval_ms, ..Plan::default() },
        )
        .await?;
        drop(rivals);

        let (records, sent) = (subject.records().await?, std::mem::take(&mut *SENT.lock()));
        ensure!(records.len() == asked.len(), "the log has lost requests");
        let (mut ttft_errors, mut gap_errors) = (Vec::new(), Vec::new());
        for record in &records {
            let id: u64 = record["upstream_request_id"].as_str().context("no id")?.parse()?;
            let error = |field: &str, micros: u64| {
                (record[field].as_f64().unwrap_or(f64::NAN) - micros as f64 / 1000.0).abs()
            };
            ttft_errors.push(error("ttft_ms", sent[&id][0] - asked[&id]));
            gap_errors.push(error(
                "max_gap_ms",
                sent[&id].windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0),
            ));
        }
        let [ttft, gap] = [ttft_errors, gap_errors].map(|errors| {
            format!("{:.2} and {:.2} ms", quantile(errors.clone(), 0.5), quantile(errors, 0.99))
        });
        let flagged = records.iter().filter(|record| !record["buffering_cause"].is_null()).count();
        println!("| {name} | {ttft} | {gap} | {flagged} of {} |", records.len());
    }
    println!();
    Ok(())
}

/// Returns when each request was sent, by its id.
async fn ask(address: SocketAddr, clients: u64, plan: Plan) -> Result<HashMap<u64, u64>> {
    let mut tasks = JoinSet::<Result<Vec<(u64, u64)>>>::new();
    for index in 0..clients {
        tasks.spawn(async move {
            tokio::time::sleep(Duration::from_millis(index * 3000 / clients)).await;
            let (mut client, mut asked) = (Client::connect(address).await?, Vec::new());
            for id in (1..=STREAMS_PER_CLIENT).map(|turn| index * STREAMS_PER_CLIENT + turn) {
                let request = request(Plan { id, ..plan }, 200, "m")?;
                asked.push((id, now()));
                client.stream(&request, |_| {}).await?;
            }
            Ok(asked)
        });
    }
    Ok(tasks
        .join_all()
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect())
}
