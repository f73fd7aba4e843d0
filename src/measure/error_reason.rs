//! The reasons for which a request fails, and which of them a status or an error's name suggests.

use serde::{Deserialize, Serialize};

/// Parts of names, in lower case and without separators. The first row with a match decides.
const REASON_BY_KEYWORD: [(ErrorReason, &[&str]); 5] = [
    (
        ErrorReason::Quota,
        &[
            "insufficientquota",
            "insufficientuserquota",
            "exceededcurrentquota",
            "providerquota",
            "insufficientbalance",
            "budgetexceeded",
            "spendlimit",
            "blockedapiaccess",
            "billing",
            "credit",
            "payment",
            "arrearage",
        ],
    ),
    (
        ErrorReason::RateLimit,
        &[
            "ratelimit",
            "throttl",
            "toomanyrequests",
            "resourceexhausted",
            "capacityexceeded",
            "quota",
            "usagelimit",
        ],
    ),
    (
        ErrorReason::Auth,
        &[
            "authenticat",
            "unauthorized",
            "apikey",
            "expiredtoken",
            "invalidtoken",
            "unrecognizedclient",
            "permission",
            "accessdenied",
            "forbidden",
        ],
    ),
    (ErrorReason::Server, &["server", "internal", "upstream", "invalidresponse", "modeloutput"]),
    (
        ErrorReason::BadRequest,
        &[
            "invalid",
            "badrequest",
            "validation",
            "contextlength",
            "contextwindow",
            "contextsize",
            "toolarge",
            "toolong",
            "toosmall",
            "notfound",
            "unsupported",
            "contentfilter",
            "policy",
            "failedprecondition",
            "outofrange",
            "alreadyexists",
        ],
    ),
];

/// Why an inference request failed.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorReason {
    Auth,
    Quota,
    RateLimit,
    BadRequest,
    Server,
    Network,
    Timeout,
    Proxy,
}

impl ErrorReason {
    pub(super) fn of_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Auth,
            402 => Self::Quota,
            408 => Self::Timeout,
            // SageMaker, Bedrock and TGI send this when the model's own container has failed.
            424 => Self::Server,
            // Groq sends 498 when its flex tier is full.
            429 | 498 => Self::RateLimit,
            400..500 => Self::BadRequest,
            _ => Self::Server,
        }
    }

    /// The reason that a keyword in `text` suggests, whatever its case and its separators.
    pub(super) fn of_keywords(text: &str) -> Option<Self> {
        let letters = text.to_ascii_lowercase().replace(['_', '-', '.', ' '], "");
        let has_any = |keywords: &[&str]| keywords.iter().any(|word| letters.contains(word));
        REASON_BY_KEYWORD.iter().find(|(_, keywords)| has_any(keywords)).map(|(reason, _)| *reason)
    }
}
