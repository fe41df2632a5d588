//! The variables that point each SDK at the private proxy.

use std::collections::BTreeMap;

use super::dotenv;
use crate::cli::Failure;
use crate::config::{HttpUrl, Inherited};

/// OpenAI's variable, and the older one that some libraries read in its place.
const OPENAI: [&str; 2] = ["OPENAI_BASE_URL", "OPENAI_API_BASE"];
const OTHERS: [&str; 2] = ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];
const AZURE: &str = "AZURE_OPENAI_ENDPOINT";
/// Any of these shows that the command uses Azure OpenAI.
const AZURE_SIGNS: [&str; 3] = [AZURE, "AZURE_OPENAI_API_KEY", "OPENAI_API_VERSION"];

/// One base URL that the command is given.
#[derive(Clone)]
pub struct BaseUrl {
    pub name: &'static str,
    /// What its SDKs expect after the origin.
    pub suffix: &'static str,
    /// What it was before, which becomes its upstream.
    pub former: Option<Former>,
}

/// A base URL that the command would have used without the proxy.
#[derive(Clone)]
pub struct Former {
    pub url: HttpUrl,
    /// Where it was found, in words.
    pub source: String,
}

/// The settings that the command would have had without the proxy.
pub struct Found<F> {
    pub variable: F,
    pub in_dotenv: BTreeMap<String, String>,
}

impl BaseUrl {
    /// OpenAI's, with no upstream of its own.
    pub const OPENAI: Self = Self { name: OPENAI[0], suffix: "/v1", former: None };

    /// The new value, for a proxy at `origin`.
    pub fn at(&self, origin: &str) -> String {
        format!("{origin}{}", self.path())
    }

    /// The route that sends everything under the new value to the former one.
    pub fn route(&self) -> Option<Inherited> {
        Some(Inherited { url: self.former.clone()?.url, prefix: self.path() })
    }

    /// A former URL gets a path of its own, so that even calls which name no API find their way back to it.
    fn path(&self) -> String {
        match self.former {
            Some(_) => format!("/via/{}{}", self.name.to_ascii_lowercase(), self.suffix),
            None => self.suffix.to_owned(),
        }
    }
}

/// The variables that decide where the command's traffic goes.
pub fn names() -> Vec<&'static str> {
    [&OPENAI[..], &OTHERS, &AZURE_SIGNS].concat()
}

impl<F: Fn(&str) -> Option<String>> Found<F> {
    /// The base URLs to set. Those that were set before become upstreams.
    pub fn base_urls(&self) -> Result<Vec<BaseUrl>, Failure> {
        let mut urls = Vec::new();
        for (name, twin) in [(OPENAI[0], OPENAI[1]), (OPENAI[1], OPENAI[0])] {
            urls.push(BaseUrl { name, former: self.former(&[name, twin])?, ..BaseUrl::OPENAI });
        }
        // Node's `AzureOpenAI` and LangChain's take OpenAI's variables in place of their endpoint, or refuse to start.
        if urls[0].former.is_none() && AZURE_SIGNS.iter().any(|name| self.value(&[name]).is_some()) {
            urls.clear();
        }
        for name in OTHERS {
            urls.push(BaseUrl { name, suffix: "", former: self.former(&[name])? });
        }
        urls.extend(self.former(&[AZURE])?.map(|former| BaseUrl { name: AZURE, suffix: "", former: Some(former) }));
        Ok(urls)
    }

    /// OpenAI's base URL for a program that does not read `.env`.
    pub fn openai_without_dotenv(&self) -> Result<BaseUrl, Failure> {
        let former = Found { variable: &self.variable, in_dotenv: BTreeMap::new() }.former(&OPENAI)?;
        Ok(BaseUrl { former, ..BaseUrl::OPENAI })
    }

    fn former(&self, names: &[&str]) -> Result<Option<Former>, Failure> {
        let Some((source, value)) = self.value(names) else { return Ok(None) };
        let unusable = |why| Failure::Usage(format!("{source}: {why}; mend it, unset it or pass --upstream"));
        Ok(Some(Former { url: value.parse().map_err(unusable)?, source }))
    }

    /// The source and the value of the first of `names` that is set.
    fn value(&self, names: &[&str]) -> Option<(String, String)> {
        names.iter().find_map(|&name| {
            let in_dotenv = || Some((format!("{name} in {}", dotenv::FILE), self.in_dotenv.get(name)?.clone()));
            (self.variable)(name).map(|value| (name.to_owned(), value)).or_else(in_dotenv)
        })
    }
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

    fn base_urls(variable: impl Fn(&str) -> Option<String>) -> Result<Vec<BaseUrl>, Failure> {
        Found { variable, in_dotenv: BTreeMap::new() }.base_urls()
    }

    #[test]
    fn the_older_openai_variable_is_the_upstream_of_both() {
        let urls = base_urls(only("OPENAI_API_BASE", "http://models.test/api")).unwrap();
        let upstreams: Vec<_> = urls.iter().map(|url| url.route().map(|route| route.url.to_string())).collect();
        let former = Some("http://models.test/api".to_owned());
        assert_eq!(upstreams, [former.clone(), former, None, None]);
    }

    #[test]
    fn a_base_url_that_cannot_be_an_upstream_is_named_and_not_repeated() {
        let failure = base_urls(only("ANTHROPIC_BASE_URL", "https://me:hunter2@models.test")).err().unwrap();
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
