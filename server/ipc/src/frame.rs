//! Protobuf messages on a byte stream, each after its length as four little-endian bytes.

use std::io::{self, Read};

use prost::Message;
use prost::bytes::{Buf, BufMut, Bytes, BytesMut};
use simgpu_proto::Weigh;

const HEADER_BYTES: usize = 4;
/// Room for the largest module, description or compiled kernel.
pub const MAX_BYTES: usize = 256 << 20;
/// What the lists of a child's message may take once decoded: two million kernels, or a profile of 700,000 lines.
const MAX_LIST_BYTES: usize = 256 << 20;
/// No message this short has lists near that limit.
const UNWEIGHED_BYTES: usize = 64 << 10;
/// A buffer that has held more than this is given back, and not kept for the next message.
pub const KEPT_BYTES: usize = 4 << 20;
/// The least that a read asks for, so that one system call takes a whole batch.
const READ_BYTES: usize = 16 << 10;

pub fn encode(message: &impl Message, into: &mut BytesMut) {
    let length = message.encoded_len();
    into.reserve(HEADER_BYTES + length);
    into.put_u32_le(u32::try_from(length).unwrap_or(u32::MAX));
    message.encode_raw(into);
}

/// Takes the first message out of `buffer` if all of it is there, and otherwise makes room to read more.
pub fn decode<M: Message + Default>(buffer: &mut BytesMut) -> io::Result<Option<M>> {
    Ok(take(buffer)?.map(M::decode).transpose()?)
}

/// Like [`decode`], for what a child says. The message has bounded lists, and keeps no part of `buffer` alive.
pub fn decode_untrusted<M: Message + Default + Weigh>(buffer: &mut BytesMut) -> io::Result<Option<M>> {
    let Some(message) = take(buffer)? else { return Ok(None) };
    if message.len() > UNWEIGHED_BYTES {
        let bytes = M::weigh(&message).ok_or_else(|| invalid("a message is garbled".to_owned()))?;
        if bytes > MAX_LIST_BYTES {
            return Err(invalid(format!("a message's lists would take {bytes} bytes, which is too much")));
        }
    }
    Ok(Some(M::decode(&message[..])?))
}

fn invalid(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

fn take(buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
    let length = buffer.first_chunk().map_or(0, |header| u32::from_le_bytes(*header) as usize);
    if length > MAX_BYTES {
        return Err(invalid(format!("a message of {length} bytes is too large")));
    }
    if buffer.len() < HEADER_BYTES + length {
        buffer.reserve((HEADER_BYTES + length - buffer.len()).max(READ_BYTES));
        return Ok(None);
    }
    buffer.advance(HEADER_BYTES);
    let message = buffer.split_to(length).freeze();
    if length > KEPT_BYTES {
        *buffer = buffer[..].into();
    }
    Ok(Some(message))
}

/// Reads messages with blocking calls.
pub struct Reader<R> {
    source: R,
    scratch: Box<[u8]>,
    buffer: BytesMut,
}

impl<R: Read> Reader<R> {
    pub fn new(source: R) -> Self {
        Self { source, scratch: vec![0; 4 * READ_BYTES].into(), buffer: BytesMut::new() }
    }

    /// What has been read beyond the last message.
    pub fn take_unread(&mut self) -> BytesMut {
        self.buffer.split()
    }

    /// The next message, or `None` at the end of the stream.
    pub fn receive<M: Message + Default>(&mut self) -> io::Result<Option<M>> {
        loop {
            if let Some(message) = decode(&mut self.buffer)? {
                return Ok(Some(message));
            }
            match self.source.read(&mut self.scratch) {
                Ok(0) => return Ok(None),
                Ok(count) => self.buffer.extend_from_slice(&self.scratch[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

#[test]
fn a_message_is_decoded_only_when_whole_and_of_a_sane_size() {
    let mut whole = BytesMut::new();
    encode(&"a message".to_owned(), &mut whole);
    let mut buffer = whole.split_to(whole.len() - 1);
    assert_eq!(decode::<String>(&mut buffer).unwrap(), None);
    buffer.extend_from_slice(&whole);
    assert_eq!(decode::<String>(&mut buffer).unwrap().unwrap(), "a message");
    buffer.put_u32_le(u32::MAX);
    assert!(decode::<String>(&mut buffer).is_err());
}
