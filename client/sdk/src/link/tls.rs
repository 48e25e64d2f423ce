//! TLS, for `https://` addresses.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::io::BufReader;
use tokio_rustls::{TlsConnector, rustls};

use super::grpc::Transport;
use super::recovery::Break;
use super::socket::{Io, Socket};
use crate::options::{CA_VARIABLE, read_text};
use crate::{Address, CudaCode, Result};

/// rustls reads 4 KiB at a time, which is too little for a system call.
const READ_BYTES: usize = 128 << 10;

pub(super) struct Tls {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl Tls {
    /// Trusts the certificates in the file `ca` alone, or else the system's.
    pub fn new(authority: &str, ca: Option<&Path>) -> Result<Self> {
        let invalid = |why: String| CudaCode::InvalidValue.error(why);
        let host = authority.rsplit_once(':').map_or(authority, |(host, _)| host).trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|_| invalid(format!("{host:?} is no host's name")))?;

        let mut roots = RootCertStore::empty();
        if let Some(path) = ca {
            let text = read_text("CA file", path)?;
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text.as_bytes()).flatten());
            if roots.is_empty() {
                return Err(invalid(format!("the CA file {} holds no PEM certificate", path.display())));
            }
        } else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { connector: Arc::new(config).into(), name })
    }

    pub fn shake_hands(
        &self,
        socket: &Arc<Socket>,
        address: &Address,
        deadline: Instant,
    ) -> std::result::Result<Box<dyn Transport>, Break> {
        let io = BufReader::with_capacity(READ_BYTES, Io(socket.clone()));
        let mut handshake = pin!(self.connector.connect(self.name.clone(), io));
        let error = match socket.block_on(deadline, |cx| handshake.as_mut().poll(cx)).flatten() {
            Ok(stream) => return Ok(Box::new(stream)),
            Err(error) => error,
        };
        let why = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            None => return Err(Break::Lost(format!("the TLS handshake with {address} broke off: {error}"))),
            Some(rustls::Error::InvalidMessage(_)) => "does not speak TLS: give its address without https://".into(),
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                format!(
                    "has a certificate from an unknown authority: name that one's PEM file with {CA_VARIABLE} or --ca"
                )
            }
            Some(error @ rustls::Error::InvalidCertificate(_)) => format!("cannot be trusted: {error}"),
            Some(error) => format!("failed the TLS handshake: {error}"),
        };
        Err(Break::mismatch(format!("{address} {why}")))
    }
}
