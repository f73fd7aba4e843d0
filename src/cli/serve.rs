//! `streamgauge serve`

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;
use tracing::Level;

use super::routes::describe_routes;
use super::{parse_otlp_endpoint, print_stderr};
use crate::config::{Config, ListenAddress, connectable};
use crate::export::{Diagnostics, LogFormat};
use crate::net::bind;
use crate::server::{ConfigSource, Listeners, ReloadSignal, Server};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Arguments {
    /// Send everything to this upstream, as route `default`
    #[arg(long, short, value_name = "URL", group = "source")]
    upstream: Option<String>,
    /// Take routes and settings from this YAML file
    #[arg(long, short, value_name = "FILE", group = "source")]
    config: Option<PathBuf>,
    /// Where clients connect [default: the file's, else 127.0.0.1:8484]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<ListenAddress>,
    /// Where /metrics is served [default: the file's, else 127.0.0.1:9484]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<ListenAddress>,
    /// Send spans to this OTLP/HTTP collector, such as http://localhost:4318 [default: the file's, else none]
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// The format of the messages on stderr
    #[arg(long, value_name = "FORMAT", ignore_case = true, default_value = "text")]
    log_format: LogFormat,
    /// The least severe messages to write. `debug` says why each request failed and each connection closed
    #[arg(long, value_name = "LEVEL", ignore_case = true, default_value = "info")]
    log_level: LogLevel,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

impl From<LogLevel> for Level {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
            LogLevel::Debug => Self::DEBUG,
        }
    }
}

impl Arguments {
    fn load(&self) -> anyhow::Result<Config> {
        let otlp_endpoint = parse_otlp_endpoint(self.otlp_endpoint.as_deref())?;
        let mut config = match &self.config {
            Some(path) => Config::load(path, otlp_endpoint)?,
            None => {
                // Parsed here, because clap would echo a URL with a key in it.
                let url = self.upstream.as_deref().unwrap_or_default();
                Config::for_upstream(
                    url.parse().map_err(|error| anyhow!("--upstream: {error}"))?,
                    otlp_endpoint,
                )?
            }
        };
        config.listen = self.listen.map_or(config.listen, |ListenAddress(address)| address);
        config.admin_listen =
            self.admin_listen.map_or(config.admin_listen, |ListenAddress(address)| address);
        config.check_for_loops()?;
        Ok(config)
    }
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (signal, format) = (ReloadSignal::listen()?, arguments.log_format);
    let _diagnostics = Diagnostics::install(arguments.log_level.into(), format)?;
    match start(arguments, signal) {
        Ok(server) => server.run(std::future::pending()).await,
        Err(error) if format == LogFormat::Text => return Err(error),
        Err(error) => {
            tracing::error!("{error:#}");
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn start(arguments: Arguments, signal: ReloadSignal) -> anyhow::Result<Server> {
    let config = arguments.load()?;
    let listeners = Listeners {
        proxy: bind("listen", config.listen)?,
        admin: bind("admin_listen", config.admin_listen)?,
    };
    let (routes, format) =
        (describe_routes(&config, listeners.proxy.local_addr()?), arguments.log_format);
    let source = ConfigSource { signal, load: Arc::new(move || arguments.load()) };
    let server = Server::start(config, source, listeners)?;

    let (version, listen) = (env!("CARGO_PKG_VERSION"), server.address);
    if format == LogFormat::Json {
        tracing::info!(version, %listen, admin_listen = %server.admin_address, "Listening");
    } else if tracing::enabled!(Level::INFO) {
        print_stderr(&format!(
            "streamgauge {version} is listening on {listen}\n\n{routes}\n  Live page: http://{admin}/\n  Metrics: http://{admin}/metrics\n\n",
            admin = connectable(server.admin_address),
        ));
    }
    Ok(server)
}
