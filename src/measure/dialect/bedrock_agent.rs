//! AWS Bedrock's agents. Their events look like Invoke's, but hold the answer as plain text.

use super::endpoint::{Endpoint, StreamMode};
use super::{Dialect, GenAiNames, ParserState, StreamEnd, StreamEvent, bedrock};

pub static DIALECT: Dialect = Dialect {
    name: "bedrock",
    gen_ai: GenAiNames { operation: "invoke_agent", provider: Some("aws.bedrock") },
    endpoints: &[Endpoint::new("/text").containing("/agentAliases/").streams(StreamMode::Always)],
    matches_event,
    parse_event,
    stream_end: StreamEnd::Unmarked,
    // An agent sends its answer whole, unless it is asked to stream it.
    may_answer_in_one_event: true,
    ..Dialect::DEFAULTS
};

fn matches_event(event: StreamEvent) -> bool {
    match event.name {
        b"chunk" => event.json.get("bytes").exists(),
        b"trace" => event.json.get("agentId").exists(),
        name => name == b"returnControl",
    }
}

fn parse_event(event: StreamEvent, state: &mut ParserState) -> Option<()> {
    match event.name {
        b"chunk" => state.add_answer_bytes(&bedrock::decode_chunk(event)?),
        b"returnControl" => state.add_tool_part(event.json.get("invocationInputs")),
        _ => {}
    }
    Some(())
}
