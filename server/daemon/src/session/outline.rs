//! What the daemon needs of a module's description. A compile process wrote that, and decoding all of it could take
//! fifteen times its size, so it is read an item at a time.

use serde::Deserialize;
use simgpu_abi::{Dim3, Param, Pointer, VariableKind};
use simgpu_proto::{CudaCode, Error};

use super::commands::footprint;
use crate::meter::Charge;

/// What a name takes beyond its text, with the allocator's least block.
const NAME_BYTES: u64 = 64;

#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    pub kernels: Vec<String>,
    pub constant_bytes: u64,
    /// What all the variables take of a card.
    pub device_bytes: u64,
}

/// The fields of a `KernelInfo` that follow its parameters.
type KernelTail<'a> = ([u32; 4], Option<u32>, Option<Dim3>, Option<&'a str>, Option<(u32, &'a str)>);

impl Outline {
    /// Reads a `ModuleInfo` in postcard's encoding. `charge` grows by each name before that is kept.
    pub fn read(encoded: &[u8], charge: &mut Charge) -> Result<Self, Error> {
        let (mut items, mut outline) = (Items(encoded), Self::default());
        let _target: u32 = items.take()?;
        for _ in 0..items.take::<usize>()? {
            let name: &str = items.take()?;
            charge.grow(NAME_BYTES + name.len() as u64)?;
            outline.kernels.push(name.to_owned());
            items.skip_list::<Param>()?;
            items.take::<KernelTail<'_>>()?;
        }
        for _ in 0..items.take::<usize>()? {
            let (_name, kind, size, _align, _initial): (&str, VariableKind, u64, u32, &[u8]) = items.take()?;
            items.skip_list::<Pointer>()?;
            outline.device_bytes = outline.device_bytes.saturating_add(footprint(size));
            if kind == VariableKind::Constant {
                outline.constant_bytes = outline.constant_bytes.saturating_add(size);
            }
        }
        Ok(outline)
    }
}

struct Items<'a>(&'a [u8]);

impl<'a> Items<'a> {
    fn take<T: Deserialize<'a>>(&mut self) -> Result<T, Error> {
        let (item, rest) = postcard::take_from_bytes(self.0)
            .map_err(|error| CudaCode::Unknown.error(format!("the compiler's answer is garbled: {error}")))?;
        self.0 = rest;
        Ok(item)
    }

    fn skip_list<T: Deserialize<'a>>(&mut self) -> Result<(), Error> {
        (0..self.take::<usize>()?).try_for_each(|_| self.take::<T>().map(drop))
    }
}

#[test]
fn an_outline_follows_the_description_and_stops_where_its_charge_does() {
    use simgpu_abi::{Feature, KernelInfo, ModuleInfo, ParamKind, Variable};

    let kernel = |name: &str| KernelInfo {
        name: name.to_owned(),
        params: vec![Param { offset: 300, size: 8, kind: ParamKind::Float }; 2],
        param_bytes: 308,
        static_shared_bytes: 1000,
        local_bytes: 2000,
        registers: 200,
        max_threads: Some(256),
        required_block: Some([256, 2, 3]),
        unsupported: Some("why".to_owned()),
        feature: Some(Feature { capability: 13, what: "doubles".to_owned() }),
    };
    let pointers = vec![Pointer { offset: 200, variable: 1, addend: -1, bytes: 0..8 }];
    let variable = |kind, size| Variable {
        name: "v".to_owned(),
        kind,
        size,
        align: 8,
        initial: vec![255; 300],
        pointers: pointers.clone(),
    };
    let variables = vec![variable(VariableKind::Global, 1024), variable(VariableKind::Constant, 300)];
    let info = ModuleInfo { target: 35, kernels: vec![kernel("a"), kernel("b")], variables };
    let encoded = postcard::to_stdvec(&info).unwrap();
    let read = |encoded, room| Outline::read(encoded, &mut Charge::on([&crate::access::limit(room, "it", "bytes")]));

    let expected = Outline { kernels: vec!["a".into(), "b".into()], constant_bytes: 300, device_bytes: 1536 };
    assert_eq!(read(&encoded, 1000), Ok(expected));
    assert!(read(&encoded, 100).unwrap_err().message.contains("its limit"));
    assert!(read(&encoded[..encoded.len() - 1], 1000).unwrap_err().message.contains("garbled"));
}
