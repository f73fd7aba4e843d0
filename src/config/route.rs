//! Routes as written: their keys, their defaults, and the rules that span several of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::uri::{Authority, PathAndQuery};
use serde::Deserialize;

use super::class::{Class, ClassEntry, classes};
use super::slo::SloEntry;
use super::tls::{self, SystemRoots};
use super::values::{
    HumanDuration, NonZeroDuration, Parsed, duration_or, non_zero_or, validate_name,
};
use super::{EgressProxy, PathRules, Route, Tokenizer, UpstreamUrl, ValidationError};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a route, with a `name` and an `upstream`")]
pub struct RouteEntry {
    name: String,
    upstream: Option<Parsed<UpstreamUrl>>,
    path_prefix: Option<String>,
    host: Option<String>,
    ca_file: Option<PathBuf>,
    connect_timeout: Option<Parsed<NonZeroDuration>>,
    idle_timeout: Option<Parsed<NonZeroDuration>>,
    pool_idle_timeout: Option<Parsed<HumanDuration>>,
    pool_max_age: Option<Parsed<HumanDuration>>,
    http2: Option<bool>,
    tokenizer: Option<String>,
    ignore_paths: Option<Vec<String>>,
    generate_paths: Option<Vec<String>>,
    slo: Option<SloEntry>,
    stall_after: Option<Parsed<NonZeroDuration>>,
    flag_buffering: Option<bool>,
    classes: Option<Vec<ClassEntry>>,
}

pub fn routes(entries: Vec<RouteEntry>, folder: &Path) -> Result<Vec<Route>, ValidationError> {
    if entries.is_empty() {
        return Err(ValidationError::at(
            "routes",
            "there is no route: add one, with a `name` and an `upstream`",
        ));
    }
    let roots = SystemRoots::default();
    let mut routes: Vec<Route> = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let key = format!("routes[{index}]");
        let route = entry.validate(folder, &roots).map_err(|error| error.within(&key))?;
        if routes.iter().any(|earlier| earlier.name == route.name) {
            let message =
                format!("`{}` is the name of an earlier route too: rename one", route.name);
            return Err(ValidationError::at("name", message).within(key));
        }
        let same_match = |earlier: &&Route| {
            (&earlier.path_prefix, &earlier.host) == (&route.path_prefix, &route.host)
        };
        if let Some(earlier) = routes.iter().find(same_match) {
            let message = format!(
                "matches the same requests as `{}`: give one a `path_prefix` or a `host` of its own",
                earlier.name
            );
            return Err(ValidationError::at(key, message));
        }
        routes.push(route);
    }
    Ok(routes)
}

impl Route {
    /// A route with the default settings, for `probe`.
    pub fn with_defaults(
        upstream: UpstreamUrl,
        ca_file: Option<&Path>,
    ) -> Result<Self, ValidationError> {
        let entry = RouteEntry {
            ca_file: ca_file.map(Path::to_owned),
            ..RouteEntry::for_upstream(upstream)
        };
        entry.validate(Path::new(""), &SystemRoots::default())
    }
}

impl RouteEntry {
    pub fn for_upstream(upstream: UpstreamUrl) -> Self {
        Self { name: "default".into(), upstream: Some(Parsed(upstream)), ..Self::default() }
    }

    fn validate(self, folder: &Path, roots: &SystemRoots) -> Result<Route, ValidationError> {
        let Parsed(upstream) = self.upstream.ok_or_else(|| {
            ValidationError::at("upstream", "is missing: add one like `http://127.0.0.1:8000`")
        })?;
        let ca_file = self.ca_file.map(|path| folder.join(path));
        let tls = match ca_file.as_deref() {
            ca_file if upstream.is_https() => roots.client(ca_file).map(Some),
            Some(path) => tls::certificates(path).map(|_| None),
            None => Ok(None),
        };
        let tokenizer = self.tokenizer.map(|given| Tokenizer::load(&given, folder).map(Arc::new));
        let default_class =
            Class::default().with_overrides(self.slo, self.stall_after, self.flag_buffering);
        Ok(Route {
            name: validate_name(&self.name)?,
            path_prefix: path_prefix(self.path_prefix.as_deref().unwrap_or_default())?,
            host: self.host.as_deref().map(host).transpose()?,
            egress_proxy: EgressProxy::from_environment(&upstream)
                .map_err(|message| ValidationError::at("upstream", message))?,
            upstream,
            http2: self.http2.unwrap_or(false),
            tls: tls.map_err(|message| ValidationError::at("ca_file", message))?,
            connect_timeout: non_zero_or(self.connect_timeout, Duration::from_secs(10)),
            idle_timeout: non_zero_or(self.idle_timeout, Duration::from_mins(15)),
            // uvicorn, and so vLLM, closes an idle connection after 5 s.
            pool_idle_timeout: duration_or(self.pool_idle_timeout, Duration::from_secs(4)),
            pool_max_age: duration_or(self.pool_max_age, Duration::from_mins(5)),
            tokenizer: tokenizer
                .transpose()
                .map_err(|message| ValidationError::at("tokenizer", message))?,
            path_rules: PathRules::new(
                &self.ignore_paths.unwrap_or_default(),
                &self.generate_paths.unwrap_or_default(),
            )?,
            classes: classes(self.classes.unwrap_or_default(), &default_class)?,
            default_class,
        })
    }
}

fn path_prefix(given: &str) -> Result<String, ValidationError> {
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
        return Err(ValidationError::at("path_prefix", message));
    }
    Ok(prefix)
}

fn host(given: &str) -> Result<String, ValidationError> {
    match given.trim().parse::<Authority>() {
        Ok(authority) if !given.contains(['*', '@']) => {
            Ok(authority.host().trim_end_matches('.').to_ascii_lowercase())
        }
        _ => Err(ValidationError::at(
            "host",
            format!("`{given}` is not a host name: write one like `llm.example.com`"),
        )),
    }
}
