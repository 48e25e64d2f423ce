//! What can be queued, and the part of it that needs a worker.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use simgpu_proto::v1::reply::Response;
use simgpu_proto::v1::{HostFunctionCall, notice};
use simgpu_proto::{Bytes, Error};

use crate::launch::{Launch, Running};
use crate::lock;
use crate::outbox::{Outbox, Ticket};
use crate::simt::Progress;
use crate::transfer::{Region, Transfer};

pub enum Action {
    /// Only its dependencies matter.
    Wait,
    /// Notes the time, for an event.
    Stamp(Arc<OnceLock<Instant>>),
    /// Gives the response, unless `device` has failed.
    Reply {
        ticket: Ticket,
        device: Option<usize>,
        response: Response,
    },
    HostFunction(u64),
    Launch(Launch),
    Transfer(Transfer),
    Chore(Chore),
}

impl Action {
    /// The host memory that it holds while it is queued, beyond its own size.
    pub fn weight(&self) -> usize {
        match self {
            Action::Launch(launch) => launch.config.params.len(),
            Action::Chore(Chore::Write(_, data)) => data.len(),
            _ => 0,
        }
    }

    /// Tells whoever waits for it that it will never run.
    pub fn abandon(self, error: &Error, outbox: &Outbox) {
        match self {
            Action::Reply { ticket, .. } | Action::Chore(Chore::Read(_, ticket)) => {
                outbox.reply(ticket, Err(error.clone()));
            }
            Action::HostFunction(call) => {
                outbox.notify(notice::Kind::HostFunction(HostFunctionCall { call, error: Some(error.clone()) }));
            }
            _ => {}
        }
    }
}

/// Something short, which one thread does in one go.
pub enum Chore {
    Write(Region, Bytes),
    Read(Region, Ticket),
    /// Drops what it holds.
    Release(Box<dyn Send>),
}

impl Chore {
    pub fn run(self, outbox: &Outbox) {
        match self {
            Chore::Write(region, data) => region.write(&data),
            Chore::Read(region, ticket) => {
                // SAFETY: the outbox gives room for as many bytes as it is asked for.
                outbox.reply_with_data(ticket, region.bytes() as usize, |to| unsafe { region.read(to) });
            }
            Chore::Release(held) => drop(held),
        }
    }
}

/// An action that its queue has reached, and that workers carry out.
#[allow(clippy::large_enum_variant, reason = "it lives in an Arc, and is most often a kernel")]
pub enum Work {
    Kernel(Running),
    Transfer(Transfer),
    Chore(Mutex<Option<Chore>>),
}

impl Work {
    /// How many workers it can keep busy.
    pub fn width(&self) -> u64 {
        match self {
            Work::Kernel(kernel) => kernel.blocks,
            Work::Transfer(transfer) => transfer.pieces(),
            Work::Chore(_) => 1,
        }
    }

    pub fn kernel(&self) -> Option<&Running> {
        if let Work::Kernel(kernel) = self { Some(kernel) } else { None }
    }

    /// Keeps the contract of [`crate::simt::Grid::work`].
    pub fn run(&self, worker: usize, interrupt: &AtomicBool, outbox: &Outbox) -> Progress {
        match self {
            Work::Kernel(kernel) => {
                let progress = kernel.grid.work(worker, interrupt);
                if let (Progress::Finished(result), Some(observation)) = (&progress, &kernel.observation) {
                    observation.finish(result.is_ok(), outbox);
                }
                progress
            }
            Work::Transfer(transfer) => transfer.work(interrupt),
            Work::Chore(chore) => lock(chore).take().map_or(Progress::Idle, |chore| {
                chore.run(outbox);
                Progress::Finished(Ok(()))
            }),
        }
    }
}
