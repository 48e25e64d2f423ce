//! Commands that keep managed and pinned memory alike here and in a client that does not share it.

#![allow(unsafe_code)]

use simgpu_proto::mirror::{Changes, Mirror};
use simgpu_proto::v1::{self, Patch};
use simgpu_proto::{CudaCode, Error};

use super::{Outcome, Session, now};
use crate::memory::{Allocation, pointer};

impl Session {
    pub(super) fn write_changes(&mut self, request: v1::WriteChangesRequest) -> Outcome {
        for address in request.mirror {
            let bytes = self.memory.map(address).ok_or_else(|| self.refuse("mirror", address))?;
            // SAFETY: device memory stays mapped for good, and holds no Rust value.
            let mirror = || unsafe { Mirror::new(address, address as usize, bytes as usize) };
            self.mirrors.entry(address).or_insert_with(mirror);
        }
        for patch in &request.patches {
            self.patch(patch).ok_or_else(|| self.refuse("patch", patch.address))?;
        }
        now(v1::WriteChangesResponse {})
    }

    fn patch(&mut self, patch: &Patch) -> Option<()> {
        let mirror = self.mirrors.range_mut(..=patch.address).next_back();
        if mirror.and_then(|(_, mirror)| mirror.apply(patch)).is_none() {
            // Like a kernel, this may be part of the work that a free is waiting for.
            self.memory.find(patch.address).filter(|found| found.end - patch.address >= patch.data.len() as u64)?;
            for (offset, run) in patch.runs()? {
                crate::check::wrote(pointer(patch.address + offset as u64), run.len());
                // SAFETY: the run lies within a live allocation.
                unsafe { pointer(patch.address + offset as u64).copy_from_nonoverlapping(run.as_ptr(), run.len()) };
            }
        }
        Some(())
    }

    pub(super) fn read_changes(&mut self, request: v1::ReadChangesRequest) -> Outcome {
        let mut changes = Changes::default();
        let next = self.mirrors.values_mut().find_map(|mirror| mirror.collect(request.from_address, &mut changes));
        now(v1::ReadChangesResponse { patches: changes.patches, next_address: next.unwrap_or(0) })
    }

    /// Stops later commands from naming an allocation, while earlier work may still use it.
    pub(super) fn retire(&mut self, allocation: &Allocation) {
        allocation.retire();
        self.mirrors.remove(&allocation.address());
    }

    fn refuse(&self, what: &str, address: u64) -> Error {
        CudaCode::InvalidValue
            .error(format!("cannot {what} {address:#x}, which is {}", self.memory.whereabouts(address)))
    }
}
