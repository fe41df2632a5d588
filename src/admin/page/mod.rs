//! The status page's files, compiled into the binary.

/// Lets the page load its own files and call the admin API, and nothing else. With Trusted Types required and no
/// policy allowed, the browser refuses any string as markup.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const CSS: &str = "text/css; charset=utf-8";
const JS: &str = "text/javascript; charset=utf-8";

/// Each file's path, content type and text.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/page/base.css", CSS, include_str!("base.css")),
    ("/page/layout.css", CSS, include_str!("layout.css")),
    ("/page/list.css", CSS, include_str!("list.css")),
    ("/page/chart.css", CSS, include_str!("chart.css")),
    ("/page/incident.css", CSS, include_str!("incident.css")),
    ("/page/timeline.css", CSS, include_str!("timeline.css")),
    ("/page/sessions.css", CSS, include_str!("sessions.css")),
    ("/page/actions.js", JS, include_str!("actions.js")),
    ("/page/address.js", JS, include_str!("address.js")),
    ("/page/api.js", JS, include_str!("api.js")),
    ("/page/chart.js", JS, include_str!("chart.js")),
    ("/page/confirm.js", JS, include_str!("confirm.js")),
    ("/page/dom.js", JS, include_str!("dom.js")),
    ("/page/filters.js", JS, include_str!("filters.js")),
    ("/page/format.js", JS, include_str!("format.js")),
    ("/page/incident.js", JS, include_str!("incident.js")),
    ("/page/list.js", JS, include_str!("list.js")),
    ("/page/main.js", JS, include_str!("main.js")),
    ("/page/orders.js", JS, include_str!("orders.js")),
    ("/page/row.js", JS, include_str!("row.js")),
    ("/page/sessions.js", JS, include_str!("sessions.js")),
    ("/page/status.js", JS, include_str!("status.js")),
    ("/page/stop.js", JS, include_str!("stop.js")),
    ("/page/timeline.js", JS, include_str!("timeline.js")),
    ("/page/totals.js", JS, include_str!("totals.js")),
];

/// The content type and text of the file served at `path`.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    FILES.iter().find(|(served_at, ..)| *served_at == path).map(|&(_, content_type, text)| (content_type, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_that_the_page_refers_to_is_served() {
        let reference = regex::Regex::new(r#""(?:page|\.)/([^"]+)""#).unwrap();
        let referred: std::collections::BTreeSet<_> = FILES
            .iter()
            .flat_map(|(.., text)| reference.captures_iter(text))
            .map(|found| format!("/page/{}", &found[1]))
            .collect();
        assert_eq!(referred, FILES[1..].iter().map(|(path, ..)| (*path).to_owned()).collect());
    }

    #[test]
    fn other_paths_are_not_served() {
        assert_eq!(asset("/page/mod.rs"), None);
        assert_eq!(asset("/page/../page/main.js"), None);
    }
}
