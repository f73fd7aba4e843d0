//! Puts the telemetry, the proxy and the admin listener together, and runs them until told to stop.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::admin::Admin;
use crate::config::Config;
use crate::proxy::Proxy;
use crate::telemetry::Telemetry;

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
    interrupt: Signal,
    terminate: Signal,
}

impl Service {
    pub fn start(config: Config, listeners: Listeners) -> io::Result<Self> {
        let (address, admin_address) =
            (listeners.proxy.local_addr()?, listeners.admin.local_addr()?);
        let (interrupt, terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let telemetry = Arc::new(Telemetry::new(&config)?);
        let proxy = Proxy::start(config, telemetry.clone())?;
        let listener = tokio::net::TcpListener::from_std(listeners.proxy)?;
        Admin::start(listeners.admin, telemetry.clone())?;
        Ok(Self { address, admin_address, telemetry, listener, proxy, interrupt, terminate })
    }

    /// Serves until a signal comes or `until` completes.
    pub async fn run(mut self, until: impl Future<Output = ()>) {
        tokio::select! {
            () = until => {}
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.proxy.serve(&self.listener) => {}
        }
        self.proxy.stop();
        self.telemetry.flush();
    }
}
