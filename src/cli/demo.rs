//! `streamgauge demo`

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::{table, tell};
use crate::config::{Address, Limit};
use crate::demo::{Demo, Finding, findings};
use crate::telemetry::{Diagnostics, Recent};

/// By then every provider has finished a few streams.
const FIRST_TABLE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Arguments {
    /// Stop after this long, such as `30s` [default: run until Ctrl-C]
    #[arg(long, value_name = "TIME")]
    duration: Option<Limit>,
    /// Where clients connect [default: 127.0.0.1:8484, or a free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Address>,
    /// Where /metrics is served [default: 127.0.0.1:9484, or a free port]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<Address>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    // The table says what the warnings about buffering would.
    let _diagnostics = Diagnostics::install(tracing::Level::ERROR)?;
    let address = |given: Option<Address>| given.map(|Address(address)| address);
    let Demo { service } = Demo::start(address(arguments.listen), address(arguments.admin_listen))?;
    let admin = super::reachable(service.admin_address);
    tell(&format!(
        "The proxy is on {}, in front of simulated providers. Ctrl-C stops it.\n\n  Live page: http://{admin}/\n  Metrics: http://{admin}/metrics\n\n",
        service.address
    ));

    let telemetry = service.telemetry.clone();
    let mut screen = Screen::default();
    let showing = async {
        let interval = Duration::from_secs(if std::io::stdout().is_terminal() { 1 } else { 30 });
        tokio::time::sleep(FIRST_TABLE).await;
        while screen.show(&telemetry.recent).is_ok() {
            tokio::time::sleep(interval).await;
        }
    };
    let duration = arguments.duration.map_or(Duration::MAX, |Limit(duration)| duration);
    service.run(async { _ = tokio::time::timeout(duration, showing).await }).await;
    let _ = screen.show(&telemetry.recent);
    Ok(ExitCode::SUCCESS)
}

#[derive(Default)]
struct Screen {
    lines_shown: usize,
}

impl Screen {
    /// On a terminal, each table replaces the last.
    fn show(&mut self, recent: &Recent) -> std::io::Result<()> {
        let mut rows = vec![table::row([
            "PROVIDER",
            "STREAMS",
            "TTFT",
            "TO ANSWER",
            "MAX GAP",
            "TOKENS/S",
            "DELIVERY",
        ])];
        rows.extend(findings(recent.lists().latest.make_contiguous()).iter().map(row));
        let text = format!(
            "{}\n  Medians of what the proxy measured in the latest streams.\n\n",
            table::render(&rows, 1..6)
        );
        let mut stdout = std::io::stdout().lock();
        if stdout.is_terminal() && self.lines_shown > 0 {
            write!(stdout, "\r\x1b[{}A\x1b[J", self.lines_shown)?;
        }
        self.lines_shown = text.lines().count();
        stdout.write_all(text.as_bytes())
    }
}

fn row(finding: &Finding) -> Vec<String> {
    let delivery = match finding.delivery {
        Some((delivery, Some(cause))) => {
            format!("{} ({})", <&str>::from(delivery), <&str>::from(cause))
        }
        Some((delivery, None)) => <&str>::from(delivery).to_owned(),
        None => "-".into(),
    };
    vec![
        finding.provider.to_owned(),
        finding.streams.to_string(),
        table::time(finding.ttft),
        table::time(finding.time_to_answer),
        table::time(finding.max_gap),
        table::number(finding.tokens_per_second),
        delivery,
    ]
}
