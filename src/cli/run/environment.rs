//! The variables that point each SDK at the private proxy.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::dotenv;
use crate::cli::Failure;
use crate::config::{HttpUrl, Inherited};

/// OpenAI's variable, and the older one that some libraries read in its place.
const OPENAI: [&str; 2] = ["OPENAI_BASE_URL", "OPENAI_API_BASE"];
const OTHERS: [&str; 2] = ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];
const AZURE: &str = "AZURE_OPENAI_ENDPOINT";
/// Variables with no usual value, which are replaced only where they are set.
const IF_SET: [&str; 6] =
    [AZURE, "AZURE_API_BASE", "AZURE_AI_API_BASE", "ANTHROPIC_API_BASE", "GOOGLE_VERTEX_BASE_URL", "OLLAMA_API_BASE"];
const OLLAMA: &str = "OLLAMA_HOST";
/// Any of these shows that the command uses Azure OpenAI.
const AZURE_SIGNS: [&str; 3] = [AZURE, "AZURE_OPENAI_API_KEY", "OPENAI_API_VERSION"];

/// One base URL that the command is given.
#[derive(Clone)]
pub struct BaseUrl {
    pub name: Cow<'static, str>,
    /// What its SDKs expect after the origin.
    pub suffix: &'static str,
    /// What it was before, which becomes its upstream.
    pub former: Option<OriginalUrl>,
}

/// A base URL that the command would have used without the proxy.
#[derive(Clone)]
pub struct OriginalUrl {
    pub url: HttpUrl,
    /// Where it was found, in words. Empty for a client's default.
    pub source: String,
}

/// The settings that the command would have had without the proxy.
pub struct Surroundings<F> {
    pub variable: F,
    pub in_dotenv: BTreeMap<String, String>,
    /// Whether they become upstreams.
    pub inherit: bool,
}

impl BaseUrl {
    /// OpenAI's, with no upstream of its own.
    pub const OPENAI: Self = Self { name: Cow::Borrowed(OPENAI[0]), suffix: "/v1", former: None };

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
    [&OPENAI[..], &OTHERS, &AZURE_SIGNS, &IF_SET, &[OLLAMA]].concat()
}

impl<F: Fn(&str) -> Option<String>> Surroundings<F> {
    /// The base URLs to set. Those that were set before become upstreams.
    pub fn base_urls(&self) -> Result<Vec<BaseUrl>, Failure> {
        let mut urls = Vec::new();
        for (name, twin) in [(OPENAI[0], OPENAI[1]), (OPENAI[1], OPENAI[0])] {
            urls.push(BaseUrl { name: name.into(), former: self.former(&[name, twin])?, ..BaseUrl::OPENAI });
        }
        // Node's `AzureOpenAI` and LangChain's take OpenAI's variables in place of their endpoint, or refuse to start.
        if self.inherit && urls[0].former.is_none() && AZURE_SIGNS.iter().any(|name| self.value(&[name]).is_some()) {
            urls.clear();
        }
        for name in OTHERS.into_iter().chain(IF_SET.into_iter().filter(|name| self.value(&[name]).is_some())) {
            urls.push(BaseUrl { name: name.into(), suffix: "", former: self.former(&[name])? });
        }
        urls.extend(self.ollama());
        Ok(urls)
    }

    /// OpenAI's base URL for a program that does not read `.env`.
    pub fn openai_without_dotenv(&self) -> Result<BaseUrl, Failure> {
        let former = Surroundings { variable: &self.variable, in_dotenv: BTreeMap::new(), inherit: self.inherit }
            .former(&OPENAI)?;
        Ok(BaseUrl { former, ..BaseUrl::OPENAI })
    }

    /// Ollama's own clients make do with any value, so one that is no URL is left as it is and stops no other command.
    fn ollama(&self) -> Option<BaseUrl> {
        let (source, host) = self.value(&[OLLAMA]).unwrap_or_default();
        let former =
            if self.inherit { Some(OriginalUrl { url: ollama_url(&host).parse().ok()?, source }) } else { None };
        Some(BaseUrl { name: OLLAMA.into(), suffix: "", former })
    }

    fn former(&self, names: &[&str]) -> Result<Option<OriginalUrl>, Failure> {
        let Some((source, value)) = self.value(names).filter(|_| self.inherit) else { return Ok(None) };
        let unusable = |why| Failure::Usage(format!("{source}: {why}; mend it, unset it or pass --upstream"));
        Ok(Some(OriginalUrl { url: value.parse().map_err(unusable)?, source }))
    }

    /// The source and the value of the first of `names` that is set.
    fn value(&self, names: &[&str]) -> Option<(String, String)> {
        names.iter().find_map(|&name| {
            let in_dotenv = || Some((format!("{name} in {}", dotenv::FILE), self.in_dotenv.get(name)?.clone()));
            (self.variable)(name).map(|value| (name.to_owned(), value)).or_else(in_dotenv)
        })
    }
}

/// `OLLAMA_HOST` may leave out the scheme, the host and the port.
fn ollama_url(value: &str) -> String {
    let value = value.trim();
    if value.contains("://") {
        return value.to_owned();
    }
    let (address, path) = value.split_at(value.find('/').unwrap_or(value.len()));
    let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "11434"));
    format!("http://{}:{port}{path}", if host.is_empty() { "127.0.0.1" } else { host })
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
        Surroundings { variable, in_dotenv: BTreeMap::new(), inherit: true }.base_urls()
    }

    #[test]
    fn the_older_openai_variable_is_the_upstream_of_both() {
        let urls = base_urls(only("OPENAI_API_BASE", "http://models.test/api")).unwrap();
        let upstreams: Vec<_> = urls.iter().map(|url| url.route().map(|route| route.url.to_string())).collect();
        let former = Some("http://models.test/api".to_owned());
        assert_eq!(upstreams[..4], [former.clone(), former, None, None]);
    }

    #[test]
    fn ollamas_host_gets_the_parts_that_it_leaves_out() {
        let urls = ["", "gpu", ":8", "[::1]/x", "https://gpu"].map(ollama_url);
        assert_eq!(
            urls,
            ["http://127.0.0.1:11434", "http://gpu:11434", "http://127.0.0.1:8", "http://[::1]:11434/x", "https://gpu"]
        );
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
