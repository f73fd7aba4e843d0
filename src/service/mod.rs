//! Puts the telemetry, the proxy and the admin listener together, and runs them until told to stop.

mod reload;
mod signals;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use humantime::format_duration;
use tokio::time::timeout;

pub use reload::Source;

use crate::admin::Admin;
use crate::config::Config;
use crate::proxy::Proxy;
use crate::telemetry::Telemetry;
use reload::Reloader;
use signals::{Stop, Stops};

pub struct Listeners {
    pub proxy: TcpListener,
    pub admin: TcpListener,
}

pub struct Service {
    /// The addresses as bound, which differ from the config's if that has port 0.
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    pub telemetry: Arc<Telemetry>,
    listener: tokio::net::TcpListener,
    proxy: Proxy,
    admin: Arc<Admin>,
    reloader: Reloader,
    stops: Stops,
}

impl Service {
    /// `source` gives the config again on each SIGHUP.
    pub fn start(config: Config, source: Source, listeners: Listeners) -> io::Result<Self> {
        // Each stream takes two descriptors, and a soft limit of 1,024 is common.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!("Cannot raise the limit on open files: {error}");
        }
        let telemetry = Arc::new(Telemetry::new(&config)?);
        Ok(Self {
            address: listeners.proxy.local_addr()?,
            admin_address: listeners.admin.local_addr()?,
            stops: Stops::listen()?,
            reloader: Reloader::listen(source, config.clone(), telemetry.clone())?,
            proxy: Proxy::start(config, telemetry.clone())?,
            listener: tokio::net::TcpListener::from_std(listeners.proxy)?,
            admin: Admin::start(listeners.admin, telemetry.clone())?,
            telemetry,
        })
    }

    /// Serves until a signal comes or `until` completes, and then drains.
    pub async fn run(self, until: impl Future<Output = ()>) {
        let Self { telemetry, listener, proxy, admin, mut reloader, mut stops, .. } = self;
        let life = async {
            let stop = tokio::select! {
                () = until => Stop::Interrupt,
                stop = stops.next() => stop,
                () = proxy.serve(&listener) => unreachable!("it serves until it is dropped"),
            };
            admin.fail_readiness();
            let limit = proxy.config(|config| config.drain_timeout);
            tracing::info!(
                "Draining for up to {}. A second signal cuts what is open.",
                format_duration(limit)
            );
            tokio::select! {
                drained = timeout(limit, drain(&proxy, listener, stop)) => if drained.is_err() {
                    tracing::warn!("drain_timeout has passed, so what is still open is cut");
                },
                _ = stops.next() => {}
            }
        };
        tokio::select! {
            () = life => {}
            () = reloader.run(&proxy) => {}
        }
        proxy.stop();
        telemetry.flush();
    }
}

async fn drain(proxy: &Proxy, listener: tokio::net::TcpListener, stop: Stop) {
    proxy.wind_down();
    // Someone at a terminal has no load balancer to wait for.
    if stop == Stop::Terminate {
        let _ = timeout(proxy.config(|config| config.drain_delay), proxy.serve(&listener)).await;
    }
    proxy.close(listener).await;
}
