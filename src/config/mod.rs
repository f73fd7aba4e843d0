//! YAML in, validated types out. Every file that the config names is read here, and no network is.

mod buckets;
mod class;
mod egress;
mod error;
mod file;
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

pub use buckets::Buckets;
pub use class::Class;
pub use egress::Egress;
pub use error::{ConfigError, Problem};
pub use slo::{Slo, Target, Targets};
pub use tokenizer::Tokenizer;
pub use upstream::Upstream;
pub use values::{Address, Limit};

#[derive(Clone, Debug)]
pub struct Config {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub request_log: LogTarget,
    /// Present if `listen` takes TLS.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub drain_timeout: Duration,
    pub drain_delay: Duration,
    pub max_in_flight: usize,
    pub max_models: usize,
    pub buckets: Buckets,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LogTarget {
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
    pub upstream: Upstream,
    /// Present for an `https` upstream.
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub egress: Option<Egress>,
    pub http2: bool,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub pool_idle_timeout: Duration,
    pub pool_max_age: Duration,
    pub tokenizer: Option<Arc<Tokenizer>>,
    /// The first that matches a model wins.
    pub classes: Vec<Class>,
    pub default_class: Class,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let read = || {
            let bytes = std::fs::read(path)
                .map_err(|error| Problem::new(format!("cannot be read: {error}")))?;
            Self::parse(&bytes, path.parent().unwrap_or(Path::new("")))
        };
        read().map_err(|problem| ConfigError { file: path.to_owned(), problem })
    }

    /// Relative paths in `bytes` start at `folder`.
    pub fn parse(bytes: &[u8], folder: &Path) -> Result<Self, Problem> {
        file::ConfigFile::parse(bytes)?.validate(folder)
    }

    /// The defaults, with one route, `default`, that takes everything.
    pub fn for_upstream(upstream: Upstream) -> Result<Self, Problem> {
        file::ConfigFile::for_upstream(upstream).validate(Path::new(""))
    }
}
