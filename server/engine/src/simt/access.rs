//! The slow side of bounds checks: looks up each lane's address, and tells the site what it found.

use std::ops::Range;

use simgpu_abi::{
    Access, AccessKind, BadAccess, Bounds, FaultKind, LOCAL_WINDOW, MAX_LANES, MAX_ROW_STRIDE, PARAM_WINDOW, Row,
    SHARED_WINDOW, Space, Task, WINDOW_SIZE, lanes_of,
};

use super::helper::Call;
use super::workspace::Head;

/// An allocation or a window.
#[derive(Clone, Default)]
struct Extent {
    addresses: Range<u64>,
    /// From a kernel's address to the engine's.
    shift: u64,
}

impl Extent {
    fn holds(&self, address: u64, size: u64) -> bool {
        self.addresses.contains(&address) && size <= self.addresses.end - address
    }
}

impl Call<'_> {
    /// The space that an address is in, its address there, and the extent that may hold it.
    fn resolve(&self, space: Space, address: u64) -> (Space, u64, Extent) {
        let (head, launch) = (self.head(), &self.runner.launch);
        let (interface, offset) = (&launch.kernel.interface, address % WINDOW_SIZE);
        let (space, start, size) = match (space, address - offset) {
            (Space::Generic, SHARED_WINDOW) => (Space::Shared, head.shared.cast_const(), head.context.shared_bytes),
            (Space::Generic, LOCAL_WINDOW) => {
                (Space::Local, head.local.cast_const(), head.context.local_bytes * interface.layout.positions())
            }
            (Space::Generic, PARAM_WINDOW) => (Space::Param, head.context.params, interface.param_bytes),
            _ => {
                let addresses = launch.host.allocation(address).unwrap_or_default();
                return (Space::Global, address, Extent { addresses, shift: 0 });
            }
        };
        let window = address - offset;
        (
            space,
            offset,
            Extent { addresses: window..window + u64::from(size), shift: (start as u64).wrapping_sub(window) },
        )
    }

    /// Checks one lane's access, and returns its address in the engine. `known` is left as the extent that holds it.
    fn check(&self, access: Access, lane: usize, address: u64, known: &mut Extent) -> u64 {
        let (size, aligned) = (access.size.into(), address.is_multiple_of(access.align.into()));
        if !known.holds(address, size) || !aligned {
            let (space, there, extent) = self.resolve(access.space, address);
            let read_only = space == Space::Param && access.kind != AccessKind::Read;
            if !extent.holds(address, size) || !aligned || read_only {
                let inside = |offset| extent.holds(address.wrapping_add(offset), access.align.into());
                self.refuse(Access { space, ..access }, lane, there, inside);
            }
            if !matches!(self.runner.launch.kernel.interface.sites[self.site as usize].task, Task::Tally(_)) {
                self.runner.pay_tally_of(self.head, &extent.addresses);
            }
            *known = extent;
        }
        address.wrapping_add(known.shift)
    }

    /// Ends the launch for one lane's access. Of several fields, it blames the first whose offset is not `inside`.
    fn refuse(&self, access: Access, lane: usize, address: u64, inside: impl Fn(u64) -> bool) -> ! {
        let aligned = address.is_multiple_of(access.align.into());
        let mut offsets = (0..).zip(lanes_of(access.fields).map(|field| field as u64 * u64::from(access.align)));
        let (field, offset) = offsets.find(|&(_, offset)| !aligned || !inside(offset)).unwrap_or_default();
        let bad = BadAccess {
            kind: access.kind,
            space: access.space,
            address: address.wrapping_add(offset),
            size: access.align,
        };
        let kind = if aligned { FaultKind::OutOfBounds(bad) } else { FaultKind::Misaligned(bad) };
        Call { site: self.site + field, ..*self }.fail(lane, kind)
    }

    /// Lets the site pass accesses of `span` bytes that lie in `extent`.
    fn remember(&self, extent: &Extent, align: u32, span: u64) {
        let start = extent.addresses.start.next_multiple_of(align.into());
        let count = extent.addresses.end.checked_sub(start + span).map_or(0, |room| room / u64::from(align) + 1);
        // SAFETY: the workspace has bounds for each of the kernel's sites.
        unsafe { *Head::bounds(self.head, self.site) = Bounds { start, count, shift: extent.shift } };
    }

    /// See [`simgpu_abi::Task::Reject`].
    pub fn reject(&self, access: Access, window_bytes: u64) -> ! {
        let lane = self.lanes.trailing_zeros() as usize;
        let address = self.get(0, lane);
        self.refuse(access, lane, address, |offset| address + offset + u64::from(access.align) <= window_bytes)
    }

    pub fn locate_lanes(&self, access: Access) {
        let mut known = Extent::default();
        lanes_of(self.lanes)
            .for_each(|lane| self.set(0, lane, self.check(access, lane, self.get(0, lane), &mut known)));
        self.remember(&known, access.align, access.size.into());
    }

    pub fn locate_tally(&self, access: Access) {
        let mut known = Extent::default();
        lanes_of(self.lanes).for_each(|lane| _ = self.check(access, lane, self.get(0, lane), &mut known));
        if lanes_of(self.lanes).all(|lane| known.addresses.contains(&self.get(0, lane))) {
            known.shift = self.runner.tally(self.head, &known.addresses, access.size);
        } else {
            self.runner.pay_tallies(self.head);
        }
        self.remember(&known, access.align, access.size.into());
    }

    /// See [`simgpu_abi::Task::Probe`].
    pub fn probe(&self, address: u64, size: u32) {
        if let Some(addresses) = self.runner.launch.host.allocation(address) {
            self.runner.pay_tally_of(self.head, &addresses);
            self.remember(&Extent { addresses, shift: 0 }, size, size.into());
        }
    }

    /// See [`simgpu_abi::Task::Row`].
    pub fn locate_row(&self, access: Access, row: Row, first: u64, index: u32) -> u64 {
        let (size, stride) = (access.align as usize, row.stride.unsigned_abs() as usize);
        // Each row has a place of its own, since all are located before any is read.
        let copy = self.scratch() as u64 + (self.position as usize % MAX_LANES) as u64 * 2 * u64::from(MAX_ROW_STRIDE);
        let offset = |lane: usize| row.below().wrapping_add_signed(i64::from(row.stride) * lane as i64);
        let address = |lane: usize| match row.index_stride {
            0 => first.wrapping_add_signed(i64::from(row.stride) * lane as i64),
            step => {
                let moved = i64::from(index.wrapping_add_signed(step * lane as i32)) - i64::from(index);
                first.wrapping_add_signed(moved * i64::from(row.stride / step))
            }
        };

        let mut known = Extent::default();
        let mut places = [0; MAX_LANES];
        // With no stride, one lane stands for all.
        let lanes = || lanes_of(self.lanes).take(if stride == 0 { 1 } else { MAX_LANES });
        lanes().for_each(|lane| places[lane] = self.check(access, lane, address(lane), &mut known));
        let Some(start) = lanes().next().map(|lane| places[lane].wrapping_sub(offset(lane))) else { return copy };
        let span = row.span(access.size);
        self.remember(&known, access.align, span);

        // A store is masked, but a load reads the whole row.
        let reads = access.kind == AccessKind::Read;
        let regular = lanes().all(|lane| places[lane] == start.wrapping_add(offset(lane)));
        if regular && (!reads || known.holds(start.wrapping_sub(known.shift), span)) {
            return start;
        }
        let pieces = if access.fields == 0 { 1 } else { access.fields };
        for (lane, piece) in lanes().flat_map(|lane| lanes_of(pieces).map(move |piece| (lane, piece * size))) {
            let (from, to) = if reads {
                (places[lane], copy + offset(lane))
            } else {
                (self.scratch() as u64 + offset(lane), places[lane])
            };
            // SAFETY: one side was just checked, and the other is in the scratch, which has room for the widest rows.
            unsafe { (to as *mut u8).add(piece).copy_from_nonoverlapping((from as *const u8).add(piece), size) };
        }
        copy
    }

    /// See [`simgpu_abi::Thread::read`].
    pub fn read(&self, lane: usize, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
        let (space, mut there, mut extent) = self.resolve(Space::Generic, address);
        if space == Space::Local {
            let bytes = u64::from(self.head().context.local_bytes);
            let start = LOCAL_WINDOW + (u64::from(self.position) + lane as u64) * bytes;
            (there, extent.addresses) = (address.wrapping_sub(start) % WINDOW_SIZE, start..start + bytes);
        }
        if !extent.holds(address, into.len() as u64) {
            let size = into.len() as u32;
            return Err(FaultKind::OutOfBounds(BadAccess { kind: AccessKind::Read, space, address: there, size }));
        }
        // SAFETY: the extent holds these bytes, and the host keeps it mapped.
        unsafe {
            into.as_mut_ptr().copy_from_nonoverlapping(address.wrapping_add(extent.shift) as *const u8, into.len())
        };
        Ok(())
    }
}
