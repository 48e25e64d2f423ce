//! Checked access to every state space.

#![allow(unsafe_code)]

use std::cell::RefCell;

use simgpu_abi::{
    AccessKind, BadAccess, Dim3, FaultKind, LOCAL_MARGIN, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WINDOW_SIZE,
};

use super::Launch;
use crate::{AtomicOp, Pure, Round, Space, Type, eval};

const WINDOWS: [(Space, u64); 3] =
    [(Space::Shared, SHARED_WINDOW), (Space::Local, LOCAL_WINDOW), (Space::Param, PARAM_WINDOW)];

/// Where `space` starts among the generic addresses.
pub fn window(space: Space) -> u64 {
    WINDOWS.iter().find(|window| window.0 == space).map_or(0, |window| window.1)
}

/// What one thread can reach.
pub struct Memory<'m> {
    pub launch: &'m Launch<'m>,
    pub block: Dim3,
    pub thread: Dim3,
    pub shared: &'m RefCell<Vec<u8>>,
    pub local: RefCell<&'m mut [u8]>,
}

fn resolve(kind: AccessKind, space: Space, address: u64, size: usize) -> BadAccess {
    if space == Space::Generic && (LOCAL_WINDOW - LOCAL_MARGIN..LOCAL_WINDOW).contains(&address) {
        return BadAccess { kind, space: Space::Local, address: address % WINDOW_SIZE, size: size as u32 };
    }
    let within = WINDOWS.into_iter().find(|&(_, start)| address.wrapping_sub(start) < WINDOW_SIZE);
    let (space, start) = if space == Space::Generic { within.unwrap_or((Space::Global, 0)) } else { (space, 0) };
    BadAccess { kind, space, address: address - start, size: size as u32 }
}

impl Memory<'_> {
    /// Checks an access that need not be aligned, and lends its bytes to `act`.
    fn touch<T>(&self, access: BadAccess, act: impl FnOnce(&mut [u8]) -> T) -> Result<T, FaultKind> {
        let (start, size) = (access.address as usize, access.size as usize);
        let range = start..start.saturating_add(size);
        let done = match access.space {
            Space::Shared => self.shared.borrow_mut().get_mut(range).map(act),
            Space::Local => self.local.borrow_mut().get_mut(range).map(act),
            Space::Param => {
                let bytes = self.launch.config.params.get(range).filter(|_| access.kind == AccessKind::Read);
                bytes.map(|bytes| act(&mut bytes.to_vec()))
            }
            Space::Global | Space::Generic => {
                let allocation = self.launch.host.allocation(access.address);
                allocation.filter(|allocation| range.end as u64 <= allocation.end).map(|_| {
                    // SAFETY: the bytes are in an allocation, which `Host` keeps mapped and writable during a launch.
                    // The interpreter has one thread, and holds one such slice at a time.
                    act(unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(start), size) })
                })
            }
        };
        done.ok_or(FaultKind::OutOfBounds(access))
    }

    fn aligned<T>(&self, access: BadAccess, act: impl FnOnce(&mut [u8]) -> T) -> Result<T, FaultKind> {
        if !access.address.is_multiple_of(access.size.into()) {
            return Err(FaultKind::Misaligned(access));
        }
        self.touch(access, act)
    }

    pub fn load(&self, space: Space, address: u64, ty: Type, count: usize) -> Result<Vec<u64>, FaultKind> {
        let size = ty.bytes() as usize;
        self.aligned(resolve(AccessKind::Read, space, address, size * count), |bytes| {
            bytes.chunks(size).map(decode).collect()
        })
    }

    pub fn store(&self, space: Space, address: u64, ty: Type, values: &[u64]) -> Result<(), FaultKind> {
        let size = ty.bytes() as usize;
        self.aligned(resolve(AccessKind::Write, space, address, size * values.len()), |bytes| {
            bytes.chunks_mut(size).zip(values).for_each(|(bytes, &value)| encode(bytes, value));
        })
    }

    /// `args` are the address and the operands. It gives the old value.
    pub fn atomic(&self, space: Space, op: AtomicOp, ty: Type, args: &[u64]) -> Result<u64, FaultKind> {
        let access = resolve(AccessKind::Atomic, space, args[0], ty.bytes() as usize);
        let flushes = ty == Type::B32 && access.space == Space::Global;
        let flush = |bits: u64| if flushes && bits & 0x7f80_0000 == 0 { bits & 0x8000_0000 } else { bits };
        self.aligned(access, |bytes| {
            let (old, operand) = (decode(bytes), args[1]);
            let combine = |op| eval(op, ty, ty, [old, operand, 0]);
            let new = match op {
                AtomicOp::Add => combine(Pure::Add),
                AtomicOp::Min(sign) => combine(Pure::Min(sign)),
                AtomicOp::Max(sign) => combine(Pure::Max(sign)),
                AtomicOp::And => old & operand,
                AtomicOp::Or => old | operand,
                AtomicOp::Xor => old ^ operand,
                AtomicOp::Exchange => operand,
                AtomicOp::CompareSwap if old == operand => args[2],
                AtomicOp::CompareSwap => old,
                AtomicOp::Increment if old >= operand => 0,
                AtomicOp::Increment => old + 1,
                AtomicOp::Decrement if old == 0 || old > operand => operand,
                AtomicOp::Decrement => old - 1,
                AtomicOp::FAdd => flush(eval(Pure::FAdd(Round::Nearest), ty, ty, [flush(old), flush(operand), 0])),
            };
            encode(bytes, new);
            old
        })
    }
}

fn decode(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn encode(bytes: &mut [u8], value: u64) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
}

impl simgpu_abi::Thread for Memory<'_> {
    fn block(&self) -> Dim3 {
        self.block
    }

    fn thread(&self) -> Dim3 {
        self.thread
    }

    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
        self.touch(resolve(AccessKind::Read, Space::Generic, address, into.len()), |bytes| into.copy_from_slice(bytes))
    }
}
