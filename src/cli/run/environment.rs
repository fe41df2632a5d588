//! The variables that point each SDK at the private proxy.

use crate::cli::Failure;
use crate::config::{HttpUrl, Inherited};

/// Each variable, what its SDKs expect after the origin, and another that some of them read in its place.
const VARIABLES: [(&str, &str, Option<&str>); 4] = [
    ("OPENAI_BASE_URL", "/v1", Some("OPENAI_API_BASE")),
    ("OPENAI_API_BASE", "/v1", Some("OPENAI_BASE_URL")),
    ("ANTHROPIC_BASE_URL", "", None),
    ("GOOGLE_GEMINI_BASE_URL", "", None),
];

/// One base URL that the command is given.
#[derive(Clone)]
pub struct BaseUrl {
    pub name: &'static str,
    pub suffix: &'static str,
    /// What it was before, which becomes its upstream.
    pub former: Option<HttpUrl>,
}

impl BaseUrl {
    /// The new value, for a proxy at `origin`.
    pub fn at(&self, origin: &str) -> String {
        format!("{origin}{}", self.path())
    }

    /// The route that sends everything under the new value to the former one.
    pub fn route(&self) -> Option<Inherited> {
        Some(Inherited { url: self.former.clone()?, prefix: self.path() })
    }

    /// A former URL gets a path of its own, so that even calls which name no API find their way back to it.
    fn path(&self) -> String {
        match self.former {
            Some(_) => format!("/via/{}{}", self.name.to_ascii_lowercase(), self.suffix),
            None => self.suffix.to_owned(),
        }
    }
}

/// Every base URL, OpenAI's first. With `inherit`, those that `variable` finds set become upstreams.
pub fn base_urls(variable: impl Fn(&str) -> Option<String>, inherit: bool) -> Result<Vec<BaseUrl>, Failure> {
    let read = |name: &str| {
        let parsed = variable(name).filter(|_| inherit)?.parse::<HttpUrl>();
        Some(parsed.map_err(|why| Failure::Usage(format!("{name}: {why}; mend it, unset it or pass --upstream"))))
    };
    let base_url = |(name, suffix, twin): (&'static str, &'static str, Option<&str>)| {
        Ok(BaseUrl { name, suffix, former: read(name).or_else(|| read(twin?)).transpose()? })
    };
    VARIABLES.into_iter().map(base_url).collect()
}

/// Both spellings of `NO_PROXY` with loopback added, since an egress proxy cannot reach the private one.
pub fn no_proxy(variable: impl Fn(&str) -> Option<String>) -> [(&'static str, String); 2] {
    [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")].map(|(name, twin)| {
        let hosts = match variable(name).or_else(|| variable(twin)) {
            // The wildcard counts only when it stands alone.
            Some(hosts) if hosts.trim() == "*" => hosts,
            Some(hosts) => format!("{hosts},127.0.0.1"),
            None => "127.0.0.1".to_owned(),
        };
        (name, hosts)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(name: &'static str, value: &'static str) -> impl Fn(&str) -> Option<String> {
        move |asked| (asked == name).then(|| value.to_owned())
    }

    #[test]
    fn the_older_openai_variable_is_the_upstream_of_both() {
        let urls = base_urls(only("OPENAI_API_BASE", "http://models.test/api"), true).unwrap();
        let upstreams: Vec<_> = urls.iter().map(|url| url.route().map(|route| route.url.to_string())).collect();
        let former = Some("http://models.test/api".to_owned());
        assert_eq!(upstreams, [former.clone(), former, None, None]);
    }

    #[test]
    fn a_base_url_that_cannot_be_an_upstream_is_named_and_not_repeated() {
        let failure = base_urls(only("ANTHROPIC_BASE_URL", "https://me:hunter2@models.test"), true).err().unwrap();
        assert_eq!(
            failure.to_string(),
            "ANTHROPIC_BASE_URL: a user name or password in the URL is not supported; \
             mend it, unset it or pass --upstream"
        );
    }

    #[test]
    fn no_proxy_keeps_the_hosts_that_it_had() {
        let both = |hosts: &str| [("NO_PROXY", hosts.to_owned()), ("no_proxy", hosts.to_owned())];
        assert_eq!(no_proxy(only("no_proxy", ".inside.test")), both(".inside.test,127.0.0.1"));
        assert_eq!(no_proxy(only("NO_PROXY", "*")), both("*"));
    }
}
