//! A fresh self-signed certificate, and both sides of a TLS connection that uses it.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rcgen::{CertificateParams, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use tempfile::TempDir;

use super::RawConnection;
use super::connection::ReadWrite;

pub struct Certificates {
    folder: TempDir,
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
}

impl Certificates {
    pub fn new() -> Self {
        Self::with("localhost", IsCa::NoCa)
    }

    pub fn with(name: &str, is_ca: IsCa) -> Self {
        let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
        parameters.is_ca = is_ca;
        let key = KeyPair::generate().unwrap();
        let (made, folder) = (parameters.self_signed(&key).unwrap(), TempDir::new().unwrap());
        std::fs::write(folder.path().join("cert.pem"), made.pem()).unwrap();
        std::fs::write(folder.path().join("key.pem"), key.serialize_pem()).unwrap();
        let key = key.serialize_der().try_into().unwrap();
        Self { folder, certificate: made.der().clone(), key }
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn server_config(&self) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        builder.with_single_cert(vec![self.certificate.clone()], self.key.clone_key()).unwrap()
    }

    fn as_roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone()).unwrap();
        roots
    }

    pub fn client_config(&self) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(default_provider().into());
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.as_roots())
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
        serve(self.server_config(), connection)
    }

    /// Dropping the connection ends its TLS session properly, which it otherwise does not.
    pub fn serve_with_close_notify(&self, connection: RawConnection) -> RawConnection {
        let session = ServerConnection::new(self.server_config().into()).unwrap();
        connection.wrap(|socket| NotifyOnDrop(StreamOwned::new(session, socket)))
    }

    /// Serves a client that has this certificate, and no other.
    pub fn serve_only(&self, client: &Self, connection: RawConnection) -> RawConnection {
        let provider = Arc::new(default_provider());
        let verifier =
            WebPkiClientVerifier::builder_with_provider(client.as_roots().into(), provider.clone());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(vec![self.certificate.clone()], self.key.clone_key());
        serve(config.unwrap(), connection)
    }
}

fn serve(config: ServerConfig, connection: RawConnection) -> RawConnection {
    let session = ServerConnection::new(Arc::new(config)).unwrap();
    connection.wrap(|socket| StreamOwned::new(session, socket))
}

struct NotifyOnDrop(StreamOwned<ServerConnection, Box<dyn ReadWrite>>);

impl Read for NotifyOnDrop {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for NotifyOnDrop {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Drop for NotifyOnDrop {
    fn drop(&mut self) {
        self.0.conn.send_close_notify();
        let _ = self.0.flush();
    }
}
