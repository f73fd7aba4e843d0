//! What the reader has narrowed the page to. The page's own URL has the same query.

use percent_encoding::percent_decode_str;

use crate::config::UNKNOWN_VALUE;

#[derive(Debug, Default, PartialEq)]
pub struct Filter {
    /// In lower case. Each must be part of the route, the class, the model or a label.
    words: Vec<String>,
    pub route: Option<String>,
    pub model: Option<String>,
    labels: Vec<(String, String)>,
    pub list: RequestList,
    /// Whether to list requests that are not inference.
    pub shows_other: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum RequestList {
    #[default]
    Latest,
    Flagged,
    Slowest,
}

/// The names by which a row or a request can be found.
pub struct Names<'a> {
    pub route: &'a str,
    pub class: &'a str,
    pub model: &'a str,
    /// The `model` label that it is counted under, which may be `other`.
    pub model_label: &'a str,
    pub labels: Vec<(&'a str, &'a str)>,
}

impl Filter {
    /// Ignores what it does not know.
    pub fn parse(query: &str) -> Self {
        let mut filter = Self::default();
        for (key, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            let value =
                percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned();
            match key {
                "q" => filter.words = value.split_whitespace().map(str::to_lowercase).collect(),
                "route" => filter.route = Some(value),
                "model" => filter.model = Some(value),
                "label" => filter
                    .labels
                    .extend(value.split_once('=').map(|(name, value)| (name.into(), value.into()))),
                "list" => filter.list = value.parse().unwrap_or_default(),
                "other" => filter.shows_other = true,
                _ => {}
            }
        }
        filter
    }

    pub fn matches(&self, names: &Names) -> bool {
        let value_of = |name: &str| {
            names.labels.iter().find(|label| label.0 == name).map_or(UNKNOWN_VALUE, |label| label.1)
        };
        self.route.as_ref().is_none_or(|route| route == names.route)
            && self
                .model
                .as_ref()
                .is_none_or(|model| model == names.model || model == names.model_label)
            && self.labels.iter().all(|(name, value)| value_of(name) == value)
            && (self.words.is_empty() || self.matches_words(names))
    }

    fn matches_words(&self, Names { route, class, model, labels, .. }: &Names) -> bool {
        let labels =
            String::from_iter(labels.iter().map(|(name, value)| format!(" {name}={value}")));
        let text = format!("{route} {class} {model}{labels}").to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }
}
