//! Keeps a name from changing the order of the text around it.

use maud::{Markup, Render, html};

use crate::text;

/// Text in which control characters are shown as escapes, and words that are written from right to
/// left are isolated. Otherwise, such a word would change places with a number that follows it.
pub struct Isolated<'a>(pub &'a str);

impl Render for Isolated<'_> {
    fn render(&self) -> Markup {
        let printable = text::printable(self.0);
        let (mut pieces, mut rest) = (Vec::new(), printable.as_str());
        while let Some(start) = rest.find(is_right_to_left) {
            let (before, from) = rest.split_at(start);
            let end =
                from.find(|next| next != ' ' && !is_right_to_left(next)).unwrap_or(from.len());
            let words = from[..end].trim_end();
            pieces.push((before, words));
            rest = &from[words.len()..];
        }
        html! {
            @for (before, words) in pieces { (before) bdi { (words) } }
            (rest)
        }
    }
}

/// Unicode keeps these blocks for scripts that are written from right to left.
fn is_right_to_left(character: char) -> bool {
    matches!(
        u32::from(character),
        0x590..=0x8ff | 0xfb1d..=0xfdff | 0xfe70..=0xfeff | 0x1_0800..=0x1_0fff | 0x1_e800..=0x1_efff
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_an_override_is_shown_and_hebrew_is_isolated() {
        let rendered = Isolated("<b>a\u{202e}: 41 of 780; שלום עולם 12 é").render().into_string();
        assert_eq!(rendered, r"&lt;b&gt;a\u{202e}: 41 of 780; <bdi>שלום עולם</bdi> 12 é");
    }
}
