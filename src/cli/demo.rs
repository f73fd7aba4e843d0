//! `streamgauge demo`

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use super::{print_stderr, table};
use crate::config::{ListenAddress, NonZeroDuration};
use crate::demo::{self, PROVIDERS};
use crate::export::{Diagnostics, LogFormat, RecentRequests};
use crate::measure::Delivery;
use crate::record::{Outcome, Statistics};

/// By then every provider has finished a few streams.
const FIRST_TABLE_DELAY: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Arguments {
    /// Stop after this long, such as `30s` [default: run until Ctrl-C]
    #[arg(long, value_name = "TIME")]
    duration: Option<NonZeroDuration>,
    /// Where clients connect [default: 127.0.0.1:8484, or a free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<ListenAddress>,
    /// Where /metrics is served [default: 127.0.0.1:9484, or a free port]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<ListenAddress>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    // No warnings: the table already shows which providers buffer.
    let _diagnostics = Diagnostics::install(tracing::Level::ERROR, LogFormat::Text)?;
    let address = |given: Option<ListenAddress>| given.map(|ListenAddress(address)| address);
    let server = demo::start(address(arguments.listen), address(arguments.admin_listen))?;
    let admin = super::connectable(server.admin_address);
    print_stderr(&format!(
        "The proxy is on {}, in front of simulated providers. Ctrl-C stops it.\n\n  Live page: http://{admin}/\n  Metrics: http://{admin}/metrics\n\n",
        server.address
    ));

    let sinks = server.sinks.clone();
    let mut screen = Screen::default();
    let showing = async {
        let interval = Duration::from_secs(if std::io::stdout().is_terminal() { 1 } else { 30 });
        tokio::time::sleep(FIRST_TABLE_DELAY).await;
        while screen.show(&sinks.recent).is_ok() {
            tokio::time::sleep(interval).await;
        }
    };
    let duration = arguments.duration.map_or(Duration::MAX, |NonZeroDuration(duration)| duration);
    server.run(async { _ = tokio::time::timeout(duration, showing).await }).await;
    let _ = screen.show(&sinks.recent);
    Ok(ExitCode::SUCCESS)
}

#[derive(Default)]
struct Screen {
    lines_shown: usize,
}

impl Screen {
    /// On a terminal, each table replaces the last.
    fn show(&mut self, recent: &RecentRequests) -> std::io::Result<()> {
        let mut rows = vec![table::row([
            "PROVIDER",
            "STREAMS",
            "TTFT",
            "TO ANSWER",
            "MAX GAP",
            "TOKENS/S",
            "DELIVERY",
        ])];
        let latest = recent.lists().latest;
        let succeeded = latest.iter().map(Arc::as_ref).filter(|it| it.outcome == Outcome::Ok);
        rows.extend(PROVIDERS.iter().map(|provider| {
            let records = succeeded.clone().filter(|record| record.route == provider.name);
            row(provider.name, &Statistics::from_records(records))
        }));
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

fn row(provider: &str, statistics: &Statistics) -> Vec<String> {
    let delivery =
        match (statistics.most_common_verdict(), statistics.most_common_buffering_cause()) {
            (Some(delivery @ (Delivery::Buffered | Delivery::Bursty)), Some(cause)) => {
                format!("{} ({})", <&str>::from(delivery), <&str>::from(cause))
            }
            (delivery, _) => delivery.map_or("-", Into::into).to_owned(),
        };
    vec![
        provider.to_owned(),
        statistics.requests.to_string(),
        table::time(statistics.ttft.median()),
        table::time(statistics.time_to_answer.median()),
        table::time(statistics.max_gap.median()),
        table::number(statistics.tokens_per_second.median()),
        delivery,
    ]
}
