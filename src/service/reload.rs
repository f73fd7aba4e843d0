//! SIGHUP: reads the config again, and reopens the request log.

use std::io;
use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::Config;
use crate::proxy::Proxy;
use crate::telemetry::Telemetry;

/// Where a config comes from. It may block.
pub type Source = Arc<dyn Fn() -> anyhow::Result<Config> + Send + Sync>;

pub struct Reloader {
    hangup: Signal,
    source: Source,
    /// What only a restart can change is still as this has it.
    first: Config,
    telemetry: Arc<Telemetry>,
}

impl Reloader {
    pub fn listen(source: Source, first: Config, telemetry: Arc<Telemetry>) -> io::Result<Self> {
        Ok(Self { hangup: signal(SignalKind::hangup())?, source, first, telemetry })
    }

    pub async fn run(&mut self, proxy: &Proxy) {
        while self.hangup.recv().await.is_some() {
            let loaded = self.load(proxy).await;
            let succeeded = loaded.is_ok();
            match loaded {
                Ok(config) => {
                    self.warn_of_fixed_keys(&config);
                    proxy.reconfigure(config);
                    tracing::info!("Reloaded the config");
                }
                Err(error) => {
                    tracing::error!("The reload failed, so the old config stays: {error:#}")
                }
            }
            self.telemetry.metrics.last_reload_successful.set(succeeded.into());
        }
    }

    /// Runs off this thread, which goes on accepting connections.
    async fn load(&self, proxy: &Proxy) -> anyhow::Result<Config> {
        let (source, telemetry) = (self.source.clone(), self.telemetry.clone());
        let old_log = proxy.config(|config| config.request_log.clone());
        let load = move || {
            let loaded = source().and_then(|config| {
                telemetry.open_log(&config.request_log)?;
                Ok(config)
            });
            // Log rotation must work while the file has a mistake in it.
            if loaded.is_err()
                && let Err(error) = telemetry.open_log(&old_log)
            {
                tracing::error!("{error}");
            }
            loaded
        };
        tokio::task::spawn_blocking(load).await?
    }

    fn warn_of_fixed_keys(&self, new: &Config) {
        let changes = [
            ("listen", new.listen != self.first.listen),
            ("admin_listen", new.admin_listen != self.first.admin_listen),
            ("buckets", new.buckets != self.first.buckets),
        ];
        for (key, _) in changes.into_iter().filter(|&(_, has_changed)| has_changed) {
            tracing::warn!(
                "`{key}` has changed, which needs a restart: its old value stays until then"
            );
        }
    }
}
