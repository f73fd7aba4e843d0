//! `streamgauge serve`

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;

use super::routes::describe_routes;
use super::{connectable, print_stderr};
use crate::config::{Config, ListenAddress};
use crate::export::Diagnostics;
use crate::net::bind;
use crate::server::{Listeners, Server};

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
}

impl Arguments {
    fn load(&self) -> anyhow::Result<Config> {
        let mut config = match &self.config {
            Some(path) => Config::load(path)?,
            None => {
                // Parsed here, because clap would echo a URL with a key in it.
                let url = self.upstream.as_deref().unwrap_or_default();
                Config::for_upstream(url.parse().map_err(|error| anyhow!("--upstream: {error}"))?)?
            }
        };
        config.listen = self.listen.map_or(config.listen, |ListenAddress(address)| address);
        config.admin_listen =
            self.admin_listen.map_or(config.admin_listen, |ListenAddress(address)| address);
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
    let routes = describe_routes(&config, listeners.proxy.local_addr()?);
    let server = Server::start(config, Arc::new(move || arguments.load()), listeners)?;
    print_stderr(&format!(
        "streamgauge {} is listening on {}\n\n{routes}\n  Live page: http://{admin}/\n  Metrics: http://{admin}/metrics\n\n",
        env!("CARGO_PKG_VERSION"),
        server.address,
        admin = connectable(server.admin_address),
    ));
    server.run(std::future::pending()).await;
    Ok(ExitCode::SUCCESS)
}
