//! The runtime API. Each function has CUDA's name and, after a [`Call`], CUDA's arguments.
//!
//! To add one, write it in the module for its subject and list it in that module's `exports!`. The driver API
//! calls these too, so they are public.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are CUDA's")]

pub mod attribute;
pub mod capture;
pub mod copy;
pub mod device;
pub mod error;
pub mod event;
pub mod function;
pub mod graph;
pub mod graph_exec;
pub mod graph_node;
pub mod host;
pub mod launch;
pub mod managed;
pub mod memory;
pub mod peer;
pub mod pool;
pub mod register;
pub mod stream;
pub mod volume;

use std::sync::Arc;

use simgpu::{Event, Result};

pub use self::error::failed;
use crate::current;
use crate::exports::Export;
use crate::state::code::Function;
use crate::state::{Context, Gpus, Queue};

pub fn exports() -> impl Iterator<Item = &'static Export> {
    [
        attribute::EXPORTS,
        capture::EXPORTS,
        copy::EXPORTS,
        device::EXPORTS,
        error::EXPORTS,
        event::EXPORTS,
        function::EXPORTS,
        graph::EXPORTS,
        graph_exec::EXPORTS,
        graph_node::EXPORTS,
        host::EXPORTS,
        launch::EXPORTS,
        managed::EXPORTS,
        memory::EXPORTS,
        peer::EXPORTS,
        pool::EXPORTS,
        register::EXPORTS,
        stream::EXPORTS,
        volume::EXPORTS,
    ]
    .into_iter()
    .flatten()
}

/// Which of a function's entry points was called.
#[derive(Clone, Copy)]
pub struct Call {
    /// The version of CUDA that the caller was built with: 12 or 13.
    pub major: u32,
    /// Stream 0 means the thread's own default stream.
    pub per_thread: bool,
    /// It came through the driver API, which starts nothing by itself and keeps no last error.
    pub driver: bool,
}

impl Call {
    /// The calling thread's current device.
    pub fn context(self) -> Result<&'static Context> {
        if self.driver { current::device() } else { current::device_or_primary() }
    }

    pub fn stream(self, handle: usize) -> Result<Arc<Queue>> {
        // Only the default streams need a current context.
        if self.driver && handle > 2 {
            return Gpus::get()?.streams.get(handle);
        }
        Gpus::get()?.stream(self.context()?, handle, self.per_thread)
    }

    pub fn event(self, handle: usize) -> Result<Arc<Event>> {
        Gpus::get()?.events.get(handle)
    }

    pub fn function(self, host: usize) -> Result<Arc<Function>> {
        Gpus::get()?.function(self.context()?, host)
    }
}
