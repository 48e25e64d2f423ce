//! Where a link connects, and what it says about itself there.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, HeaderValue};
use simgpu_proto::NODE_METADATA;

use super::grpc::Channel;
use super::recovery::Break;
use super::socket::{Io, Socket};
use super::tls::Tls;
use crate::{Address, CudaCode, Options, Result};

pub(super) struct Endpoint {
    pub address: Address,
    tls: Option<Tls>,
    /// Sent with every call.
    metadata: HeaderMap,
}

impl Endpoint {
    pub fn new(options: &Options) -> Result<Self> {
        let tls = match &options.address {
            Address::Https(authority) => Some(Tls::new(authority, options.ca.as_deref())?),
            _ => None,
        };
        let mut metadata = HeaderMap::new();
        if let Some(token) = &options.token {
            metadata.insert("authorization", secret("token", &format!("Bearer {}", token.trim()))?);
        }
        if let Some(node) = &options.node {
            metadata.insert(NODE_METADATA, header("node's name", node)?);
        }
        Ok(Self { address: options.address.clone(), tls, metadata })
    }

    /// Connects, and blocks while it does.
    pub fn dial(&self, deadline: Instant) -> std::result::Result<Channel, Break> {
        let unreachable = |cause: io::Error| Break::Unreachable {
            refused: cause.kind() == io::ErrorKind::ConnectionRefused,
            cause: format!("cannot reach a simgpud at {}: {cause}", self.address),
        };
        let (socket, authority) = match &self.address {
            Address::Unix(path) => (Socket::unix(path), "localhost"),
            Address::Tcp(authority) | Address::Http(authority) | Address::Https(authority) => {
                let peers: Vec<_> = authority.to_socket_addrs().map_err(unreachable)?.collect();
                self.keep_token_private(&peers)?;
                (Socket::tcp(&peers, deadline), authority.as_str())
            }
        };
        let socket = Arc::new(socket.map_err(unreachable)?);
        let (transport, scheme) = match &self.tls {
            Some(tls) => (tls.shake_hands(&socket, &self.address, deadline)?, "https"),
            None => (Box::new(Io(socket.clone())) as _, "http"),
        };
        Channel::new(socket, transport, format!("{scheme}://{authority}"), self.metadata.clone())
    }

    fn keep_token_private(&self, peers: &[SocketAddr]) -> Result<()> {
        let is_local = peers.iter().all(|peer| peer.ip().to_canonical().is_loopback());
        match &self.address {
            Address::Tcp(authority) if !is_local && self.metadata.contains_key("authorization") => {
                Err(CudaCode::NotPermitted.error(format!(
                    "the token would go to {authority} unencrypted: write https://{authority}, or http://{authority} \
                     if you trust the network"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Names the cause, if a connection without TLS broke because the server speaks something else.
    pub fn explain(&self, socket: &Socket, why: Break) -> Break {
        const TLS_ALERT: u8 = 0x15;
        let (Address::Tcp(authority) | Address::Http(authority)) = &self.address else { return why };
        let mismatch = |what: String| Break::mismatch(format!("{authority} {what}"));
        match (socket.first_byte(), why) {
            (Some(TLS_ALERT), _) => mismatch(format!("expects TLS: write https://{authority}")),
            // HTTP/2 starts with a length, which is small.
            (Some(1..), _) => mismatch("is not a simgpud: it does not speak HTTP/2".to_owned()),
            (None, Break::Lost(cause)) => {
                Break::Lost(format!("{authority} said nothing ({cause}); if it expects TLS, write https://{authority}"))
            }
            (_, why) => why,
        }
    }
}

fn header(what: &str, text: &str) -> Result<HeaderValue> {
    HeaderValue::from_str(text)
        .map_err(|_| CudaCode::InvalidValue.error(format!("the {what} holds control characters")))
}

pub(super) fn secret(what: &str, text: &str) -> Result<HeaderValue> {
    let mut value = header(what, text)?;
    value.set_sensitive(true);
    Ok(value)
}
