//! The formats of a scrape, and the choice of one by the request's `Accept`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScrapeFormat {
    Text,
    /// A text format that has exemplars.
    OpenMetrics,
    /// A binary format that has exemplars and native histograms.
    Protobuf,
}

impl ScrapeFormat {
    /// The offered format that `accept` ranks highest, or the one it lists first if there is a tie.
    /// A wildcard stands only for the text format, which is also what a request gets that accepts
    /// nothing on offer.
    pub(in crate::metrics) fn negotiate(accept: &str, is_offered: impl Fn(Self) -> bool) -> Self {
        let accept = accept.to_ascii_lowercase();
        let ranges = Vec::from_iter(accept.split(',').map(MediaRange));
        let names_text = ranges.iter().any(|range| range.format() == Some(Self::Text));
        let acceptable = ranges.iter().filter_map(|range| {
            let by_wildcard = (range.is_wildcard() && !names_text).then_some(Self::Text);
            let format = range.format().or(by_wildcard).filter(|format| is_offered(*format))?;
            (range.quality() > 0.0).then(|| (format, range.quality()))
        });
        let best = acceptable.rev().max_by(|(_, one), (_, other)| one.total_cmp(other));
        best.map_or(Self::Text, |(format, _)| format)
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Protobuf => {
                "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; \
                 encoding=delimited"
            }
        }
    }

    /// What follows the last family.
    pub(super) fn ending(self) -> &'static [u8] {
        if self == Self::OpenMetrics { b"# EOF\n" } else { b"" }
    }
}

/// One item of an `Accept` header, in lower case, such as `text/plain;version=0.0.4;q=0.5`.
struct MediaRange<'a>(&'a str);

impl MediaRange<'_> {
    fn media_type(&self) -> &str {
        self.0.split(';').next().unwrap_or_default().trim()
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.0.split(';').filter_map(|parameter| parameter.split_once('='));
        pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().trim_matches('"'))
    }

    fn quality(&self) -> f32 {
        self.parameter("q").and_then(|quality| quality.parse().ok()).unwrap_or(1.0)
    }

    fn is_wildcard(&self) -> bool {
        matches!(self.media_type(), "*/*" | "text/*")
    }

    fn format(&self) -> Option<ScrapeFormat> {
        match self.media_type() {
            "text/plain" => Some(ScrapeFormat::Text),
            "application/openmetrics-text" => {
                matches!(self.parameter("version"), None | Some("1.0.0" | "0.0.1"))
                    .then_some(ScrapeFormat::OpenMetrics)
            }
            "application/vnd.google.protobuf" => {
                let is_ours = self.parameter("proto") == Some("io.prometheus.client.metricfamily")
                    && self.parameter("encoding") == Some("delimited");
                is_ours.then_some(ScrapeFormat::Protobuf)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ScrapeFormat::{self, OpenMetrics, Protobuf, Text};

    const PROTOBUF: &str = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited";

    #[test]
    fn the_highest_rank_wins_and_then_the_earliest() {
        for (accept, format) in [
            ("", Text),
            ("*/*", Text),
            ("text/html, application/json", Text),
            ("text/plain;q=0.4,OPEN;q=0.3,*/*;q=0.2", Text),
            ("text/plain;q=0.4, OPEN ; version=\"1.0.0\" ; Q=0.5", OpenMetrics),
            ("text/plain, OPEN", Text),
            ("OPEN, text/plain", OpenMetrics),
            ("OPEN;q=0", Text),
            ("OPEN;q=0.5,*/*", Text),
            ("OPEN;q=0.5,*/*,text/plain;q=0.1", OpenMetrics),
            ("OPEN;version=2.0.0,text/plain;q=0.1", Text),
            ("OPEN;q=0.5,PROTOBUF;q=0.6", Protobuf),
            ("PROTOBUF;q=0.5,OPEN;q=0.6", OpenMetrics),
            ("application/vnd.google.protobuf;proto=other;encoding=delimited", Text),
        ] {
            let header = accept.replace("OPEN", "application/openmetrics-text");
            let header = header.replace("PROTOBUF", PROTOBUF);
            assert_eq!(ScrapeFormat::negotiate(&header, |_| true), format, "{accept}");
        }
    }

    #[test]
    fn a_format_that_is_not_offered_gives_way_to_the_next() {
        let accept = format!("{PROTOBUF},application/openmetrics-text;q=0.5,text/plain;q=0.4");
        assert_eq!(ScrapeFormat::negotiate(&accept, |format| format != Protobuf), OpenMetrics);
        assert_eq!(ScrapeFormat::negotiate(&accept, |format| format == Text), Text);
    }
}
