//! A request's place in a distributed trace, as W3C Trace Context gives it.

use std::fmt;

use http::HeaderMap;

/// The length that W3C asks every hop to pass on. A longer `tracestate` is left out.
const MAX_TRACE_STATE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TraceId(pub u128);

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpanContext {
    pub trace_id: TraceId,
    pub span_id: u64,
}

/// The caller's span.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceParent {
    pub context: SpanContext,
    pub is_sampled: bool,
    /// Its `tracestate`, or empty.
    pub state: String,
}

impl TraceParent {
    /// `None` if the request has no valid `traceparent`.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let mut fields = headers.get("traceparent")?.to_str().ok()?.split('-');
        let mut hex = |digits| {
            let is_hex = |field: &&str| field.bytes().all(|byte| byte.is_ascii_hexdigit());
            let field = fields.next().filter(|field| field.len() == digits).filter(is_hex)?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace_id, span_id, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // Only a later version may have further fields.
        let is_valid_version = version != 0xff && (version > 0 || fields.next().is_none());
        if !is_valid_version || trace_id == 0 || span_id == 0 {
            return None;
        }
        let states = headers.get_all("tracestate").iter().filter_map(|value| value.to_str().ok());
        let state = Some(Vec::from_iter(states).join(","));
        Some(Self {
            context: SpanContext { trace_id: TraceId(trace_id), span_id: span_id.try_into().ok()? },
            is_sampled: flags & 1 == 1,
            state: state.filter(|state| state.len() <= MAX_TRACE_STATE_BYTES).unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderName;

    use super::*;

    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    const SPAN: &str = "b7ad6b7169203331";

    fn parse(traceparent: &str, states: &[&str]) -> Option<TraceParent> {
        let states = states.iter().map(|state| ("tracestate", *state));
        let headers = states.chain([("traceparent", traceparent)]);
        let header =
            |(name, value): (_, &str)| (HeaderName::from_static(name), value.parse().unwrap());
        TraceParent::of(&headers.map(header).collect())
    }

    #[test]
    fn only_a_valid_traceparent_is_a_parent_and_its_lowest_flag_is_the_sampling() {
        for (header, is_sampled) in [
            (format!("00-{TRACE}-{SPAN}-01"), Some(true)),
            (format!("00-{TRACE}-{SPAN}-02"), Some(false)),
            (format!("01-{TRACE}-{SPAN}-03-later"), Some(true)),
            (format!("00-{TRACE}-{SPAN}-01-later"), None),
            (format!("ff-{TRACE}-{SPAN}-01"), None),
            (format!("00-{TRACE}-{SPAN}-+1"), None),
            (format!("00-{TRACE}-{SPAN}"), None),
            (format!("00-{TRACE}0-{SPAN}-01"), None),
            (format!("00-{:032}-{SPAN}-01", 0), None),
            (format!("00-{TRACE}-{:016}-01", 0), None),
        ] {
            assert_eq!(parse(&header, &[]).map(|parent| parent.is_sampled), is_sampled, "{header}");
        }
    }

    #[test]
    fn the_ids_and_a_state_of_bounded_length_are_kept() {
        let header = format!("00-{TRACE}-{SPAN}-01");
        let TraceParent { context, state, .. } = parse(&header, &["a=1", "b=2"]).unwrap();
        assert_eq!(
            (&*context.trace_id.to_string(), context.span_id),
            (TRACE, 0xb7ad_6b71_6920_3331)
        );
        assert_eq!(state, "a=1,b=2");
        assert_eq!(parse(&header, &[&"a".repeat(513)]).unwrap().state, "");
    }
}
