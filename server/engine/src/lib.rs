//! The SIMT engine: streams, device memory and workers.
//!
//! One thread at a time reads the daemon's orders, checks each command (`session`) and queues its work (`schedule`).
//! Workers take the work that is ready and run it; whichever of them finishes something starts what follows and sends
//! the replies that were waiting. A timer thread shares the workers between streams, keeps them within the slots
//! that the daemon grants, and is the watchdog.

mod check;
mod code;
mod intake;
mod launch;
mod memory;
mod observe;
mod outbox;
mod schedule;
mod services;
mod session;
pub mod simt;
mod timeline;
mod transfer;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use simgpu_ipc::engine::Setup;
use simgpu_ipc::{frame, host_memory, ring};
use simgpu_proto::lock;

use crate::intake::{Door, Intake};
use crate::memory::Memory;
use crate::outbox::Outbox;
use crate::schedule::Scheduler;
use crate::session::Session;

/// Writable memory beyond the devices' own: compiled code, queued copies and the state of blocks.
const OWN_MEMORY_BYTES: u64 = 8 << 30;

/// Turns this process into an engine, and serves the daemon until it closes `socket`. Before any command, `confine` is
/// given the most memory that the engine can need.
pub fn serve(socket: File, rings: impl AsFd, confine: impl FnOnce(u64) -> io::Result<()>) -> io::Result<()> {
    let host_memory = host_memory::receive(&socket)?;
    let (producer, consumer, slots) = ring::open(rings)?;
    let outbox = Arc::new(Outbox::new(socket.try_clone()?, producer));
    let door = Door::new(socket.try_clone()?)?;
    let mut orders = frame::Reader::new(socket);
    let Some(setup) = orders.receive::<Setup>()? else { return Ok(()) };

    if setup.observe.check {
        check::enable();
    }
    let memory = Arc::new(Memory::reserve(host_memory, setup.hardware_bounds)?);
    let scheduler = Scheduler::start(outbox.clone(), slots, &setup)?;
    let capacity = setup.devices.iter().map(|device| device.total_memory_bytes).sum();
    // Pinned memory that is not shared is held twice, to tell what has changed.
    let pinned_bytes = 2 * setup.max_pinned_bytes;
    confine(Memory::writable_bytes(capacity) + pinned_bytes + OWN_MEMORY_BYTES)?;

    let session = Session::new(setup, memory, scheduler.clone(), outbox.clone(), consumer);
    let intake = Arc::new(Intake::new(door, orders.take_unread(), session, outbox));
    scheduler.intake.get_or_init(|| Arc::downgrade(&intake));
    intake.serve()
}
