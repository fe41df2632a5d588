//! Finds the caller's API key, wherever its API puts it.

use http::HeaderMap;

use super::clients::header;

/// Headers that hold a bare key. They come first, since a gateway in front may use `Authorization` for its own.
const KEY_HEADERS: [&str; 3] = ["x-api-key", "x-goog-api-key", "api-key"];

/// The key itself, without `Bearer `.
pub fn credential<'a>(headers: &'a HeaderMap, query: Option<&'a str>) -> Option<&'a [u8]> {
    let bare = KEY_HEADERS.iter().filter_map(|name| header(headers, name)).map(http::HeaderValue::as_bytes);
    let bearer = headers.get(http::header::AUTHORIZATION).map(|value| without_scheme(value.as_bytes()));
    let in_query = || query?.split('&').find_map(|pair| pair.strip_prefix("key=")).map(str::as_bytes);
    bare.chain(bearer).find(|key| !key.is_empty()).or_else(in_query)
}

fn without_scheme(value: &[u8]) -> &[u8] {
    match value.split_at_checked(b"bearer ".len()) {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case(b"bearer ") => key.trim_ascii(),
        _ => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_key_is_found_in_every_place() {
        let places =
            [("authorization", "Bearer k1"), ("authorization", "bearer  k1"), ("x-api-key", "k1"), ("api-key", "k1")];
        for (name, value) in places {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(credential(&headers, None), Some(&b"k1"[..]), "{name}: {value}");
        }
        assert_eq!(credential(&HeaderMap::new(), Some("alt=sse&key=k1")), Some(&b"k1"[..]));
        assert_eq!(credential(&HeaderMap::new(), Some("monkey=k1")), None);
    }
}
