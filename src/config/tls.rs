//! Reads certificates and keys into rustls settings.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::Deserialize;

use super::ValidationError;

/// The system's root certificates, read when first needed.
#[derive(Default)]
pub struct SystemRoots(OnceCell<RootCertStore>);

impl SystemRoots {
    /// Settings that trust the system's roots, and those in `ca_file`.
    pub fn client(&self, ca_file: Option<&Path>) -> Result<Arc<ClientConfig>, String> {
        let system = self.0.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots
        });
        let mut roots = system.clone();
        if let Some(path) = ca_file {
            for certificate in certificates(path)? {
                roots.add(certificate).map_err(|error| {
                    format!("{} holds an unusable certificate: {error}", path.display())
                })?;
            }
        }
        if roots.is_empty() {
            return Err(
                "the system has no root certificates: install `ca-certificates`, or name a CA file"
                    .into(),
            );
        }
        let builder = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `cert` and a `key`, each a PEM file")]
pub struct TlsEntry {
    cert: PathBuf,
    key: PathBuf,
}

impl TlsEntry {
    pub fn load(self, folder: &Path) -> Result<Arc<ServerConfig>, ValidationError> {
        let chain = certificates(&folder.join(self.cert))
            .map_err(|message| ValidationError::at("cert", message))?;
        let key = private_key(&folder.join(self.key))
            .map_err(|message| ValidationError::at("key", message))?;
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config = config.map_err(|error| {
            ValidationError::at(
                "key",
                format!("cannot be used with `cert` ({error}): name the certificate's own key"),
            )
        })?;
        config.alpn_protocols = ["h2", "http/1.1", "http/1.0"].map(Vec::from).into();
        Ok(Arc::new(config))
    }
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(&read(path)?).map_err(|_| {
        format!("{} holds no private key: it must be PEM, with no passphrase", path.display())
    })
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let bytes =
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).to_vec())
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!(
            "{} holds no valid certificate: it must be PEM, with `BEGIN CERTIFICATE`",
            path.display()
        )),
    }
}
