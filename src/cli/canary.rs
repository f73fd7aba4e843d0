//! `streamgauge probe --every`

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::LocalSet;

use super::{ignore_closed_pipe, print_stderr};
use crate::probe::{CanaryResult, ProbeConfig, run_canary};
use crate::text;

pub async fn run(
    config: ProbeConfig,
    interval: Duration,
    is_json: bool,
) -> anyhow::Result<ExitCode> {
    // The first process of a container gets SIGTERM only if it has a handler.
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let every = humantime::format_duration(interval);
    print_stderr(&format!("Sending a request to each URL every {every}, until stopped.\n"));
    let print = |result| {
        let line = if is_json { serde_json::to_string(&result)? } else { describe(&result) };
        writeln!(io::stdout(), "{line}")
    };
    let tasks = LocalSet::new();
    tokio::select! {
        ended = tasks.run_until(run_canary(config, interval, print)) => {
            ignore_closed_pipe(ended).context("cannot print a result")?;
        }
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(result: &CanaryResult) -> String {
    let time = |name, millis: Option<f64>| Some(format!("{name} {}", text::millis(millis?)));
    let facts = [
        time("TTFT", result.ttft_ms),
        time("max gap", result.max_gap_ms),
        time("duration", result.duration_ms),
        result.output_tokens.map(|tokens| text::counted(tokens, "token")),
        result.delivery.map(|delivery| text::name(delivery).to_owned()),
        result.failure.clone(),
    ];
    format!(
        "{}  {:6}  {}  {}",
        humantime::format_rfc3339_seconds(result.time.0),
        if result.failure.is_some() { "FAILED" } else { "ok" },
        result.url,
        Vec::from_iter(facts.into_iter().flatten()).join(", "),
    )
}
