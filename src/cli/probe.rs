//! `streamgauge probe`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::value_parser;
use http::{HeaderName, HeaderValue};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::task::LocalSet;

use super::{canary, print_stderr, probe_report};
use crate::config::NonZeroDuration;
use crate::probe::{Probe, ProbeConfig, Prompt, RequestOptions, Target};

#[derive(clap::Args)]
pub struct Arguments {
    /// Streaming endpoints, innermost first: the model, then the ingress, then the CDN
    #[arg(value_name = "URL", required = true)]
    urls: Vec<String>,
    /// The model to ask for
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// Requests for each URL
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(1..=10_000))]
    requests: u32,
    /// Requests open at once, over all URLs
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=500))]
    concurrency: u32,
    /// About how long each generated prompt is
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=2_000_000))]
    prompt_tokens: u32,
    /// Take the prompt from this file, with a random number put in front
    #[arg(long, value_name = "FILE", conflicts_with = "prompt_tokens")]
    prompt_file: Option<PathBuf>,
    /// The most output tokens to ask for
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = value_parser!(u32).range(1..))]
    max_tokens: u32,
    /// Send this file as the body, with each {{nonce}} made a random number
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt_tokens", "prompt_file", "max_tokens"])]
    body: Option<PathBuf>,
    /// A further header; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The environment variable that holds the API key
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// Certificates to trust besides the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<String>,
    /// Fail a request after this long with no token
    #[arg(long, value_name = "TIME", default_value = "2m")]
    timeout: NonZeroDuration,
    /// Fail if p99 TTFT is over this
    #[arg(long, value_name = "TIME")]
    slo_ttft: Option<NonZeroDuration>,
    /// Run as a canary: send one request to each URL at this interval, until stopped
    #[arg(long, value_name = "TIME", conflicts_with_all = ["requests", "concurrency"])]
    every: Option<NonZeroDuration>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn config(&self) -> anyhow::Result<ProbeConfig> {
        let prompt = self.prompt_file.as_deref().map(read).transpose()?;
        let options = RequestOptions {
            model: self.model.clone(),
            prompt: prompt.map_or(Prompt::Generated(self.prompt_tokens as usize), Prompt::Given),
            max_tokens: self.max_tokens,
            body: self.body.as_deref().map(read).transpose()?,
            key: self.key_env.as_deref().map(key).transpose()?,
            headers: self.header.iter().map(|line| header(line)).collect::<anyhow::Result<_>>()?,
        };
        let targets =
            self.urls.iter().map(|url| Target::new(url, self.ca_file.as_deref(), &options));
        Ok(ProbeConfig {
            targets: targets.collect::<anyhow::Result<_>>()?,
            options,
            requests: self.requests as usize,
            concurrency: self.concurrency as usize,
            timeout: self.timeout.0,
            slo_ttft: self.slo_ttft.map(|NonZeroDuration(limit)| limit),
        })
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

// The errors of these two do not repeat their input, which may be a key.

fn key(variable: &str) -> anyhow::Result<String> {
    let key = std::env::var(variable).unwrap_or_default().trim().to_owned();
    Some(key).filter(|key| !key.is_empty()).context(
        "--key-env: that variable is empty or not set. Give its name, with no `$`, and export it",
    )
}

fn header(line: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    let parse =
        |(name, value): (&str, &str)| name.trim().parse().ok().zip(value.trim().parse().ok());
    line.split_once(':')
        .and_then(parse)
        .ok_or_else(|| anyhow!("--header: write it as `Name: value`"))
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let config = arguments.config()?;
    if let Some(NonZeroDuration(interval)) = arguments.every {
        return canary::run(config, interval, arguments.json).await;
    }
    let total = config.requests * config.targets.len();
    let each = match config.targets.len() {
        1 => String::new(),
        urls => format!(" ({} to each of {urls} URLs)", config.requests),
    };
    let size = match config.options.body {
        Some(_) => String::new(),
        None => format!(", for up to {} output tokens each", config.options.max_tokens),
    };
    print_stderr(&format!(
        "Sending {total} requests{each}, {} at a time{size}.\n",
        config.concurrency
    ));

    let style = ProgressStyle::with_template("{bar:40} {pos}/{len}, {eta} left")?;
    let progress = ProgressBar::new(total as u64).with_style(style);
    progress.tick();
    let (probe, bar) = (Probe::new(config), progress.clone());
    let tasks = LocalSet::new();
    let sent = tokio::select! {
        sent = tasks.run_until(probe.run(move || bar.inc(1))) => sent,
        // What has been measured is still worth showing.
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    progress.finish_and_clear();

    let report = probe.report(sent.as_ref().err());
    if !arguments.json && sent.is_err() && report.hops.iter().all(|hop| hop.requests == 0) {
        return sent.map(|()| ExitCode::FAILURE);
    }
    let text = if arguments.json {
        serde_json::to_string_pretty(&report)? + "\n"
    } else {
        probe_report::render(&report)
    };
    std::io::stdout().write_all(text.as_bytes()).context("cannot print the report")?;
    sent?;
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
