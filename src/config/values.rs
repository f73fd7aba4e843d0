//! Single values, as people type them.

use std::fmt;
use std::marker::PhantomData;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::ValidationError;

/// Keeps every sum of a time and a duration far from overflow.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A value that is parsed inside the deserialiser, so that an error has a key and a line.
#[derive(Clone, Copy)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor(PhantomData))
    }
}

struct ScalarVisitor<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for ScalarVisitor<T> {
    type Value = Parsed<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a single value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        text.trim().parse().map(Parsed).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
        self.visit_str(&flag.to_string())
    }
}

/// A duration with a unit: `1.5s`, `1500 ms`, `1m 30s`.
#[derive(Clone, Copy, Debug)]
pub struct HumanDuration(pub Duration);

impl FromStr for HumanDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text != "0"
            && text.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0)
        {
            return Err(format!(
                "`{text}` is a bare number, and a duration needs a unit: write `{text}s` or `{text}ms`"
            ));
        }
        // To humantime a capital M is a month, which nobody means here.
        let normalised = text.to_lowercase();
        let normalised =
            if normalised.starts_with('.') { format!("0{normalised}") } else { normalised };
        match humantime::parse_duration(&normalised) {
            Ok(duration) if duration > MAX_DURATION => {
                Err(format!("`{text}` is too long: the most is `365d`"))
            }
            Ok(duration) => Ok(Self(duration)),
            Err(_) => {
                Err(format!("`{text}` is not a duration: write one like `500ms`, `1.5s` or `10m`"))
            }
        }
    }
}

/// A [`HumanDuration`] that is not zero.
#[derive(Clone, Copy, Debug)]
pub struct NonZeroDuration(pub Duration);

impl FromStr for NonZeroDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse()? {
            HumanDuration(Duration::ZERO) => {
                Err("must be more than zero: for no practical limit, write a long one like `24h`"
                    .into())
            }
            HumanDuration(duration) => Ok(Self(duration)),
        }
    }
}

/// An address to listen on: `127.0.0.1:8484`, `localhost:8484`, or `:8484` for every interface.
#[derive(Clone, Copy, Debug)]
pub struct ListenAddress(pub SocketAddr);

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(port) = text.parse::<u16>() {
            return Err(format!(
                "`{port}` is only a port: write `localhost:{port}`, or `:{port}` for every interface"
            ));
        }
        let on =
            |ip: Ipv4Addr, port: &str| port.parse().ok().map(|port| SocketAddr::from((ip, port)));
        let plain = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
        let address = match plain.rsplit_once(':') {
            Some(("" | "*", port)) => on(Ipv4Addr::UNSPECIFIED, port),
            Some((host, port)) if host.eq_ignore_ascii_case("localhost") => {
                on(Ipv4Addr::LOCALHOST, port)
            }
            _ => plain.parse().ok(),
        };
        address.map(Self).ok_or_else(|| {
            format!("`{text}` is not an IP address and a port: write one like `127.0.0.1:8484`, `localhost:8484` or `:8484`")
        })
    }
}

pub fn duration_or(given: Option<Parsed<HumanDuration>>, default: Duration) -> Duration {
    given.map_or(default, |Parsed(HumanDuration(duration))| duration)
}

pub fn non_zero_or(given: Option<Parsed<NonZeroDuration>>, default: Duration) -> Duration {
    given.map_or(default, |Parsed(NonZeroDuration(duration))| duration)
}

/// A `name`, which becomes a metric label. Those that start with `_` are the proxy's own.
pub fn validate_name(name: &str) -> Result<String, ValidationError> {
    let name = name.trim();
    if name.is_empty()
        || name.len() > 64
        || name.starts_with('_')
        || name.contains(char::is_control)
    {
        let message = format!(
            "{name:?} cannot be a name: use 1 to 64 printable bytes, not starting with `_`"
        );
        return Err(ValidationError::at("name", message));
    }
    Ok(name.to_owned())
}
