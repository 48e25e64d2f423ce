//! One connection, from its handshake to its end.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use simgpu_proto::wire;
use tokio::io::{AsyncRead, AsyncWrite};

use super::Server;
use super::call::Calls;
use crate::access::Peer;

/// For TLS and HTTP/2's preface together.
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// The most calls in progress.
const MAX_CALLS: u32 = 4096;
const MAX_HEADER_BYTES: u32 = 16 << 10;
/// HTTP/2's largest. It is never the bound, so that calls which are held up do not hold up their neighbours.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
/// A stranger is asked to connect again after this many calls, and is cut off after twice as many. Otherwise it could
/// fill the connection with refusals that it does not read.
const STRANGERS_CALLS: u32 = 128;

impl Server {
    /// Returns when the peer has left, or the daemon is stopping and the peer's calls have ended.
    pub(super) async fn converse<T: AsyncRead + AsyncWrite + Unpin>(
        self: Arc<Self>,
        transport: impl Future<Output = io::Result<T>>,
        peer: Peer,
        window_bytes: u32,
    ) -> anyhow::Result<()> {
        let mut settings = h2::server::Builder::new();
        settings
            .max_frame_size(wire::MAX_FRAME_BYTES)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_concurrent_streams(MAX_CALLS)
            .initial_window_size(window_bytes)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        let handshake = async { anyhow::Ok(settings.handshake(transport.await?).await?) };
        let mut stopped = pin!(self.stopped());
        let mut connection = tokio::select! {
            shaken = tokio::time::timeout(HANDSHAKE_TIME, handshake) => shaken??,
            () = &mut stopped => return Ok(()),
        };

        let calls = Calls::new(self.clone(), peer);
        let (mut leaving, mut strangers_calls) = (false, 0);
        loop {
            tokio::select! {
                biased;
                call = connection.accept() => {
                    let Some((request, respond)) = call.transpose()? else { return Ok(()) };
                    if calls.start(request, respond) {
                        continue;
                    }
                    strangers_calls += 1;
                    anyhow::ensure!(strangers_calls < 2 * STRANGERS_CALLS, "a stranger made too many calls");
                    if strangers_calls < STRANGERS_CALLS {
                        continue;
                    }
                }
                () = &mut stopped, if !leaving => {}
            }
            leaving = true;
            connection.graceful_shutdown();
        }
    }
}
