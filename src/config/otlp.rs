//! Where spans are sent, and what the standard `OTEL_*` variables add to that.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::sources::Sources;
use super::tls::{IdentityEntry, SystemRoots, UpstreamTlsEntry};
use super::values::{Parsed, Text, parse_share};
use super::{ConnectionSettings, UpstreamUrl, ValidationError};

const TRACES_PATH: &str = "/v1/traces";

#[derive(Debug)]
pub struct Otlp {
    /// The whole URL, with the path for traces.
    pub url: UpstreamUrl,
    pub connection: ConnectionSettings,
    pub sample_ratio: f64,
    pub headers: HeaderMap,
    /// The attributes of the resource that every span is from.
    pub resource: BTreeMap<String, String>,
}

/// A collector's URL. An empty one turns export off, so that a variable can be the switch.
#[derive(Clone)]
pub struct OtlpEndpoint(Option<UpstreamUrl>);

impl FromStr for OtlpEndpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Ok(Self(None));
        }
        if text.contains(['@', '?', '#']) {
            return Err("the URL has credentials or a query: put a key in `otlp.headers`".into());
        }
        let mut url: UpstreamUrl = text.parse()?;
        if !url.base_path.ends_with(TRACES_PATH) {
            url.base_path.push_str(TRACES_PATH);
        }
        Ok(Self(Some(url)))
    }
}

impl fmt::Display for OtlpEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|url| url.fmt(f))
    }
}

/// `0.1` or `10%`.
struct SampleRatio(f64);

impl FromStr for SampleRatio {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let share = parse_share(text).filter(|share| (0.0..=1.0).contains(share));
        share.map(Self).ok_or_else(|| {
            format!("`{text}` is not a share from 0 to 1: write one like `0.1` or `10%`")
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "settings such as `{endpoint: 'http://collector:4318'}`")]
pub struct OtlpEntry {
    pub endpoint: Option<Parsed<OtlpEndpoint>>,
    sample_ratio: Option<Parsed<SampleRatio>>,
    headers: Option<BTreeMap<String, Text>>,
    ca_file: Option<Text>,
    client_tls: Option<IdentityEntry>,
}

impl OtlpEntry {
    /// `None` if export is off.
    pub fn validate(self, sources: &Sources) -> Result<Option<Otlp>, ValidationError> {
        let Some(Parsed(OtlpEndpoint(Some(url)))) = self.endpoint else {
            return Ok(None);
        };
        let tls = UpstreamTlsEntry {
            ca_file: self.ca_file,
            client_tls: self.client_tls,
            server_name: None,
        };
        let tls = tls
            .load(&url, sources, &SystemRoots::default())
            .map_err(|error| error.within("otlp"))?;
        let connection = ConnectionSettings::with_defaults(&url, tls)
            .map_err(|message| ValidationError::at("otlp.endpoint", message))?;
        let variable = |name: &str| std::env::var(name).unwrap_or_default();
        Ok(Some(Otlp {
            url,
            connection,
            sample_ratio: self.sample_ratio.map_or(1.0, |Parsed(SampleRatio(share))| share),
            headers: headers(self.headers.unwrap_or_default(), &variable)?,
            resource: resource(&variable)?,
        }))
    }
}

/// Gives an environment variable's value, which is empty if it is unset.
type Environment<'a> = &'a dyn Fn(&str) -> String;

/// The file's headers win over the variables'. No error repeats a value, which may be a key.
fn headers(
    given: BTreeMap<String, Text>,
    variable: Environment,
) -> Result<HeaderMap, ValidationError> {
    let mut headers = HeaderMap::new();
    let mut insert = |source: &str, name: &str, value: &str| {
        let name: HeaderName = name.parse().map_err(|_| {
            ValidationError::at(source, "has a key that is no header's name, like `authorization`")
        })?;
        let mut value: HeaderValue = value.parse().map_err(|_| {
            let message =
                format!("the value of `{name}` has a line break or the like: remove that");
            ValidationError::at(source, message)
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Ok(())
    };
    for source in ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"] {
        pairs(source, variable)?
            .iter()
            .try_for_each(|(name, value)| insert(source, name, value))?;
    }
    given.iter().try_for_each(|(name, value)| insert("otlp.headers", name, value))?;
    Ok(headers)
}

fn resource(variable: Environment) -> Result<BTreeMap<String, String>, ValidationError> {
    let defaults =
        [("service.name", env!("CARGO_PKG_NAME")), ("service.version", env!("CARGO_PKG_VERSION"))];
    let mut resource = BTreeMap::from(defaults.map(|(key, value)| (key.into(), value.into())));
    resource.extend(pairs("OTEL_RESOURCE_ATTRIBUTES", variable)?);
    match variable("OTEL_SERVICE_NAME").trim() {
        "" => {}
        name => _ = resource.insert("service.name".into(), name.into()),
    }
    Ok(resource)
}

/// Reads a variable such as `a=1,b=two%20words`.
fn pairs(name: &str, variable: Environment) -> Result<Vec<(String, String)>, ValidationError> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let parse = |pair: &str| match pair.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((decode(key), decode(value))),
        _ => Err(ValidationError::at(name, "is not a list like `key=value,other=value`")),
    };
    variable(name).split(',').filter(|pair| !pair.trim().is_empty()).map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(set: &[(&str, &str)]) -> impl Fn(&str) -> String {
        move |name| {
            String::from_iter(
                set.iter().filter(|variable| variable.0 == name).map(|variable| variable.1),
            )
        }
    }

    #[test]
    fn the_path_for_traces_is_added_unless_it_is_there() {
        for (given, url) in [
            ("http://c:4318", "http://c:4318/v1/traces"),
            ("https://c/otlp/", "https://c/otlp/v1/traces"),
            ("http://c/v1/traces", "http://c/v1/traces"),
            ("", ""),
        ] {
            assert_eq!(given.parse::<OtlpEndpoint>().unwrap().to_string(), url);
        }
    }

    #[test]
    fn the_files_headers_win_and_then_those_for_traces() {
        let variable = environment(&[
            ("OTEL_EXPORTER_OTLP_HEADERS", "a=Basic%20x==, B = 1,c=1,"),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "b=2,c=2"),
        ]);
        let headers = headers([("C".into(), Text("3".into()))].into(), &variable).unwrap();
        assert_eq!(["a", "b", "c"].map(|name| &headers[name]), ["Basic x==", "2", "3"]);
    }

    #[test]
    fn a_malformed_header_is_refused_without_being_repeated() {
        for text in ["authorization: SECRET", "a=SECRET%0A", "Bearer SECRET==", "=SECRET"] {
            let set = [("OTEL_EXPORTER_OTLP_HEADERS", text)];
            let message = headers(BTreeMap::new(), &environment(&set)).unwrap_err().to_string();
            assert!(message.starts_with(set[0].0) && !message.contains("SECRET"), "{message}");
        }
    }

    #[test]
    fn the_service_name_variable_wins_over_the_attribute_and_that_over_the_default() {
        let name = |set| resource(&environment(set)).unwrap()["service.name"].clone();
        let both = [("OTEL_RESOURCE_ATTRIBUTES", "service.name=a%2Cb"), ("OTEL_SERVICE_NAME", "c")];
        assert_eq!([name(&[]), name(&both[..1]), name(&both)], ["streamgauge", "a,b", "c"]);
    }
}
