//! `streamgauge serve`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;

use super::{reachable, table, tell};
use crate::config::{Address, Config};
use crate::proxy::bind;
use crate::service::{Listeners, Service};
use crate::telemetry::Diagnostics;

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
    listen: Option<Address>,
    /// Where /metrics is served [default: the file's, else 127.0.0.1:9484]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<Address>,
}

impl Arguments {
    fn load(&self) -> anyhow::Result<Config> {
        let mut config = match &self.config {
            Some(path) => Config::load(path)?,
            None => {
                // Parsed here, because clap would echo a URL with a key in it.
                let url = self.upstream.as_deref().unwrap_or_default();
                Config::for_upstream(
                    url.parse().map_err(|problem| anyhow!("--upstream: {problem}"))?,
                )?
            }
        };
        config.listen = self.listen.map_or(config.listen, |Address(address)| address);
        config.admin_listen =
            self.admin_listen.map_or(config.admin_listen, |Address(address)| address);
        Ok(config)
    }
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let config = arguments.load()?;
    let listeners = Listeners {
        proxy: bind("listen", config.listen)?,
        admin: bind("admin_listen", config.admin_listen)?,
    };
    let _diagnostics = Diagnostics::install(tracing::Level::INFO)?;
    let service = Service::start(config.clone(), Arc::new(move || arguments.load()), listeners)?;
    tell(&format!(
        "streamgauge {} is listening on {}\n\n{}\n  Live page: http://{admin}/\n  Metrics: http://{admin}/metrics\n\n",
        env!("CARGO_PKG_VERSION"),
        service.address,
        describe_routes(&config, service.address),
        admin = reachable(service.admin_address),
    ));
    service.run(std::future::pending()).await;
    Ok(ExitCode::SUCCESS)
}

/// The routes, each with the base URL to give an SDK.
pub fn describe_routes(config: &Config, listen: SocketAddr) -> String {
    let listen = reachable(listen);
    let scheme = if config.tls.is_some() { "https" } else { "http" };
    let mut rows = vec![table::row(["ROUTE", "BASE URL", "UPSTREAM"])];
    for route in &config.routes {
        let authority = route
            .host
            .as_ref()
            .map_or_else(|| listen.to_string(), |host| format!("{host}:{}", listen.port()));
        rows.push(vec![
            route.name.clone(),
            format!("{scheme}://{authority}{}", route.path_prefix),
            route.upstream.to_string(),
        ]);
    }
    let advice = "Give an SDK the base URL in place of the upstream's, keeping what follows it, such as /v1.";
    format!("{}\n  {advice}\n", table::render(&rows, 0..0))
}
