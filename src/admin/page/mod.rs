//! The status page's files, compiled into the binary.

/// Lets the page load its own files and call the admin API, and nothing else. With Trusted Types required and no
/// policy allowed, the browser refuses any string as markup.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The content type and text of the file served at `path`.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/" => ("text/html; charset=utf-8", include_str!("index.html")),
        _ => return None,
    })
}
