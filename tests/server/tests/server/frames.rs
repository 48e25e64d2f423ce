//! HTTP/2 by hand, for calls that a real client would not make. Calls are numbered from zero.

use std::io::{Read, Write};
use std::net::TcpStream;

use simgpu_server_tests::PATIENCE;

/// With empty settings.
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const PING: u8 = 6;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// The headers of a call, in HPACK. Each value is shorter than 127 bytes.
pub fn head(method: &str, token: &str, more: &[(&str, &str)]) -> Vec<u8> {
    const POST_OVER_HTTP: [u8; 2] = [0x83, 0x86];
    let (path, bearer) = (format!("/{method}"), format!("Bearer {token}"));
    let fields = [&[(":path", path.as_str()), ("authorization", bearer.as_str())], more].concat();
    let fields = fields.into_iter().flat_map(|(name, value)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    });
    POST_OVER_HTTP.into_iter().chain(fields).collect()
}

pub fn call(number: u32, head: &[u8]) -> Vec<u8> {
    frame(HEADERS, END_HEADERS, 2 * number + 1, head)
}

pub fn body(number: u32, part: &[u8]) -> Vec<u8> {
    frame(DATA, 0, 2 * number + 1, part)
}

pub fn whole_body(number: u32, body: &[u8]) -> Vec<u8> {
    frame(DATA, END_STREAM, 2 * number + 1, body)
}

/// Returns once the daemon has taken up all that was sent before, and checks that it has ended no call.
pub fn ping(mut socket: &TcpStream) {
    // The first may be answered as it is read, ahead of calls that came with it.
    for _ in 0..2 {
        socket.write_all(&frame(PING, 0, 0, &[0; 8])).unwrap();
        for (kind, flags) in read(socket).take_while(|(kind, _)| *kind != PING) {
            assert!(kind != RST_STREAM && !is_refusal(kind, flags));
        }
    }
}

/// Waits for a call to be answered with a status alone.
pub fn next_refusal(socket: &TcpStream) {
    assert!(read(socket).any(|(kind, flags)| is_refusal(kind, flags)));
}

pub fn next_reset(socket: &TcpStream) {
    assert!(read(socket).any(|(kind, _)| kind == RST_STREAM));
}

fn is_refusal(kind: u8, flags: u8) -> bool {
    (kind, flags) == (HEADERS, END_HEADERS | END_STREAM)
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// The kind and the flags of each frame that comes.
fn read(mut socket: &TcpStream) -> impl Iterator<Item = (u8, u8)> {
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    std::iter::repeat_with(move || {
        let mut head = [0; 9];
        socket.read_exact(&mut head).unwrap();
        socket.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()]).unwrap();
        (head[3], head[4])
    })
}
