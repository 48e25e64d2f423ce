//! What an address points to.

use std::ops::Range;

use simgpu::{CudaCode, Result};

use super::owner::Thing;
use crate::abi::{In, Out, invalid};
use crate::exports::exports;
use crate::report::unsupported;
use crate::runtime::Call;
use crate::runtime::memory::cudaPointerGetAttributes;
use crate::state::Gpus;

exports![cuPointerGetAttribute, cuPointerGetAttributes, cuMemGetAddressRange_v2];

// `cudaMemoryType`. The driver's numbers for the first two agree, and it counts managed memory as the device's.
const HOST: u32 = 1;
const DEVICE: u32 = 2;
const MANAGED: u32 = 3;

/// `cudaPointerAttributes`.
#[derive(Default)]
#[repr(C)]
pub struct Attributes {
    pub kind: u32,
    pub ordinal: i32,
    pub on_device: u64,
    pub on_host: u64,
    pub reserved: [u64; 8],
}

/// All is zero for an address that CUDA does not know.
#[derive(Default)]
struct Pointee {
    attributes: Attributes,
    addresses: Range<u64>,
    context: usize,
}

fn pointee(call: Call, address: u64) -> Result<Option<Pointee>> {
    let Some(found) = Gpus::get()?.memory.find(address) else { return Ok(None) };
    let attributes = Out::<Attributes>::catch(|into| cudaPointerGetAttributes(call, Out(into.0.cast()), address))?;
    let thing = if attributes.kind == HOST { Thing::HostMemory } else { Thing::Memory };
    let context = thing(found.addresses.start).owner(attributes.ordinal)?;
    Ok(Some(Pointee { attributes, addresses: found.addresses, context }))
}

impl Pointee {
    /// Answers a `CUpointer_attribute`, each of which has its own size.
    fn answer(&self, attribute: u32, into: &Out<u8>) -> Result<()> {
        let Attributes { kind, ordinal, on_device, on_host, .. } = self.attributes;
        let (int, long) =
            (|value: u32| into.set_bytes(&value.to_ne_bytes()), |value: u64| into.set_bytes(&value.to_ne_bytes()));
        // Callers give a `bool` or an `int` for these, so only the first byte is surely there.
        let flag = |value: bool| into.set_bytes(&[value.into()]);
        const READ_AND_WRITE: u32 = 3;
        match attribute {
            1 => long(self.context as u64),
            2 => int(if kind == MANAGED { DEVICE } else { kind }),
            3 => long(on_device),
            4 => long(on_host),
            // Whether copies are synchronous, can be shared between processes, and can reach other hardware.
            6 | 10 | 15 | 21 => flag(false),
            8 => flag(kind == MANAGED),
            9 => int(ordinal as u32),
            11 | 19 => long(self.addresses.start),
            12 | 18 => long(self.addresses.end - self.addresses.start),
            13 => flag(kind != 0),
            // The kinds of handle that it can be exported as, and its pool.
            14 | 17 => long(0),
            16 => int(if on_device == 0 { 0 } else { READ_AND_WRITE }),
            // It is in no locality domain.
            22 => int(u32::MAX),
            5 | 7 | 20 => Err(unsupported(&format!("pointer attribute {attribute}"))),
            _ => Err(invalid(format!("there is no pointer attribute {attribute}"))),
        }
    }
}

fn cuPointerGetAttribute(call: Call, value: Out<u8>, attribute: u32, address: u64) -> Result<()> {
    let pointee = pointee(call, address)?.ok_or_else(|| invalid(format!("{address:#x} is not memory of CUDA's")))?;
    match (attribute, pointee.attributes.on_device, pointee.attributes.on_host) {
        (3, 0, _) | (4, _, 0) => Err(invalid(format!("{address:#x} is not mapped on that side"))),
        _ => pointee.answer(attribute, &value),
    }
}

fn cuPointerGetAttributes(call: Call, count: u32, ids: In<u32>, values: In<Out<u8>>, address: u64) -> Result<()> {
    let pointee = pointee(call, address)?.unwrap_or_default();
    let mut asked = ids.slice(count as usize)?.iter().zip(values.slice(count as usize)?);
    asked.try_for_each(|(&attribute, value)| pointee.answer(attribute, value))
}

fn cuMemGetAddressRange_v2(call: Call, start: Out<u64>, bytes: Out<u64>, address: u64) -> Result<()> {
    call.context()?;
    let found = Gpus::get()?.memory.find(address);
    let found = found.ok_or_else(|| CudaCode::SymbolNotFound.error(format!("{address:#x} is in no allocation")))?;
    start.offer(found.addresses.start);
    bytes.offer(found.bytes());
    Ok(())
}
