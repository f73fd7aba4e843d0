//! SIGHUP: reads the config again, and reopens the request log.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::{Buckets, Config};
use crate::export::Sinks;
use crate::metrics::Metrics;
use crate::proxy::Proxy;

/// Where a config comes from. It may block.
pub type ConfigSource = Arc<dyn Fn() -> anyhow::Result<Config> + Send + Sync>;

pub struct Reloader {
    sighup: Signal,
    source: ConfigSource,
    at_start: StartupSettings,
    metrics: Arc<Metrics>,
    sinks: Arc<Sinks>,
}

/// The keys that only a restart can change.
struct StartupSettings {
    listen: SocketAddr,
    admin_listen: SocketAddr,
    buckets: Buckets,
}

impl Reloader {
    pub fn listen(
        source: ConfigSource,
        config: &Config,
        metrics: Arc<Metrics>,
        sinks: Arc<Sinks>,
    ) -> io::Result<Self> {
        let at_start = StartupSettings {
            listen: config.listen,
            admin_listen: config.admin_listen,
            buckets: config.buckets.clone(),
        };
        Ok(Self { sighup: signal(SignalKind::hangup())?, source, at_start, metrics, sinks })
    }

    pub async fn run(&mut self, proxy: &Proxy) {
        while self.sighup.recv().await.is_some() {
            let loaded = self.load(proxy).await;
            let succeeded = loaded.is_ok();
            match loaded {
                Ok(config) => {
                    self.warn_if_restart_is_needed(&config);
                    proxy.reconfigure(config);
                    tracing::info!("Reloaded the config");
                }
                Err(error) => {
                    tracing::error!("The reload failed, so the old config stays: {error:#}")
                }
            }
            self.metrics.set_last_reload_successful(succeeded);
        }
    }

    /// Loads on another thread, so that this one goes on accepting connections.
    async fn load(&self, proxy: &Proxy) -> anyhow::Result<Config> {
        let (source, sinks) = (self.source.clone(), self.sinks.clone());
        let old_log = proxy.with_config(|config| config.request_log.clone());
        let load = move || {
            let loaded = source().and_then(|config| {
                sinks.request_log.open(&config.request_log)?;
                Ok(config)
            });
            // Log rotation must work while the file has a mistake in it.
            if loaded.is_err()
                && let Err(error) = sinks.request_log.open(&old_log)
            {
                tracing::error!("{error}");
            }
            loaded
        };
        tokio::task::spawn_blocking(load).await?
    }

    fn warn_if_restart_is_needed(&self, new: &Config) {
        let changes = [
            ("listen", new.listen != self.at_start.listen),
            ("admin_listen", new.admin_listen != self.at_start.admin_listen),
            ("buckets", new.buckets != self.at_start.buckets),
        ];
        for (key, _) in changes.into_iter().filter(|&(_, has_changed)| has_changed) {
            tracing::warn!(
                "`{key}` has changed, which needs a restart: its old value stays until then"
            );
        }
    }
}
