//! What the standard `OTEL_*` variables add to the config.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use super::{OtlpSignal, Temporality};
use crate::config::ValidationError;
use crate::config::values::Text;

/// The host's name says where a replica runs. The random part keeps two on one host apart, since a
/// backend would otherwise mix their counters up.
static INSTANCE_ID: LazyLock<String> =
    LazyLock::new(|| format!("{}-{:08x}", gethostname::gethostname().display(), fastrand::u32(..)));

/// Gives an environment variable's value, which is empty if it is unset.
pub type Environment<'a> = &'a dyn Fn(&str) -> String;

/// The file's headers win over the variables'. No error repeats a value, which may be a key.
pub fn headers(
    signal: OtlpSignal,
    given: &BTreeMap<String, Text>,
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
    let signals_own = match signal {
        OtlpSignal::Traces => "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
        OtlpSignal::Metrics => "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    };
    for source in ["OTEL_EXPORTER_OTLP_HEADERS", signals_own] {
        pairs(source, variable)?
            .iter()
            .try_for_each(|(name, value)| insert(source, name, value))?;
    }
    given.iter().try_for_each(|(name, value)| insert("otlp.headers", name, value))?;
    Ok(headers)
}

pub fn resource(variable: Environment) -> Result<BTreeMap<String, String>, ValidationError> {
    let defaults = [
        ("service.name", env!("CARGO_PKG_NAME")),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("service.instance.id", &INSTANCE_ID),
    ];
    let mut resource = BTreeMap::from(defaults.map(|(key, value)| (key.into(), value.into())));
    resource.extend(pairs("OTEL_RESOURCE_ATTRIBUTES", variable)?);
    match variable("OTEL_SERVICE_NAME").trim() {
        "" => {}
        name => _ = resource.insert("service.name".into(), name.into()),
    }
    Ok(resource)
}

pub fn export_interval(variable: Environment) -> Result<Duration, ValidationError> {
    const NAME: &str = "OTEL_METRIC_EXPORT_INTERVAL";
    match variable(NAME).trim() {
        "" => Ok(Duration::from_mins(1)),
        text => match text.parse::<NonZeroU32>() {
            Ok(millis) => Ok(Duration::from_millis(millis.get().into())),
            Err(_) => {
                let message = format!("`{text}` is not a number of milliseconds like `60000`");
                Err(ValidationError::at(NAME, message))
            }
        },
    }
}

pub fn temporality(variable: Environment) -> Result<Temporality, ValidationError> {
    const NAME: &str = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
    match variable(NAME).trim() {
        "" => Ok(Temporality::Cumulative),
        text => text.parse().map_err(|message| ValidationError::at(NAME, message)),
    }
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
    fn the_files_headers_win_and_then_the_signals_own() {
        let variable = environment(&[
            ("OTEL_EXPORTER_OTLP_HEADERS", "a=Basic%20x==, B = 1,c=1,"),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "b=2,c=2"),
            ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "b=4"),
        ]);
        for (signal, own) in [(OtlpSignal::Traces, "2"), (OtlpSignal::Metrics, "4")] {
            let given = [("C".into(), Text("3".into()))].into();
            let headers = headers(signal, &given, &variable).unwrap();
            assert_eq!(["a", "b", "c"].map(|name| &headers[name]), ["Basic x==", own, "3"]);
        }
    }

    #[test]
    fn a_malformed_header_is_refused_without_being_repeated() {
        for text in ["authorization: SECRET", "a=SECRET%0A", "Bearer SECRET==", "=SECRET"] {
            let set = [("OTEL_EXPORTER_OTLP_HEADERS", text)];
            let refused = headers(OtlpSignal::Traces, &BTreeMap::new(), &environment(&set));
            let message = refused.unwrap_err().to_string();
            assert!(message.starts_with(set[0].0) && !message.contains("SECRET"), "{message}");
        }
    }

    #[test]
    fn the_service_name_variable_wins_over_the_attribute_and_that_over_the_default() {
        let name = |set| resource(&environment(set)).unwrap()["service.name"].clone();
        let both = [("OTEL_RESOURCE_ATTRIBUTES", "service.name=a%2Cb"), ("OTEL_SERVICE_NAME", "c")];
        assert_eq!([name(&[]), name(&both[..1]), name(&both)], ["streamgauge", "a,b", "c"]);
    }

    #[test]
    fn the_interval_is_in_milliseconds_and_the_temporality_in_any_case() {
        let given = |text: &'static str| move |_: &str| text.to_owned();
        let millis = |text| export_interval(&given(text)).ok().map(|time| time.as_millis());
        assert_eq!(["", " 500", "0", "5s"].map(millis), [Some(60_000), Some(500), None, None]);
        let is_delta = |text| Some(temporality(&given(text)).ok()? == Temporality::Delta);
        let found = ["", "DELTA", "LowMemory", "both"].map(is_delta);
        assert_eq!(found, [Some(false), Some(true), Some(true), None]);
    }
}
