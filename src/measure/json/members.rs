//! A shortcut through the members of a JSON object.
//!
//! Most of a token's instructions went to serde_json, whose visitors are built for any type and for
//! exact errors. This only finds where each key and value ends, and reads strings eight bytes at a
//! time. It checks the whole grammar, and gives up on whatever is invalid or unusual: the caller
//! then asks serde_json. A property test and a fuzz target check that the two agree.
//! `cargo bench -- instructions` measures it.
//!
//! Each `skip` function takes the text from some point on, and returns what follows the part that
//! it skips. `None` means that it gives up.

/// Bounds the recursion. Events nest a third as deep.
const MAX_DEPTH: u8 = 16;

/// Visits each key, without its quotes, and its value. Returns the text after the object, or `None`
/// if it gives up, in which case the members that it has visited must be disregarded.
#[inline]
pub fn visit_members<'a>(text: &'a str, mut visit: impl FnMut(&[u8], &'a str)) -> Option<&'a str> {
    let offset = |rest: &[u8]| text.len() - rest.len();
    let rest = skip_items(text.as_bytes().strip_prefix(b"{")?, b'}', |member| {
        let key = member.strip_prefix(b"\"")?;
        // A key with an escape would have to be unescaped before it is compared.
        let key_end = skip_plain(key);
        let value = skip_colon(key_end.strip_prefix(b"\"")?)?;
        let rest = skip_value(value, MAX_DEPTH)?;
        visit(&key[..key.len() - key_end.len()], text.get(offset(value)..offset(rest))?);
        Some(rest)
    })?;
    text.get(offset(rest)..)
}

/// Skips a comma-separated list that starts after its opening bracket, and ends with `close`.
#[inline(always)]
fn skip_items<'a>(
    text: &'a [u8],
    close: u8,
    mut skip_item: impl FnMut(&'a [u8]) -> Option<&'a [u8]>,
) -> Option<&'a [u8]> {
    let mut text = skip_space(text);
    if let Some(rest) = text.strip_prefix(&[close]) {
        return Some(rest);
    }
    loop {
        match skip_space(skip_item(text)?) {
            [b',', rest @ ..] => text = skip_space(rest),
            [byte, rest @ ..] if *byte == close => return Some(rest),
            _ => return None,
        }
    }
}

#[inline(always)]
fn skip_value(text: &[u8], depth: u8) -> Option<&[u8]> {
    match text {
        [b'"', rest @ ..] => skip_string(rest),
        [b'n', b'u', b'l', b'l', rest @ ..]
        | [b't', b'r', b'u', b'e', rest @ ..]
        | [b'f', b'a', b'l', b's', b'e', rest @ ..] => Some(rest),
        [b'{', rest @ ..] => skip_object(rest, depth.checked_sub(1)?),
        [b'[', rest @ ..] => skip_array(rest, depth.checked_sub(1)?),
        _ => skip_number(text),
    }
}

fn skip_object(text: &[u8], depth: u8) -> Option<&[u8]> {
    skip_items(text, b'}', |member| {
        skip_value(skip_colon(skip_string(member.strip_prefix(b"\"")?)?)?, depth)
    })
}

fn skip_array(text: &[u8], depth: u8) -> Option<&[u8]> {
    skip_items(text, b']', |item| skip_value(item, depth))
}

#[inline(always)]
fn skip_colon(text: &[u8]) -> Option<&[u8]> {
    skip_space(text).strip_prefix(b":").map(skip_space)
}

#[inline(always)]
fn skip_space(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] = text {
        text = rest;
    }
    text
}

/// Starts after the opening quote.
#[inline(always)]
fn skip_string(mut text: &[u8]) -> Option<&[u8]> {
    loop {
        match skip_plain(text) {
            [b'"', rest @ ..] => return Some(rest),
            other => text = skip_escape(other)?,
        }
    }
}

