//! Single values, as people type them.

use std::fmt;
use std::marker::PhantomData;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::Problem;

/// Keeps every sum of a time and a duration far from overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A value that is parsed from its text, inside the parser, so that an error gets a key and a line.
#[derive(Clone, Copy)]
pub struct Typed<T>(pub T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Typed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar(PhantomData))
    }
}

struct Scalar<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for Scalar<T> {
    type Value = Typed<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a single value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        text.trim().parse().map(Typed).map_err(E::custom)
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
pub struct Span(pub Duration);

impl FromStr for Span {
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
        let spelled = text.to_lowercase();
        let spelled = if spelled.starts_with('.') { format!("0{spelled}") } else { spelled };
        match humantime::parse_duration(&spelled) {
            Ok(duration) if duration > LONGEST => {
                Err(format!("`{text}` is too long: the most is `365d`"))
            }
            Ok(duration) => Ok(Self(duration)),
            Err(_) => {
                Err(format!("`{text}` is not a duration: write one like `500ms`, `1.5s` or `10m`"))
            }
        }
    }
}

/// A [`Span`] that is not zero.
#[derive(Clone, Copy, Debug)]
pub struct Limit(pub Duration);

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse()? {
            Span(Duration::ZERO) => {
                Err("must be more than zero: for no practical limit, write a long one like `24h`"
                    .into())
            }
            Span(duration) => Ok(Self(duration)),
        }
    }
}

/// An address to listen on: `127.0.0.1:8484`, `localhost:8484`, or `:8484` for every interface.
#[derive(Clone, Copy, Debug)]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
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

pub fn span(given: Option<Typed<Span>>, default: Duration) -> Duration {
    given.map_or(default, |Typed(Span(duration))| duration)
}

pub fn limit(given: Option<Typed<Limit>>, default: Duration) -> Duration {
    given.map_or(default, |Typed(Limit(duration))| duration)
}

/// A `name`, which becomes a metric label. Those that start with `_` are the proxy's own.
pub fn label(name: &str) -> Result<String, Problem> {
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
