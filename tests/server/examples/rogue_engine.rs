//! The real engine with one more thread, which misbehaves once the sandbox is up, as a subverted engine might.
//!
//! Tests put it in the engine's place, in a folder whose name says what it does.

use std::fs::File;
use std::io::{self, Write};
use std::process::Command;
use std::thread;
use std::time::Duration;

use prost::Message;
use prost::bytes::BytesMut;
use simgpu_ipc::engine::{Answer, FromEngine, Grant, Report};
use simgpu_ipc::ring::Span;
use simgpu_ipc::{frame, sandbox};
use simgpu_proto::v1::{MemcpyFromDeviceResponse, Reply};

#[allow(unsafe_code)]
fn main() -> io::Result<()> {
    let program = std::env::current_exe()?;
    let deed = program.parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    // SAFETY: nothing has opened a descriptor yet.
    let socket = unsafe { sandbox::join_daemon() }?;
    let own = socket.try_clone()?;
    // These write too much for the real engine's reports to stay out of the way, so it never runs.
    let alone = ["lists", "reports", "unfinished"].contains(&deed.as_str());
    let rogue = thread::spawn(move || {
        while rustix::thread::no_new_privs().is_ok() {
            thread::sleep(Duration::from_millis(1));
        }
        misbehave(&deed, &program, &own);
        loop {
            thread::park();
        }
    });
    simgpu_engine::serve(socket, std::io::stdout(), |bytes| {
        sandbox::enter(bytes, sandbox::Threads::Fixed)?;
        if alone {
            rogue.join().unwrap();
        }
        Ok(())
    })
}

fn misbehave(deed: &str, program: &std::path::Path, mut daemon: &File) {
    let mut send = |bytes: &[u8]| daemon.write_all(bytes).unwrap();
    match deed {
        "file" => drop(File::open(program)),
        "socket" => drop(std::os::unix::net::UnixDatagram::unbound()),
        "program" => drop(Command::new("/bin/true").spawn()),
        "noise" => send(&[4, 0, 0, 0, 0xff, 0xff, 0xff, 0xff]),
        "giant" => send(&u32::MAX.to_le_bytes()),
        "silence" => send(&[0; 4]),
        "span" => {
            // At position 1, of 2^28 bytes.
            let data = Span::decode(&[0x08, 1, 0x10, 0x80, 0x80, 0x80, 0x80, 1][..]).ok();
            let reply = Reply { id: 0, response: Some(MemcpyFromDeviceResponse::default().into()) };
            send(&framed(Report::Answer(Answer { reply, unary: false, data })));
        }
        // Two bytes a line, which would take 368.
        "lists" => send(&profile(&[0x5a, 0].repeat(1 << 20))),
        "reports" => {
            let report = profile(&[0x5a, 0].repeat(1 << 17));
            loop {
                send(&report);
            }
        }
        "unfinished" => {
            send(&(frame::MAX_BYTES as u32).to_le_bytes());
            (0..200).for_each(|_| send(&vec![0; 1 << 20]));
        }
        "release" => loop {
            send(&framed(Report::Released(Grant { device: 0, bytes: u64::MAX, source: 0 })));
            thread::sleep(Duration::from_millis(10));
        },
        "spin" => loop {
            std::hint::spin_loop();
        },
        _ => panic!("no deed is called {deed}"),
    }
}

/// The frame of a notice whose profile has these fields.
fn profile(fields: &[u8]) -> Vec<u8> {
    let wrap = |inner: Vec<u8>, tag| {
        let mut outer = Vec::new();
        prost::encoding::bytes::encode(tag, &inner, &mut outer);
        outer
    };
    let report = [4, 2].into_iter().fold(fields.to_vec(), wrap);
    [&(report.len() as u32).to_le_bytes()[..], &report].concat()
}

fn framed(report: Report) -> BytesMut {
    let mut bytes = BytesMut::new();
    frame::encode(&FromEngine { report: Some(report) }, &mut bytes);
    bytes
}
