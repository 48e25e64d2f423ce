//! What the daemon has made for a caller that may have stopped waiting.
//!
//! Its answer is handled under the link's lock, where nothing can be sent. So it waits for the session's next call.

use std::sync::{Arc, Mutex};

use simgpu_proto::v1::command;
use simgpu_proto::{Call, lock};

use crate::device::Owned;
use crate::{Device, Result, Session};

pub(crate) type Unclaimed = Arc<Mutex<Vec<Made>>>;

/// An [`Owned`] that does not keep its session open.
#[derive(Clone, Copy)]
pub(crate) struct Made {
    device: u32,
    handle: u64,
    resets: u64,
    release: fn(u64) -> command::Request,
}

impl Made {
    fn own(self, session: &Session) -> Owned {
        Device::new(session.clone(), self.device).own_since(self.resets, self.handle, self.release)
    }
}

/// Leaves what it holds unclaimed, unless it has been emptied.
struct Delivery(Made, Option<Unclaimed>);

impl Drop for Delivery {
    fn drop(&mut self) {
        self.1.iter().for_each(|unclaimed| lock(unclaimed).push(self.0));
    }
}

impl Device {
    /// Sends a command whose response has the `handle` of something new. That is released even if this is dropped first.
    pub(crate) async fn create<C: Call<Response: Send + 'static>>(
        &self,
        request: C,
        handle: fn(&C::Response) -> u64,
        release: fn(u64) -> command::Request,
    ) -> Result<(Owned, C::Response)> {
        let Self { session, index: device } = self;
        session.release_unclaimed()?;
        let (device, resets, unclaimed) = (*device, self.resets(), session.0.unclaimed.clone());
        let deliver = move |response| {
            (Delivery(Made { device, handle: handle(&response), resets, release }, Some(unclaimed)), response)
        };
        let answer = session.link().call_then(request, |response| response.map(deliver))?.await;
        session.deliver_notices();
        let (mut delivery, response) = answer?;
        delivery.1 = None;
        Ok((delivery.0.own(session), response))
    }
}

impl Session {
    pub(crate) fn release_unclaimed(&self) -> Result<()> {
        self.check_process()?;
        let unclaimed = std::mem::take(&mut *lock(&self.0.unclaimed));
        unclaimed.into_iter().for_each(|made| drop(made.own(self)));
        Ok(())
    }
}
