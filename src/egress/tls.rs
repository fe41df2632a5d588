//! TLS through rustls: which servers are trusted, and the proxy's own certificates.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject as _};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, RootCertStore, ServerConfig, SignatureScheme};
use tokio_rustls::TlsAcceptor;

use super::BoxError;
use crate::config::{Config, Tls};

/// Says why the file at `path`, which the setting `key` names, cannot be used.
pub fn bad_file(key: &str, path: &Path, cause: impl Display) -> BoxError {
    format!("{key}: cannot use {}: {cause}", path.display()).into()
}

/// The parser's own messages quote the file, which may be a private key.
fn bad_pem(key: &str, path: &Path, wanted: &str, error: pem::Error) -> BoxError {
    match error {
        pem::Error::Io(error) => bad_file(key, path, error),
        _ => bad_file(key, path, format!("it holds no {wanted} in PEM form")),
    }
}

/// Trusts the system's roots, and those in `ca_file` and in the files that `variables` name. A system
/// with none still reaches plain-HTTP upstreams.
pub(super) fn client_config(ca_file: Option<&Path>, variables: &[&str]) -> Result<ClientConfig, BoxError> {
    const KEY: &str = "egress.ca_file";
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if let Some(path) = ca_file {
        for certificate in certificates(KEY, path)? {
            roots.add(certificate).map_err(|error| bad_file(KEY, path, error))?;
        }
    }
    for (variable, path) in
        variables.iter().filter_map(|name| Some((name, std::env::var_os(name).filter(|path| !path.is_empty())?)))
    {
        match certificates(variable, path.as_ref()) {
            Ok(bundle) => _ = roots.add_parsable_certificates(bundle),
            // It may be meant for another program than this agent.
            Err(error) => tracing::warn!("{error}"),
        }
    }
    if roots.is_empty() {
        tracing::warn!("the system has no CA certificates: HTTPS upstreams need ca-certificates or {KEY}");
    }
    let builder = ClientConfig::builder_with_provider(provider());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

/// `error`, with the setting that helps if it is about a server's certificate.
pub(super) fn with_advice(error: BoxError) -> BoxError {
    let mut cause: &(dyn Error + 'static) = &*error;
    // An I/O error does not give what it wraps as its source.
    while let Some(inner) = cause
        .downcast_ref::<io::Error>()
        .and_then(io::Error::get_ref)
        .map(|inner| inner as _)
        .or_else(|| cause.source())
    {
        cause = inner;
    }
    if !matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))) {
        return error;
    }
    let lead = if error.source().is_some() { format!("{error}: ") } else { String::new() };
    format!("{lead}{cause}; to trust a private CA, set egress.ca_file").into()
}

/// The proxy's own certificates: the listener's, and the one for upstreams that ask.
#[derive(Clone, Default)]
pub struct Certificates {
    pub listener: Option<Arc<Certificate>>,
    pub client: Option<Arc<Certificate>>,
}

impl Certificates {
    pub fn load(config: &Config) -> Result<Self, BoxError> {
        let load = |section, files: Option<&Tls>| files.map(|files| Certificate::load(section, files)).transpose();
        Ok(Self {
            listener: load("server.tls", config.server.tls.as_ref())?,
            client: load("egress.client_cert", config.egress.client_cert.as_ref())?,
        })
    }

    /// Reads the files again, for new connections. A certificate that cannot be read stays as it was.
    pub fn renew(&self) -> Result<(), BoxError> {
        let [listener, client] =
            [&self.listener, &self.client].map(|one| one.as_deref().map_or(Ok(()), Certificate::renew));
        listener.and(client)
    }
}

/// A certificate with its key, which can be replaced while it is in use.
#[derive(Debug)]
pub struct Certificate {
    /// Where the config file names it.
    section: &'static str,
    files: Tls,
    current: ArcSwap<CertifiedKey>,
}

impl Certificate {
    fn load(section: &'static str, files: &Tls) -> Result<Arc<Self>, BoxError> {
        Ok(Arc::new(Self { section, files: files.clone(), current: ArcSwap::new(read(section, files)?) }))
    }

    fn renew(&self) -> Result<(), BoxError> {
        let renewed = read(self.section, &self.files)?;
        if self.current.swap(Arc::clone(&renewed)).cert != renewed.cert {
            tracing::info!(key = self.section, "a renewed certificate is in use");
        }
        Ok(())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }
}

impl ResolvesClientCert for Certificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

fn read(section: &str, files: &Tls) -> Result<Arc<CertifiedKey>, BoxError> {
    let chain = certificates(&format!("{section}.cert_file"), &files.cert_file)?;
    let (setting, path) = (format!("{section}.key_file"), &files.key_file);
    let key = PrivateKeyDer::from_pem_file(path)
        .map_err(|error| bad_pem(&setting, path, "unencrypted private key", error))?;
    let pair = CertifiedKey::from_der(chain, key, &provider())
        .map_err(|error| bad_file(&setting, path, format!("it does not fit the certificate ({error})")))?;
    Ok(Arc::new(pair))
}

/// Accepts TLS with `certificate`, offering HTTP/2 and HTTP/1.1.
pub fn listener_tls(certificate: Arc<Certificate>) -> Result<TlsAcceptor, BoxError> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly and already does our hashing")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| bad_pem(key, path, "certificate", error))
}
