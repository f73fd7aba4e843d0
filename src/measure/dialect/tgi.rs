//! Text Generation Inference's native API, which sends one token in each event.

use super::{Dialect, Event, Reading};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "tgi",
    paths: &["/generate_stream"],
    streams_by_default: false,
    recognises: |event| event.json.get("token").get("text").exists(),
    read,
    document_members: &["details", "generated_text"],
    read_document,
};

fn read(event: Event, reading: &mut Reading) -> Option<()> {
    let [token, whole_text, details, error] =
        event.json.object(["token", "generated_text", "details", "error"])?;
    let [text, special] = token.fields(["text", "special"]);
    if special.flag() != Some(true) {
        reading.answer(text);
    }
    read_usage(details, reading);
    reading.error(error);
    if whole_text.exists() {
        reading.end();
    }
    Some(())
}

fn read_usage(details: Json, reading: &mut Reading) {
    let [input, output] = details.fields(["input_length", "generated_tokens"]).map(Json::count);
    reading.usage.update(Usage { input, output, ..Usage::default() });
}

fn read_document(document: Json, reading: &mut Reading) -> bool {
    let [details, text] = document.fields(["details", "generated_text"]);
    read_usage(details, reading);
    text.exists()
}
