//! Protobuf for tonic, with a bound on the memory that decoding one message takes.

use std::any::TypeId;

use prost::Message;
use prost::bytes::Buf;
use tonic::Status;
use tonic::codec::{DecodeBuf, Decoder};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

use crate::v1::{AttachRequest, SubmitJobRequest};
use crate::weight::take_field;
use crate::wire::MAX_FIELDS;

#[derive(Default)]
pub struct Codec<T, U>(ProstCodec<T, U>);

impl<T: Message + 'static, U: Message + Default + 'static> tonic::codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Bounded<U>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        Bounded(self.0.decoder())
    }
}

pub struct Bounded<U>(ProstDecoder<U>);

impl<U: Message + Default + 'static> Decoder for Bounded<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        // Lists are found only at the top of a request, but for a batch's commands and a job's launches.
        let nested = [TypeId::of::<AttachRequest>(), TypeId::of::<SubmitJobRequest>()];
        let depth = if nested.contains(&TypeId::of::<U>()) { 2 } else { 0 };
        // A field takes two bytes at least, so a short message is not read twice.
        if message.remaining() > 2 * MAX_FIELDS && count_fields(message.chunk(), depth) > MAX_FIELDS {
            return Err(Status::out_of_range(format!("a message has at most {MAX_FIELDS} fields; send it in parts")));
        }
        self.0.decode(message)
    }
}

/// Counts down to `depth` levels of nesting, and stops at the limit or where decoding will fail.
fn count_fields(mut message: &[u8], depth: u32) -> usize {
    let mut count = 0;
    while count <= MAX_FIELDS
        && let Some((_, contents)) = take_field(&mut message)
    {
        count += 1 + if depth > 0 { count_fields(contents, depth - 1) } else { 0 };
    }
    // A nested message that overruns its length is decoded before that is noticed.
    count + message.len() / 2
}
