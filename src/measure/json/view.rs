//! A borrowed JSON value that is parsed only as far as it is looked into.
//!
//! Derived structs would lose a whole event to one field of an unexpected type, and providers
//! differ in just that way. Here a missing or mistyped value reads as absent, and no tree is built.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

/// The text of one JSON value. The default is an absent one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Json<'a>(&'a str);

/// Bytes as text. Some servers split a character between two events, which must not cost either.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    // `from_utf8_lossy` alone is several times slower on valid text.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

impl<'a> Json<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    /// The named members, in one pass, or `None` if this is not a well-formed object.
    pub fn object<const N: usize>(self, names: [&str; N]) -> Option<[Self; N]> {
        if !self.is_object() {
            return None;
        }
        Deserializer::from_str(self.0).deserialize_map(Members(&names)).ok()
    }

    /// The named members, in one pass; all absent if this is not an object.
    pub fn fields<const N: usize>(self, names: [&str; N]) -> [Self; N] {
        self.object(names).unwrap_or([Self::default(); N])
    }

    pub fn get(self, name: &str) -> Self {
        let [member] = self.fields([name]);
        member
    }

    /// Visits the items, if this is an array.
    pub fn each(self, visit: impl FnMut(Self)) {
        if self.is_array() {
            // A broken array has still yielded the items before the break.
            let _ = Deserializer::from_str(self.0).deserialize_seq(Items(visit));
        }
    }

    /// A string's bytes, unescaped; empty for any other value. Half a surrogate pair is let through.
    pub fn text(self) -> Cow<'a, [u8]> {
        match self.0.as_bytes() {
            [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => Cow::Borrowed(plain),
            [b'"', ..] => {
                let unescaped = Deserializer::from_str(self.0).deserialize_bytes(Unescaped);
                Cow::Owned(unescaped.unwrap_or_default())
            }
            _ => Cow::Borrowed(&[]),
        }
    }

    /// A string that is an identifier, such as an event type; empty for any other value.
    pub fn word(self) -> &'a str {
        self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or_default()
    }

    /// A count of tokens. No true one exceeds a `u32`, so sums of these cannot overflow.
    pub fn count(self) -> Option<u64> {
        let whole = self.0.strip_suffix(".0").unwrap_or(self.0);
        whole.parse::<u32>().ok().map(u64::from)
    }

    pub fn flag(self) -> Option<bool> {
        self.0.parse().ok()
    }

    /// Present, and not null.
    pub fn exists(self) -> bool {
        !matches!(self.0, "" | "null")
    }

    /// Present, and none of the ways to spell "nothing".
    pub fn is_set(self) -> bool {
        self.exists() && !matches!(self.0, "\"\"" | "false" | "{}" | "[]" | "0")
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// This value if it is set, else the other.
    pub fn or(self, other: Self) -> Self {
        if self.is_set() || !other.exists() { self } else { other }
    }

    pub fn raw(self) -> &'a str {
        self.0
    }
}

struct Members<'n, const N: usize>(&'n [&'n str; N]);

impl<'a, const N: usize> Visitor<'a> for Members<'_, N> {
    type Value = [Json<'a>; N];

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut found = [Json::default(); N];
        while let Some(position) = map.next_key_seed(PositionIn(self.0))? {
            match position {
                Some(index) => found[index] = Json(map.next_value::<&RawValue>()?.get()),
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found)
    }
}

/// Reads a key as its position among the wanted names.
struct PositionIn<'n>(&'n [&'n str]);

impl<'a> DeserializeSeed<'a> for PositionIn<'_> {
    type Value = Option<usize>;

    fn deserialize<D: serde::Deserializer<'a>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl Visitor<'_> for PositionIn<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().position(|name| *name == key))
    }
}

struct Items<F>(F);

impl<'a, F: FnMut(Json<'a>)> Visitor<'a> for Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut items: S) -> Result<(), S::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.0(Json(item.get()));
        }
        Ok(())
    }
}

struct Unescaped;

impl Visitor<'_> for Unescaped {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_the_wrong_type_reads_as_absent_and_spoils_nothing_else() {
        let [a, b, c] = Json::new(r#"{"a": [1], "b": "x\n", "c": -1}"#).fields(["a", "b", "c"]);
        assert!(a.text().is_empty() && !a.get("x").exists());
        assert_eq!(b.text().as_ref(), b"x\n");
        assert_eq!(c.count(), None);
    }

    #[test]
    fn half_a_surrogate_pair_is_still_text() {
        assert!(!Json::new(r#"{"t":"\ud83d"}"#).get("t").text().is_empty());
    }

    #[test]
    fn deep_nesting_takes_no_stack() {
        let deep = format!(r#"{{"a":{}{},"b":1}}"#, "[".repeat(200_000), "]".repeat(200_000));
        assert_eq!(Json::new(&deep).get("b").count(), Some(1));
    }
}
