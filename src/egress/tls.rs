//! TLS through rustls: which servers are trusted, and the listener's certificate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject as _};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::config::Tls;

/// Why TLS cannot be set up.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{key}: cannot use {}: {cause}", path.display())]
    File { key: &'static str, path: PathBuf, cause: String },
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

impl TlsError {
    fn file(key: &'static str, path: &Path, cause: impl Into<String>) -> Self {
        Self::File { key, path: path.to_owned(), cause: cause.into() }
    }

    /// The parser's own messages quote the file, which may be a private key.
    fn pem(key: &'static str, path: &Path, wanted: &str, error: pem::Error) -> Self {
        match error {
            pem::Error::Io(error) => Self::file(key, path, error.to_string()),
            _ => Self::file(key, path, format!("it holds no {wanted} in PEM form")),
        }
    }
}

/// Trusts the system's roots and those in `ca_file`. A system with none still reaches plain-HTTP upstreams.
pub(super) fn client_config(ca_file: Option<&Path>) -> Result<ClientConfig, TlsError> {
    const KEY: &str = "egress.ca_file";
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if let Some(path) = ca_file {
        for certificate in certificates(KEY, path)? {
            roots.add(certificate).map_err(|error| TlsError::file(KEY, path, error.to_string()))?;
        }
    }
    if roots.is_empty() {
        tracing::warn!("the system has no CA certificates: HTTPS upstreams need ca-certificates or {KEY}");
    }
    let builder = ClientConfig::builder_with_provider(provider());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

/// Accepts TLS with the configured certificate, offering HTTP/2 and HTTP/1.1.
pub fn listener_tls(tls: &Tls) -> Result<TlsAcceptor, TlsError> {
    const KEY: &str = "server.tls.key_file";
    let chain = certificates("server.tls.cert_file", &tls.cert_file)?;
    let key = PrivateKeyDer::from_pem_file(&tls.key_file)
        .map_err(|error| TlsError::pem(KEY, &tls.key_file, "unencrypted private key", error))?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(|error| TlsError::file(KEY, &tls.key_file, format!("it does not fit the certificate ({error})")))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly and already does our hashing")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(key: &'static str, path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| TlsError::pem(key, path, "certificate", error))
}
