//! What each provider's events mean. A new provider is one file, and one entry in [`ALL`].

mod anthropic;
mod bedrock;
mod cohere;
mod gemini;
mod headers;
mod llama_cpp;
mod ollama;
mod openai_chat;
mod openai_completions;
mod openai_responses;
mod reading;
mod tgi;
mod think;

pub use headers::read_headers;
pub use reading::{Progress, Reading};

use super::json::Json;

/// Where two dialects could claim an event, the more particular one comes first.
static ALL: [&Dialect; 10] = [
    &openai_chat::DIALECT,
    &openai_completions::DIALECT,
    &openai_responses::DIALECT,
    &anthropic::DIALECT,
    &gemini::DIALECT,
    &bedrock::DIALECT,
    &ollama::DIALECT,
    &cohere::DIALECT,
    &tgi::DIALECT,
    &llama_cpp::DIALECT,
];

/// One event of a stream.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub name: &'a [u8],
    pub json: Json<'a>,
}

#[derive(Debug)]
pub struct Dialect {
    pub name: &'static str,
    /// How the paths that speak it end.
    paths: &'static [&'static str],
    /// Whether its endpoints stream, in lines of JSON, unless told not to.
    pub streams_by_default: bool,
    /// Whether an event is unmistakably of this dialect.
    pub recognises: fn(Event) -> bool,
    /// Takes in one event. `None` means that it was malformed.
    pub read: fn(Event, &mut Reading) -> Option<()>,
    /// The top-level members that `read_document` needs.
    document_members: &'static [&'static str],
    /// Takes the usage from a reply that is one document, and says whether it knew the shape.
    read_document: fn(Json, &mut Reading) -> bool,
}

impl PartialEq for Dialect {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

pub fn for_path(path: &str) -> Option<&'static Dialect> {
    ALL.into_iter().find(|dialect| dialect.paths.iter().any(|ending| path.ends_with(ending)))
}

/// The dialects to try, starting with the one that the path suggests.
fn candidates(suggested: Option<&'static Dialect>) -> impl Iterator<Item = &'static Dialect> {
    suggested.into_iter().chain(ALL)
}

pub fn recognise(event: Event, suggested: Option<&'static Dialect>) -> Option<&'static Dialect> {
    candidates(suggested).find(|dialect| (dialect.recognises)(event))
}

/// Whether any dialect reads this top-level member of a reply that is one document.
pub fn reads_document_member(key: &[u8]) -> bool {
    let own = ALL.iter().flat_map(|dialect| dialect.document_members);
    ["model", "error"].iter().chain(own).any(|name| name.as_bytes() == key)
}

/// Reads a reply that is one document, and returns its dialect.
pub fn read_document(
    document: Json,
    suggested: Option<&'static Dialect>,
    reading: &mut Reading,
) -> Option<&'static Dialect> {
    reading.model(document.get("model"));
    candidates(suggested).find(|dialect| (dialect.read_document)(document, reading)).or(suggested)
}
