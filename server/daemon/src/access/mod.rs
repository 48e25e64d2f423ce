//! Who is calling: the tenant of a token or, where there are no tokens, a user of this machine.

mod gate;
mod lobby;
mod manage;
mod peer;
mod tokens;

use std::sync::Arc;

use blake3::Hash;
use http::HeaderValue;
use simgpu_proto::{CudaCode, Error};
use tonic::Code;

pub use self::gate::Gate;
pub use self::lobby::Lobby;
pub use self::manage::TokenCommand;
pub use self::peer::Peer;
use self::tokens::Tokens;
use crate::config::Settings;
use crate::meter::{Charge, Meter};
use crate::metrics;
use crate::tenant::{self, Tenant, Tenants};

/// All tenants' plain calls together may take this many times what one tenant's may.
const REQUEST_SHARES: u64 = 4;

#[derive(Clone)]
pub struct Caller {
    pub tenant: Arc<Tenant>,
    pub admin: bool,
    /// It is on this machine and could read the daemon's memory anyway.
    pub own_user: bool,
    /// The hash of its token. What it opens ends when that is revoked.
    pub token: Option<Hash>,
}

impl Caller {
    /// For a request that has passed the [`Gate`].
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Error> {
        request.extensions().get().cloned().ok_or_else(|| refusal("this service is not behind the gate"))
    }

    pub fn sees(&self, tenant: &str) -> bool {
        self.admin || self.tenant.name == tenant
    }

    pub fn require_admin(&self) -> Result<(), Error> {
        let refusal = || format!("only an admin may do that, and tenant {} is not one here", self.tenant.name);
        if self.admin { Ok(()) } else { Err(CudaCode::NotPermitted.error(refusal())) }
    }
}

pub struct Access {
    pub tenants: Tenants,
    pub tokens: Tokens,
    connections: Arc<Meter>,
    request_bytes: Arc<Meter>,
    private: bool,
    /// Then the user at the other end of a socket is only the proxy's.
    behind_proxy: bool,
}

impl Access {
    /// `exposed` if other machines can connect.
    pub fn new(settings: &Settings, exposed: bool) -> anyhow::Result<Self> {
        let tokens = Tokens::new(settings.tokens.clone());
        let in_force = tokens.current()?.is_some();
        anyhow::ensure!(
            in_force || !(exposed || settings.tls_proxy),
            "without tokens simgpud serves only this machine, and not through a proxy; make one with `simgpud token \
             create TENANT`, given the same --config or --data-dir, or listen on 127.0.0.1"
        );
        anyhow::ensure!(
            !exposed || settings.tls.is_some() || settings.tls_proxy,
            "without TLS, tokens and data would cross the network in clear; give --tls-certificate and --tls-key, or \
             --tls-proxy if a proxy provides TLS"
        );
        let tenants = Tenants::new(settings.quotas.clone());
        let connections = limit(tenant::most_connections(settings.host_memory), "the server", "connections");
        let request_bytes = REQUEST_SHARES * tenant::most_request_bytes(settings.host_memory);
        let request_bytes = limit(request_bytes, "the server", "bytes of requests and unread answers");
        Ok(Self {
            tenants,
            tokens,
            connections,
            request_bytes,
            private: settings.private,
            behind_proxy: settings.tls_proxy,
        })
    }

    /// For a call that goes on long after it was let in.
    pub fn recheck(&self, token: Option<Hash>) -> Result<(), Error> {
        match (token, self.tokens.current()) {
            (Some(token), Ok(Some(valid))) if valid.find(&token).is_none() => {
                Err(refusal("the token has been revoked, or has expired"))
            }
            _ => Ok(()),
        }
    }

    /// A connection counts against the first tenant to use it, unless it is a proxy's.
    fn count_connection(&self, peer: &Peer, tenant: &Tenant) -> Result<(), Error> {
        peer.admit(|| match self.behind_proxy {
            true => Charge::take(1, [&self.connections]),
            false => Charge::take(1, [&tenant.connections, &self.connections]),
        })
    }

    fn identify(&self, authorization: Option<&HeaderValue>, peer: &Peer) -> Result<Caller, Error> {
        let owner = rustix::process::geteuid().as_raw();
        let unix_user = peer.unix_user().filter(|_| !self.behind_proxy);
        let own_user = unix_user == Some(owner);
        let local = |user: Option<u32>| Caller {
            tenant: self.tenants.get(&user.map_or_else(|| "uid:unknown".to_owned(), tenant::local_name)),
            admin: user == Some(owner) || unix_user == Some(0),
            own_user,
            token: None,
        };
        let unreadable = |_| CudaCode::DevicesUnavailable.error("the server cannot read its tokens; its log says why");
        match (self.tokens.current().map_err(unreadable)?, authorization) {
            (None, _) if self.private && peer.user() != Some(owner) => Err(refusal("this daemon is another user's")),
            (None, _) => Ok(local(peer.user())),
            // Only the daemon's user and root can reach its socket, and either could make a token.
            (Some(_), None) if unix_user.is_some() => Ok(local(unix_user)),
            (Some(_), None) => Err(refusal("this server needs a token: set SIMGPU_TOKEN to one from its operator")),
            (Some(tokens), Some(header)) => {
                let scheme_and_token = header.to_str().ok().and_then(|header| header.split_once(' '));
                let (_, token) = scheme_and_token
                    .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                    .ok_or_else(|| refusal("the authorization metadata must be `Bearer TOKEN`"))?;
                let hash = tokens::hash(token.trim());
                let token = tokens.find(&hash).ok_or_else(|| refusal("the token is wrong, expired or revoked"))?;
                Ok(Caller { tenant: self.tenants.get(&token.tenant), admin: token.admin, own_user, token: Some(hash) })
            }
        }
    }
}

pub fn refusal(why: &str) -> Error {
    metrics::REFUSALS.with_label_values(&["unauthenticated"]).inc();
    Error { grpc_code: Code::Unauthenticated.into(), ..CudaCode::NotPermitted.error(why) }
}

/// Counts `things` of which `whose` may have `most` at once.
pub fn limit(most: u64, whose: &'static str, things: &'static str) -> Arc<Meter> {
    Meter::new(most, move |_| {
        metrics::REFUSALS.with_label_values(&["limit"]).inc();
        let why = format!("{whose} has {most} {things}, which is its limit; try later");
        Error { grpc_code: Code::ResourceExhausted.into(), ..CudaCode::DevicesUnavailable.error(why) }
    })
}
