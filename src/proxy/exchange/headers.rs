//! Which headers cross the proxy, and which it adds.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::coding;
use crate::detect::Finding;

/// What the proxy did to a reply.
pub const ACTION: HeaderName = HeaderName::from_static("x-loopfuse-action");
/// The detector behind the action.
pub const DETECTOR: HeaderName = HeaderName::from_static("x-loopfuse-detector");
/// The code of an error that is the proxy's own.
pub const ERROR: HeaderName = HeaderName::from_static("x-loopfuse-error");
/// Asks for halts as errors, with the value `error`.
pub const HALT: HeaderName = HeaderName::from_static("x-loopfuse-halt");
/// Marks a request that might come straight back to its sender.
pub const HOP: HeaderName = HeaderName::from_static("x-loopfuse-hop");
/// Tells SDKs not to retry.
pub const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

const OWN_PREFIX: &str = "x-loopfuse-";
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The client's headers as the upstream gets them.
pub fn for_upstream(headers: &HeaderMap) -> HeaderMap {
    // The proxy has answered `Expect` itself by reading the body.
    without(headers, |name| name == header::HOST || name == header::EXPECT || name.as_str().starts_with(OWN_PREFIX))
}

/// The upstream's headers as the client gets them.
pub fn for_client(headers: &HeaderMap) -> HeaderMap {
    without(headers, |_| false)
}

fn without(headers: &HeaderMap, also: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let named: Vec<&str> = list(headers, &header::CONNECTION).collect();
    let mut kept = HeaderMap::with_capacity(headers.len() + 2);
    for (name, value) in headers {
        let hop = HOP_BY_HOP.contains(&name.as_str()) || named.iter().any(|n| n.eq_ignore_ascii_case(name.as_str()));
        if !hop && !also(name) {
            kept.append(name, value.clone());
        }
    }
    kept
}

/// The members of a comma-separated header.
pub fn list<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok()).flat_map(|v| v.split(',')).map(str::trim)
}

/// Stops offering the upstream any encoding that would hide its reply. Usually there is none, and nothing changes.
pub fn accept_only_known_encodings(headers: &mut HeaderMap) {
    let known = |offer: &&str| {
        let name = offer.split(';').next().unwrap_or_default().trim();
        coding::KNOWN.iter().any(|known| known.eq_ignore_ascii_case(name))
    };
    if !list(headers, &header::ACCEPT_ENCODING).all(|offer| known(&offer)) {
        let offers = list(headers, &header::ACCEPT_ENCODING).filter(known).collect::<Vec<_>>().join(", ");
        let offers = HeaderValue::try_from(offers).ok().filter(|offers| !offers.is_empty());
        headers.insert(header::ACCEPT_ENCODING, offers.unwrap_or(HeaderValue::from_static("identity")));
    }
}

/// Removes the headers that describe bytes which have been decoded or changed.
pub fn forget_bytes(headers: &mut HeaderMap) {
    for name in ["content-length", "content-encoding", "content-md5", "content-digest", "etag"] {
        headers.remove(name);
    }
}

/// Tells the client what was done, if anything.
pub fn announce(headers: &mut HeaderMap, acted_on: Option<&Finding>) {
    if let Some(finding) = acted_on {
        headers.insert(ACTION, HeaderValue::from_static(finding.rung.as_str()));
        headers.extend(HeaderValue::try_from(finding.cause.name()).map(|detector| (DETECTOR, detector)));
    }
}
