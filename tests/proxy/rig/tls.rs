//! A fresh certificate for `localhost`, and both sides of a TLS connection that uses it.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use tempfile::TempDir;

use super::RawConnection;

pub struct Certificates {
    folder: TempDir,
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
}

impl Certificates {
    pub fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("cert.pem"), made.cert.pem()).unwrap();
        std::fs::write(folder.path().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        Self { folder, certificate: made.cert.der().clone(), key }
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn server_config(&self) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        builder.with_single_cert(vec![self.certificate.clone()], self.key.clone_key()).unwrap()
    }

    pub fn client_config(&self) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(default_provider().into());
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth()
    }

    pub fn call(&self, connection: RawConnection) -> RawConnection {
        let session =
            ClientConnection::new(self.client_config().into(), "localhost".try_into().unwrap());
        connection.wrap(|socket| StreamOwned::new(session.unwrap(), socket))
    }

    /// The top-level line that makes the proxy serve this certificate.
    pub fn setting(&self) -> String {
        format!("tls: {{cert: '{}', key: '{}'}}", self.path("cert.pem"), self.path("key.pem"))
    }

    pub fn serve(&self, connection: RawConnection) -> RawConnection {
        let session = ServerConnection::new(Arc::new(self.server_config())).unwrap();
        connection.wrap(|socket| StreamOwned::new(session, socket))
    }
}
