//! User objects: resources of the program's that live as long as the graphs that use them.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use simgpu::Result;

use crate::abi::invalid;
use crate::state::handles;
use crate::state::order::HostCall;

/// Runs the program's destructor when dropped.
pub struct Object(HostCall);

impl Drop for Object {
    fn drop(&mut self) {
        self.0.run();
    }
}

/// The references that the program, or one graph, holds: each object and how many, by its handle.
#[derive(Clone, Default)]
pub struct References(FxHashMap<usize, (Arc<Object>, u64)>);

#[derive(Default)]
pub struct Objects {
    all: FxHashMap<usize, Weak<Object>>,
    pub of_program: References,
}

impl Objects {
    pub fn create(&mut self, destroy: HostCall, count: u32) -> usize {
        let (handle, object) = (handles::fresh(), Arc::new(Object(destroy)));
        self.all.retain(|_, object| object.strong_count() > 0);
        self.all.insert(handle, Arc::downgrade(&object));
        self.of_program.retain(handle, object, count);
        handle
    }

    pub fn get(&self, handle: usize) -> Result<Arc<Object>> {
        let object = self.all.get(&handle).and_then(Weak::upgrade);
        object.ok_or_else(|| invalid(format!("{handle:#x} is no user object, or it has been destroyed")))
    }
}

impl References {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn retain(&mut self, handle: usize, object: Arc<Object>, count: u32) {
        self.0.entry(handle).or_insert((object, 0)).1 += u64::from(count);
    }

    pub fn release(&mut self, handle: usize, count: u32) -> Result<()> {
        let held = self.0.get_mut(&handle).map(|(_, held)| held).filter(|held| **held >= count.into());
        let held = held.ok_or_else(|| invalid(format!("fewer than {count} references to {handle:#x} are held")))?;
        *held -= u64::from(count);
        if *held == 0 {
            self.0.remove(&handle);
        }
        Ok(())
    }
}
