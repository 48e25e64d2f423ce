//! gRPC over HTTP/2, from the listening sockets to tonic's services.
//!
//! It drives h2 itself. tonic's server leaves a request's unread data inside h2, where it cannot be counted, and has no
//! way to close one connection.

mod call;
mod connection;
mod inbox;
mod listen;

use std::sync::Arc;

use tokio::sync::watch;
use tonic::service::Routes;

pub use self::inbox::Inbox;
pub use self::listen::{ACCEPT_PAUSE, Endpoints};
use crate::access::{self, Lobby};
use crate::host::Host;
use crate::meter::Meter;

/// Over all connections. Reflection needs no token, and its answers are large.
const MAX_REFLECTION_CALLS: u64 = 256;

/// What all connections share.
pub struct Server {
    routes: Routes,
    host: Arc<Host>,
    lobby: Arc<Lobby>,
    reflection_calls: Arc<Meter>,
    /// Its sender is dropped when the daemon stops.
    stopping: watch::Receiver<()>,
}

impl Server {
    pub fn new(routes: Routes, host: Arc<Host>, stopping: watch::Receiver<()>) -> Arc<Self> {
        let reflection_calls = access::limit(MAX_REFLECTION_CALLS, "the server", "reflection calls");
        Arc::new(Self { routes: routes.prepare(), host, lobby: Arc::default(), reflection_calls, stopping })
    }

    async fn stopped(&self) {
        let _ = self.stopping.clone().changed().await;
    }
}
