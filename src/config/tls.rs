//! Reads certificates and keys into rustls settings.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::ring::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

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
        let builder = ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions();
        let mut config = builder
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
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
