//! Requests for a session that are sent again, because the connection was lost before the answer came.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use simgpu_proto::{CudaCode, Error};
use tokio::sync::watch;

use crate::lock;
use crate::session::Session;

/// By a hash of the tenant and the request's key.
#[derive(Default)]
pub struct Retries(Mutex<HashMap<blake3::Hash, Weak<Request>>>);

/// It lasts while a caller waits for it, or its session waits for a stream.
#[derive(Default)]
struct Request {
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
    /// Changes when a later caller takes over. The earlier one's connection may not seem lost yet.
    caller: watch::Sender<()>,
}

impl Retries {
    /// Gives the session that an earlier request with this key got, or else the one from `opening`.
    pub async fn open_once(
        &self,
        tenant: &str,
        key: &[u8],
        opening: impl Future<Output = Result<Arc<Session>, Error>>,
    ) -> Result<Arc<Session>, Error> {
        if key.is_empty() {
            return opening.await;
        }
        let (request, mut replaced) = {
            let mut requests = lock(&self.0);
            requests.retain(|_, request| request.strong_count() > 0);
            let key = blake3::keyed_hash(blake3::hash(tenant.as_bytes()).as_bytes(), key);
            let request = requests.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            requests.insert(key, Arc::downgrade(&request));
            request.caller.send_replace(());
            let replaced = request.caller.subscribe();
            (request, replaced)
        };
        let opened = async {
            let mut earlier = request.session.lock().await;
            if let Some(session) = &*earlier {
                return Ok(session.clone());
            }
            let (session, request) = (earlier.insert(opening.await?).clone(), request.clone());
            let waiting = session.clone();
            tokio::spawn(async move {
                let _ = waiting.unless_ended(waiting.mailbox.replaced(0)).await;
                drop(request);
            });
            Ok(session)
        };
        tokio::select! {
            biased;
            _ = replaced.changed() => Err(CudaCode::IllegalState.error("a later request had the same key")),
            opened = opened => opened,
        }
    }
}