fn skip_escape(text: &[u8]) -> Option<&[u8]> {
    match text.strip_prefix(b"\\")? {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', rest @ ..] => Some(rest),
        [b'u', rest @ ..] => {
            let (digits, rest) = rest.split_first_chunk::<4>()?;
            digits.iter().all(u8::is_ascii_hexdigit).then_some(rest)
        }
        _ => None,
    }
}

/// Skips to the next quote, backslash or control character, or to the end.
#[inline(always)]
fn skip_plain(mut text: &[u8]) -> &[u8] {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Sets the top bit of the first byte that is below `limit`, and of no byte before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    while let Some((bytes, rest)) = text.split_first_chunk() {
        let word = u64::from_le_bytes(*bytes);
        match equal(word, b'"') | equal(word, b'\\') | below(word, 0x20) {
            0 => text = rest,
            found => return &text[found.trailing_zeros() as usize / 8..],
        }
    }
    while let [b' '..=b'!' | b'#'..=b'[' | b']'..=u8::MAX, rest @ ..] = text {
        text = rest;
    }
    text
}

fn skip_number(text: &[u8]) -> Option<&[u8]> {
    let mut text = match text.strip_prefix(b"-").unwrap_or(text) {
        [b'0', rest @ ..] => rest,
        digits => skip_digits(digits)?,
    };
    if let [b'.', fraction @ ..] = text {
        text = skip_digits(fraction)?;
    }
    match text {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => {
            skip_digits(exponent)
        }
        _ => Some(text),
    }
}

/// Skips one digit or more.
fn skip_digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| &text[count..])
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use crate::measure::json::Json;

    const NAMES: [&str; 3] = ["a", "bC", "a long key"];
    const SPACE: &str = "[ \t\r\n]{0,2}";
    const STRING: &str = r#""([ !#-\[\]-~é😀\x7f]|\\["\\/bfnrt]|\\u[0-9a-fD]{4}){0,20}""#;
    const SCALAR: &str =
        r"null|true|false|-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,3})?([eE][+-]?[0-9]{1,3})?";

    fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
        let key = select(&["a", "bC", "b_c", "a long key", "a long keys", "", "é"][..]);
        let member =
            (SPACE, key, SPACE, value, SPACE).prop_map(|(before, key, around, value, after)| {
                format!("{before}\"{key}\"{around}:{around}{value}{after}")
            });
        (vec(member, 0..5), SPACE)
            .prop_map(|(members, end)| format!("{{{}{end}}}", members.join(",")))
    }

    fn event() -> impl Strategy<Value = String> {
        object(prop_oneof![STRING, SCALAR].prop_recursive(3, 20, 4, |value| {
            let array =
                vec(value.clone(), 0..4).prop_map(|items| format!("[{}]", items.join(" ,")));
            prop_oneof![array, object(value)]
        }))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_shortcut_reads_a_valid_event_as_the_full_parser_does(event in event()) {
            prop_assert!(Json::new(&event).check_shortcut(NAMES));
        }

        #[test]
        fn it_never_reads_a_damaged_event_differently(
            event in event(),
            edits in vec((any::<Index>(), 0..3_usize, r#"[{}\[\]",:\\ue0-1. +\x00\n\x0c\x1f-]?"#), 30),
        ) {
            for (at, removed, inserted) in edits {
                let (before, after) = event.split_at(event.floor_char_boundary(at.index(event.len() + 1)));
                let after = String::from_iter(after.chars().skip(removed));
                Json::new(&[before, &inserted, &after].concat()).check_shortcut(NAMES);
            }
        }
    }

    #[test]
    fn what_it_gives_up_on_is_still_read() {
        let deep = format!(r#"{{"b":{}{},"a":1}}"#, "[".repeat(17), "]".repeat(17));
        for text in [r#"{"a":2,"\u0061":1}"#, &deep] {
            assert!(!Json::new(text).check_shortcut(NAMES));
            assert_eq!(Json::new(text).get("a").as_u64(), Some(1));
        }
    }
}
