//! Routes as written: their keys, their defaults, and the rules that span several of them.

use std::sync::Arc;
use std::time::Duration;

use http::uri::{Authority, PathAndQuery};
use serde::Deserialize;

use super::class::{Class, ClassEntry, RouteClasses, classes};
use super::slo::SloEntry;
use super::sources::Sources;
use super::tls::{IdentityEntry, SystemRoots, UpstreamTlsEntry};
use super::upstream::TlsName;
use super::values::{
    Count, Flag, HumanDuration, NonZeroDuration, Parsed, Text, duration_or, flag_or, non_zero_or,
    validate_name,
};
use super::{
    ConnectionSettings, HostHeader, Label, PathRules, Route, Tokenizer, UpstreamUrl,
    ValidationError,
};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a route, with a `name` and an `upstream`")]
pub struct RouteEntry {
    name: Text,
    upstream: Option<Parsed<UpstreamUrl>>,
    path_prefix: Option<Text>,
    host: Option<Text>,
    host_header: Option<Text>,
    ca_file: Option<Text>,
    client_tls: Option<IdentityEntry>,
    server_name: Option<Parsed<TlsName>>,
    connect_timeout: Option<Parsed<NonZeroDuration>>,
    idle_timeout: Option<Parsed<NonZeroDuration>>,
    pool_idle_timeout: Option<Parsed<HumanDuration>>,
    pool_max_age: Option<Parsed<HumanDuration>>,
    http2: Option<Parsed<Flag>>,
    http2_ping_interval: Option<Parsed<HumanDuration>>,
    tokenizer: Option<Text>,
    ignore_paths: Option<Vec<Text>>,
    generate_paths: Option<Vec<Text>>,
    slo: Option<SloEntry>,
    stall_after: Option<Parsed<NonZeroDuration>>,
    flag_buffering: Option<Parsed<Flag>>,
    classes: Option<Vec<ClassEntry>>,
    max_label_sets: Option<Parsed<Count<0>>>,
}

pub fn routes(
    entries: Vec<RouteEntry>,
    labels: &[Label],
    sources: &Sources,
) -> Result<Vec<Route>, ValidationError> {
    ensure_any(&entries)?;
    let roots = SystemRoots::default();
    let mut routes: Vec<Route> = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let key = format!("routes[{index}]");
        let route = entry.validate(labels, sources, &roots).map_err(|error| error.within(&key))?;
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

pub fn route_classes(
    entries: Vec<RouteEntry>,
    labels: &[Label],
) -> Result<RouteClasses, ValidationError> {
    ensure_any(&entries)?;
    let validate = |entry: RouteEntry| {
        let default = Class::default().with_overrides(entry.slo, None, None);
        let mut classes = classes(entry.classes.unwrap_or_default(), &default, labels)?;
        classes.push(default);
        Ok((validate_name(&entry.name)?, classes))
    };
    let entries = entries.into_iter().map(validate).enumerate();
    let locate = |index, error: ValidationError| error.within(format!("routes[{index}]"));
    entries.map(|(index, route)| route.map_err(|error| locate(index, error))).collect()
}

fn ensure_any(entries: &[RouteEntry]) -> Result<(), ValidationError> {
    let message = "there is no route: add one, with a `name` and an `upstream`";
    if entries.is_empty() { Err(ValidationError::at("routes", message)) } else { Ok(()) }
}

impl Route {
    /// A route with the default settings, for `probe`.
    pub fn with_defaults(
        upstream: UpstreamUrl,
        ca_file: Option<&str>,
    ) -> Result<Self, ValidationError> {
        let entry = RouteEntry {
            ca_file: ca_file.map(|path| Text(path.to_owned())),
            ..RouteEntry::for_upstream(upstream)
        };
        entry.validate(&[], &Sources::default(), &SystemRoots::default())
    }
}

impl RouteEntry {
    pub fn for_upstream(upstream: UpstreamUrl) -> Self {
        Self { name: Text("default".into()), upstream: Some(Parsed(upstream)), ..Self::default() }
    }

    fn validate(
        self,
        labels: &[Label],
        sources: &Sources,
        roots: &SystemRoots,
    ) -> Result<Route, ValidationError> {
        let Parsed(upstream) = self.upstream.ok_or_else(|| {
            ValidationError::at("upstream", "is missing: add one like `http://127.0.0.1:8000`")
        })?;
        let (ca_file, client_tls, server_name) = (self.ca_file, self.client_tls, self.server_name);
        let tls = UpstreamTlsEntry { ca_file, client_tls, server_name }
            .load(&upstream, sources, roots)?;
        let defaults = ConnectionSettings::with_defaults(&upstream, tls)
            .map_err(|message| ValidationError::at("upstream", message))?;
        let ping_interval =
            duration_or(self.http2_ping_interval, defaults.http2_ping_interval.unwrap_or_default());
        let connection = ConnectionSettings {
            connect_timeout: non_zero_or(self.connect_timeout, defaults.connect_timeout),
            http2: flag_or(self.http2, defaults.http2),
            http2_ping_interval: Some(ping_interval).filter(|interval| !interval.is_zero()),
            pool_idle_timeout: duration_or(self.pool_idle_timeout, defaults.pool_idle_timeout),
            pool_max_age: duration_or(self.pool_max_age, defaults.pool_max_age),
            ..defaults
        };
        let tokenizer = self.tokenizer.map(|given| Tokenizer::load(&given, sources).map(Arc::new));
        let default_class =
            Class::default().with_overrides(self.slo, self.stall_after, self.flag_buffering);
        let is_on_loopback = connection.literal_address().is_some_and(|address| {
            address.ip().to_canonical().is_loopback() || address.ip().is_unspecified()
        });
        let sets_host = self.host.is_some() || self.host_header.is_some();
        Ok(Route {
            has_local_upstream: is_on_loopback && !upstream.is_https() && !sets_host,
            name: validate_name(&self.name)?,
            path_prefix: path_prefix(self.path_prefix.as_deref().unwrap_or_default())?,
            host: self.host.as_deref().map(host).transpose()?,
            host_header: HostHeader::new(self.host_header.as_deref(), &upstream)
                .map_err(|message| ValidationError::at("host_header", message))?,
            upstream,
            connection: Arc::new(connection),
            idle_timeout: non_zero_or(self.idle_timeout, Duration::from_mins(15)),
            tokenizer: tokenizer
                .transpose()
                .map_err(|message| ValidationError::at("tokenizer", message))?,
            path_rules: PathRules::new(
                &self.ignore_paths.unwrap_or_default(),
                &self.generate_paths.unwrap_or_default(),
            )?,
            classes: classes(self.classes.unwrap_or_default(), &default_class, labels)?,
            max_label_sets: self.max_label_sets.map(|Parsed(Count(count))| count),
            default_class,
        })
    }
}

fn path_prefix(given: &str) -> Result<String, ValidationError> {
    let segments = given.trim_matches('/');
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
    match given.parse::<Authority>() {
        Ok(authority) if !given.contains(['*', '@']) => {
            Ok(authority.host().trim_end_matches('.').to_ascii_lowercase())
        }
        _ => Err(ValidationError::at(
            "host",
            format!("`{given}` is not a host name: write one like `llm.example.com`"),
        )),
    }
}
