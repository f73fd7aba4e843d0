//! llama.cpp's native `/completion` and `/infill`.

use super::{Dialect, Event, Reading, openai_chat};
use crate::measure::Usage;
use crate::measure::json::Json;

pub static DIALECT: Dialect = Dialect {
    name: "llama-cpp",
    paths: &["/completion", "/infill"],
    streams_by_default: false,
    recognises,
    read,
    document_members: &COUNTS,
    read_document,
};

const COUNTS: [&str; 3] = ["tokens_evaluated", "tokens_predicted", "timings"];

fn recognises(event: Event) -> bool {
    let [content, stop] = event.json.fields(["content", "stop"]);
    content.exists() && stop.flag().is_some()
}

fn read(event: Event, reading: &mut Reading) -> Option<()> {
    let [content, stop, model, error] = event.json.object(["content", "stop", "model", "error"])?;
    reading.answer(content);
    reading.model(model);
    reading.error(error);
    read_document(event.json, reading);
    if stop.flag() == Some(true) {
        reading.end();
    }
    Some(())
}

/// A whole reply has its counts where each event of a stream has them.
fn read_document(document: Json, reading: &mut Reading) -> bool {
    let [input, output, timings] = document.fields(COUNTS);
    openai_chat::read_timings(timings, reading);
    reading.usage.update(Usage {
        input: input.count(),
        output: output.count(),
        ..Usage::default()
    });
    output.exists()
}
