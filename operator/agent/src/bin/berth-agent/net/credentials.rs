//! TLS settings under which both ends must hold this attempt's key.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use berth_agent::keys::{AUTHORITY_FILE, CERTIFICATE_FILE, PRIVATE_KEY_FILE};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub struct Credentials {
    pub(super) acceptor: TlsAcceptor,
    pub(super) connector: TlsConnector,
}

impl Credentials {
    pub fn load(folder: &Path) -> Result<Self> {
        Self::from_files(folder).with_context(|| format!("bad keys in {}", folder.display()))
    }

    fn from_files(folder: &Path) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(read(folder, AUTHORITY_FILE)?)?;
        let roots = Arc::new(roots);
        let chain = vec![read(folder, CERTIFICATE_FILE)?];
        let key: PrivateKeyDer = read(folder, PRIVATE_KEY_FILE)?;

        #[expect(deprecated, reason = "ring is small, but has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let callers = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(callers.build()?)
            .with_single_cert(chain.clone(), key.clone_key())?;
        // No resumption: every connection proves the key anew.
        server.send_tls13_tickets = 0;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;

        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }
}

fn read<T: PemObject>(folder: &Path, file: &'static str) -> Result<T> {
    T::from_pem_file(folder.join(file)).context(file)
}
