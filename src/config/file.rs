//! The file as written: its keys, their defaults, and the rules that span several of them.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::uri::{Authority, PathAndQuery};
use serde::Deserialize;

use super::tls::{self, SystemRoots};
use super::values::{Address, Limit, Typed};
use super::{Config, LogTarget, Problem, Route, Upstream};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping of keys such as `routes`")]
pub struct ConfigFile {
    listen: Option<Typed<Address>>,
    admin_listen: Option<Typed<Address>>,
    request_log: Option<String>,
    max_models: Option<usize>,
    routes: Option<Vec<RouteEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a route, with a `name` and an `upstream`")]
struct RouteEntry {
    name: String,
    upstream: Option<Typed<Upstream>>,
    path_prefix: Option<String>,
    host: Option<String>,
    ca_file: Option<PathBuf>,
    connect_timeout: Option<Typed<Limit>>,
    idle_timeout: Option<Typed<Limit>>,
    flag_buffering: Option<bool>,
}

impl ConfigFile {
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let text = decode(bytes)
            .ok_or_else(|| Problem::new("is not text in UTF-8: save it in that encoding"))?;
        let text = text.trim_start_matches('\u{feff}');
        let file: Option<Self> =
            serde_yaml::from_str(text).map_err(|error| Problem::from_yaml(&error, text))?;
        Ok(file.unwrap_or_default())
    }

    pub fn for_upstream(upstream: Upstream) -> Self {
        let route = RouteEntry {
            name: "default".into(),
            upstream: Some(Typed(upstream)),
            ..RouteEntry::default()
        };
        Self { routes: Some(vec![route]), ..Self::default() }
    }

    pub fn validate(self, folder: &Path) -> Result<Config, Problem> {
        let address = |given: Option<Typed<Address>>, port| {
            given
                .map_or(SocketAddr::from((Ipv4Addr::LOCALHOST, port)), |Typed(Address(address))| {
                    address
                })
        };
        let (listen, admin_listen) = (address(self.listen, 8484), address(self.admin_listen, 9484));
        if listen == admin_listen && listen.port() != 0 {
            return Err(Problem::at(
                "admin_listen",
                "is the same as `listen`: give each its own port",
            ));
        }
        Ok(Config {
            listen,
            admin_listen,
            request_log: log_target(self.request_log.as_deref(), folder)?,
            max_models: self.max_models.unwrap_or(50),
            routes: routes(self.routes.unwrap_or_default(), folder)?,
        })
    }
}

/// UTF-8, or the UTF-16 that Windows PowerShell writes.
fn decode(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes.to_vec()).ok(),
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16(&units).ok()
}

fn log_target(given: Option<&str>, folder: &Path) -> Result<LogTarget, Problem> {
    let given = given.unwrap_or("stdout").trim();
    let path = match given.to_ascii_lowercase().as_str() {
        "stdout" | "-" | "on" | "true" | "yes" => return Ok(LogTarget::Stdout),
        "off" | "false" | "no" | "none" => return Ok(LogTarget::Off),
        "stderr" => {
            return Err(Problem::at(
                "request_log",
                "stderr is for diagnostics: write `stdout`, `off` or a file path",
            ));
        }
        _ => folder.join(given),
    };
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    if let Some(missing) = parent.filter(|parent| !parent.is_dir()) {
        return Err(Problem::at(
            "request_log",
            format!("the folder {} does not exist: create it", missing.display()),
        ));
    }
    if given.is_empty() || path.is_dir() {
        return Err(Problem::at(
            "request_log",
            format!("`{given}` is not a file: write `stdout`, `off` or a file path"),
        ));
    }
    Ok(LogTarget::File(path))
}

fn routes(entries: Vec<RouteEntry>, folder: &Path) -> Result<Vec<Route>, Problem> {
    if entries.is_empty() {
        return Err(Problem::at(
            "routes",
            "there is no route: add one, with a `name` and an `upstream`",
        ));
    }
    let roots = SystemRoots::default();
    let mut routes: Vec<Route> = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let key = format!("routes[{index}]");
        let route = entry.validate(folder, &roots).map_err(|problem| problem.within(&key))?;
        if routes.iter().any(|earlier| earlier.name == route.name) {
            let message =
                format!("`{}` is the name of an earlier route too: rename one", route.name);
            return Err(Problem::at("name", message).within(key));
        }
        let same_match = |earlier: &&Route| {
            (&earlier.path_prefix, &earlier.host) == (&route.path_prefix, &route.host)
        };
        if let Some(earlier) = routes.iter().find(same_match) {
            let message = format!(
                "matches the same requests as `{}`: give one a `path_prefix` or a `host` of its own",
                earlier.name
            );
            return Err(Problem::at(key, message));
        }
        routes.push(route);
    }
    Ok(routes)
}

impl RouteEntry {
    fn validate(self, folder: &Path, roots: &SystemRoots) -> Result<Route, Problem> {
        let Typed(upstream) = self.upstream.ok_or_else(|| {
            Problem::at("upstream", "is missing: add one like `http://127.0.0.1:8000`")
        })?;
        let ca_file = self.ca_file.map(|path| folder.join(path));
        let tls = match ca_file.as_deref() {
            ca_file if upstream.is_https() => roots.client(ca_file).map(Some),
            Some(path) => tls::certificates(path).map(|_| None),
            None => Ok(None),
        };
        Ok(Route {
            name: label(&self.name)?,
            path_prefix: path_prefix(self.path_prefix.as_deref().unwrap_or_default())?,
            host: self.host.as_deref().map(host).transpose()?,
            upstream,
            tls: tls.map_err(|message| Problem::at("ca_file", message))?,
            connect_timeout: limit(self.connect_timeout, Duration::from_secs(10)),
            idle_timeout: limit(self.idle_timeout, Duration::from_mins(15)),
            flag_buffering: self.flag_buffering.unwrap_or(true),
        })
    }
}

pub(super) fn limit(given: Option<Typed<Limit>>, default: Duration) -> Duration {
    given.map_or(default, |Typed(Limit(duration))| duration)
}

/// A `name`, which becomes a metric label. Those that start with `_` are the proxy's own.
pub(super) fn label(name: &str) -> Result<String, Problem> {
    let name = name.trim();
    if name.is_empty()
        || name.len() > 64
        || name.starts_with('_')
        || name.contains(char::is_control)
    {
        let message = format!(
            "{name:?} cannot be a name: use 1 to 64 printable bytes, not starting with `_`"
        );
        return Err(Problem::at("name", message));
    }
    Ok(name.to_owned())
}

fn path_prefix(given: &str) -> Result<String, Problem> {
    let segments = given.trim().trim_matches('/');
    let prefix = if segments.is_empty() { String::new() } else { format!("/{segments}") };
    let is_plain = prefix.is_empty() || prefix.parse::<PathAndQuery>().is_ok();
    if !is_plain
        || prefix.contains(['?', '#', '*'])
        || segments.split('/').any(|segment| segment == "..")
    {
        let message = format!(
            "`{given}` is not a plain path: write one like `/openai`, which matches all below it"
        );
        return Err(Problem::at("path_prefix", message));
    }
    Ok(prefix)
}

fn host(given: &str) -> Result<String, Problem> {
    match given.trim().parse::<Authority>() {
        Ok(authority) if !given.contains(['*', '@']) => {
            Ok(authority.host().trim_end_matches('.').to_ascii_lowercase())
        }
        _ => Err(Problem::at(
            "host",
            format!("`{given}` is not a host name: write one like `llm.example.com`"),
        )),
    }
}
