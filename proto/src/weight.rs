//! What a message will take once it is decoded, found before that. Two bytes can stand for a list's item of hundreds.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

pub trait Weigh: Sized {
    /// What one field of this message adds to lists and boxes, or `None` if it is garbled.
    fn weigh_field(tag: u32, contents: &[u8]) -> Option<usize>;

    /// The memory of an encoded message's lists and boxes, without its text and data. `None` if it is garbled.
    fn weigh(mut message: &[u8]) -> Option<usize> {
        let mut bytes = 0;
        while !message.is_empty() {
            let (tag, contents) = take_field(&mut message)?;
            bytes += Self::weigh_field(tag, contents)?;
        }
        Some(bytes)
    }
}

/// The first field's tag, and its contents if it has a length. A garbled one is left where it is.
pub(crate) fn take_field<'a>(message: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let mut rest = *message;
    let (tag, kind) = decode_key(&mut rest).ok()?;
    let mut field = rest;
    skip_field(kind, tag, &mut rest, DecodeContext::default()).ok()?;
    *message = rest;
    let has_length = kind == WireType::LengthDelimited && decode_varint(&mut field).is_ok();
    Some((tag, if has_length { &field[..field.len() - rest.len()] } else { &[] }))
}

include!(concat!(env!("OUT_DIR"), "/weights.rs"));

#[test]
fn lists_are_weighed_at_any_depth_and_data_is_not() {
    use prost::Message;

    use crate::v1::{Kernel, LoadModuleResponse, Param, Patch, ReadChangesResponse, Reply};

    let weigh = |response| Reply::weigh(&Reply { id: 1, response: Some(response) }.encode_to_vec());
    let kernel = Kernel { params: vec![Param::default(); 5], ..Default::default() };
    let module = LoadModuleResponse { kernels: vec![kernel; 3], ..Default::default() };
    let patches = vec![Patch { data: module.encode_to_vec().into(), ..Default::default() }];
    assert_eq!(weigh(module.into()), Some(3 * size_of::<Kernel>() + 15 * size_of::<Param>()));
    assert_eq!(weigh(ReadChangesResponse { patches, next_address: 0 }.into()), Some(size_of::<Patch>()));
    // A kernel of two bytes, whose parameter claims two more.
    assert_eq!(LoadModuleResponse::weigh(&[0x1a, 2, 0x12, 2, 0x08, 1]), None);
}
