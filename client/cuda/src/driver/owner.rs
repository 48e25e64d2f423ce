//! Which context each thing that the driver API made belongs to, so that it goes when the context does.

use std::collections::BTreeMap;
use std::sync::Mutex;

use simgpu::Result;

use crate::abi::Out;
use crate::current;
use crate::runtime::{Call, event, host, memory, stream};
use crate::state::{Gpus, lock};
use crate::texture::{array, object};

static OWNERS: Mutex<BTreeMap<Thing, usize>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thing {
    Stream(usize),
    Event(usize),
    Module(usize),
    Array(usize),
    Mipmap(usize),
    Texture(u64),
    Surface(u64),
    Memory(u64),
    HostMemory(u64),
    Registration(u64),
}

impl Thing {
    /// Gives it to the current context.
    pub fn keep(self) {
        lock(&OWNERS).insert(self, current::handle());
    }

    /// Takes it from its context, and says which that was.
    pub fn forget(self) -> Option<usize> {
        lock(&OWNERS).remove(&self)
    }

    pub fn destroy(self, call: Call) -> Result<()> {
        // Once it is gone its address may be another thread's, so it is forgotten first.
        let owner = self.forget();
        let destroy = || match self {
            Self::Stream(handle) => stream::cudaStreamDestroy(call, handle),
            Self::Event(handle) => event::cudaEventDestroy(call, handle),
            Self::Module(handle) => super::module::unload(handle),
            Self::Array(handle) => array::cudaFreeArray(call, handle),
            Self::Mipmap(handle) => array::cudaFreeMipmappedArray(call, handle),
            Self::Texture(handle) => object::cudaDestroyTextureObject(call, handle),
            Self::Surface(handle) => object::cudaDestroySurfaceObject(call, handle),
            Self::Memory(address) => memory::cudaFree(call, address),
            Self::HostMemory(address) => host::cudaFreeHost(call, address),
            Self::Registration(address) => host::cudaHostUnregister(call, address),
        };
        let Some(owner) = owner else { return destroy() };
        current::within(owner, destroy).inspect_err(|_| _ = lock(&OWNERS).entry(self).or_insert(owner))
    }

    /// Its context. What the runtime API made belongs to the primary one of its device.
    pub fn owner(self, ordinal: i32) -> Result<usize> {
        let owner = lock(&OWNERS).get(&self).copied();
        owner.map_or_else(|| Ok(Gpus::get()?.context(ordinal)?.primary.handle), Ok)
    }
}

/// Calls a function that makes something, for the current context.
pub fn make<T: Copy + Default>(
    result: Out<T>,
    kind: fn(T) -> Thing,
    function: impl FnOnce(Out<T>) -> Result<()>,
) -> Result<()> {
    result.set_with(|| Out::catch(function).inspect(|&made| kind(made).keep()))
}

/// For new memory. What was there before may have been freed through the runtime API, which tells no context.
pub fn disown(address: u64) {
    for kind in [Thing::Memory, Thing::HostMemory, Thing::Registration] {
        kind(address).forget();
    }
}

pub fn destroy_all(call: Call, context: usize) {
    let things: Vec<_> =
        lock(&OWNERS).iter().filter(|(_, owner)| **owner == context).map(|(thing, _)| *thing).collect();
    for thing in things {
        // After a fault or a reset, there may be nothing left to destroy.
        let _ = thing.destroy(call);
        thing.forget();
    }
}
