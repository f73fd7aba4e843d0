//! YAML in, validated types out. Reads every file that the config names, and uses no network.

mod buckets;
mod class;
mod egress;
mod error;
mod file;
mod paths;
mod route;
mod slo;
#[cfg(test)]
mod tests;
mod tls;
mod tokenizer;
mod upstream;
mod values;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use buckets::{Bounds, Buckets};
pub use class::Class;
pub use egress::EgressProxy;
pub use error::{ConfigError, ValidationError};
pub use paths::PathRules;
pub use slo::{Slo, SloTargets};
pub use tokenizer::Tokenizer;
pub use upstream::UpstreamUrl;
pub use values::{ListenAddress, NonZeroDuration};

#[derive(Clone, Debug)]
pub struct Config {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub request_log: LogDestination,
    /// Present if `listen` takes TLS.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub drain_timeout: Duration,
    pub drain_delay: Duration,
    /// How long a client may send none of its body, or read none of its response.
    pub client_timeout: Duration,
    pub max_in_flight: usize,
    pub max_models: usize,
    pub buckets: Buckets,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LogDestination {
    Stdout,
    Off,
    File(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Route {
    pub name: String,
    /// Empty, or whole segments with a leading slash and no trailing one.
    pub path_prefix: String,
    /// Lower case, with no port.
    pub host: Option<String>,
    pub upstream: UpstreamUrl,
    /// Present for an `https` upstream.
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub egress_proxy: Option<EgressProxy>,
    pub http2: bool,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub pool_idle_timeout: Duration,
    pub pool_max_age: Duration,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub path_rules: PathRules,
    /// The first that matches a model wins.
    pub classes: Vec<Class>,
    /// The class of every other model. It holds the route's own SLOs and settings.
    pub default_class: Class,
}

impl Route {
    /// The default class, and then the others in the order in which they are matched.
    pub fn all_classes(&self) -> impl Iterator<Item = &Class> {
        std::iter::once(&self.default_class).chain(&self.classes)
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let read = || {
            let bytes = std::fs::read(path)
                .map_err(|error| ValidationError::new(format!("cannot be read: {error}")))?;
            Self::parse(&bytes, path.parent().unwrap_or(Path::new("")))
        };
        read().map_err(|error| ConfigError { file: path.to_owned(), error })
    }

    /// Relative paths in `bytes` start at `folder`.
    pub fn parse(bytes: &[u8], folder: &Path) -> Result<Self, ValidationError> {
        file::ConfigFile::parse(bytes)?.validate(folder)
    }

    /// The defaults, with one route, `default`, that takes everything.
    pub fn for_upstream(upstream: UpstreamUrl) -> Result<Self, ValidationError> {
        file::ConfigFile::for_upstream(upstream).validate(Path::new(""))
    }
}
