//! OpenAI's legacy Completions: Chat's envelope, with the output in `choices[].text`.

use super::{Dialect, Event, openai_chat};

pub static DIALECT: Dialect = Dialect {
    name: "openai-completions",
    paths: &["/completions"],
    streams_by_default: false,
    recognises,
    read: openai_chat::read,
    document_members: &[],
    read_document: openai_chat::read_document,
};

fn recognises(event: Event) -> bool {
    let mut has_text = false;
    event.json.get("choices").each(|choice| {
        let [text, delta] = choice.fields(["text", "delta"]);
        has_text |= text.exists() && !delta.exists();
    });
    has_text
}
