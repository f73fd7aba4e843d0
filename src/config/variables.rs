//! Environment variables in values: `${NAME}` and `${NAME:-default}`.
//!
//! They are expanded in each value after the YAML has been parsed, so their text is never YAML.

use std::env::{self, VarError};

pub fn expand(text: &str) -> Result<String, String> {
    expand_with(text, &|name| env::var(name))
}

fn expand_with(
    mut text: &str,
    lookup: &impl Fn(&str) -> Result<String, VarError>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            text = after;
            continue;
        }
        let (reference, rest) = after.split_once('}').unwrap_or_default();
        expanded.extend([before, &value_of(reference, lookup)?]);
        text = rest;
    }
    Ok(expanded + text)
}

/// `reference` is what stands between the braces.
fn value_of(
    reference: &str,
    lookup: &impl Fn(&str) -> Result<String, VarError>,
) -> Result<String, String> {
    let (name, default) = reference.split_once(":-").unzip();
    let name = name.unwrap_or(reference);
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_');
    if !is_name || default.is_some_and(|default| default.contains("${")) {
        return Err("a variable is written `${NAME}` or `${NAME:-text}`, and a literal `${` is \
                    written `$${`"
            .into());
    }
    match (lookup(name), default) {
        (Ok(value), Some(default)) if value.is_empty() => Ok(default.to_owned()),
        (Ok(value), _) => Ok(value),
        (Err(VarError::NotPresent), Some(default)) => Ok(default.to_owned()),
        (Err(VarError::NotPresent), None) => Err(format!(
            "the variable {name} is not set: export it, or write `${{{name}:-default}}`"
        )),
        (Err(VarError::NotUnicode(_)), _) => Err(format!("the variable {name} is not UTF-8")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn expand(text: &str) -> Result<String, String> {
        expand_with(text, &|name| match name {
            "PORT" => Ok("80".into()),
            "EMPTY" => Ok(String::new()),
            "NESTED" => Ok("${PORT}".into()),
            _ => Err(VarError::NotPresent),
        })
    }

    #[test]
    fn a_variable_is_replaced_once_and_a_default_stands_in_for_an_unset_or_empty_one() {
        for (text, expanded) in [
            ("http://a:${PORT}/${PORT:-1}", "http://a:80/80"),
            ("${UNSET:-a:-b} ${EMPTY:-c} ${UNSET:-}${EMPTY}", "a:-b c "),
            ("${NESTED}", "${PORT}"),
            ("$${PORT} $PORT $$ {}", "${PORT} $PORT $$ {}"),
        ] {
            assert_eq!(expand(text).unwrap(), expanded);
        }
    }

    #[test]
    fn an_unset_variable_is_named_and_a_malformed_one_is_explained() {
        assert!(expand("${PORT}${UNSET}").unwrap_err().contains("UNSET is not set"));
        for text in ["${PORT", "${}", "${1}", "${PORT:80}", "${A B}", "${UNSET:-${PORT}}"] {
            assert!(expand(text).unwrap_err().contains("is written"), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_can_be_written_with_the_escape(text in "[${}a:é-]{0,12}") {
            let _ = expand(&text);
            prop_assert_eq!(expand(&text.replace("${", "$${")), Ok(text));
        }
    }
}
