//! Reads a count that a log collector has written as a float, such as `200.0`.
//!
//! The functions are for `#[serde(deserialize_with)]`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Number;

struct Whole<T>(T);

impl<'de, T: TryFrom<u64>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = Number::deserialize(deserializer)?;
        let float = || number.as_f64().filter(|value| *value >= 0.0 && value.fract() == 0.0);
        let value = number.as_u64().or_else(|| float().map(|value| value as u64));
        let value = value.and_then(|value| value.try_into().ok());
        value.map(Self).ok_or_else(|| D::Error::custom(format!("{number} is not a valid count")))
    }
}

pub fn whole<'de, D: Deserializer<'de>, T: TryFrom<u64>>(deserializer: D) -> Result<T, D::Error> {
    Ok(Whole::deserialize(deserializer)?.0)
}

pub fn optional_whole<'de, D: Deserializer<'de>, T: TryFrom<u64>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(|Whole(value)| value))
}

pub fn whole_list<'de, D: Deserializer<'de>, T: TryFrom<u64>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().map(|Whole(value)| value).collect())
}
