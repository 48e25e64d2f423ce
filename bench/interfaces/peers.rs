//! What the machine can do without simgpu, and a relay that makes it a distant one.

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::Times;

fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

/// Serves each connection to the address that it returns on a thread.
fn serve(serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || socket.set_nodelay(true).and_then(|()| serve(socket)));
        }
    });
    address
}

/// An address that leads to `server`, with half of `round_trip` added each way.
pub fn distant(server: &str, round_trip: Duration) -> String {
    let pass = move |mut from: TcpStream, mut to: TcpStream| {
        let (sender, receiver) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::spawn(move || {
            for (due, bytes) in receiver {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                to.write_all(&bytes)?;
            }
            to.shutdown(Shutdown::Write)
        });
        let mut buffer = vec![0; 1 << 20];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + round_trip / 2, buffer[..count].to_vec()));
        }
    };
    let server = server.to_owned();
    serve(move |client| {
        let server = connect(&server);
        let (requests, onward) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || pass(requests, onward));
        pass(server, client);
        Ok(())
    })
}

/// A bare socket, along `route`. Its reader fills a buffer of the same size, as a copy must.
pub fn socket(route: impl Fn(&str) -> String, large: usize) -> Times {
    let mut times = Times::default();
    for (what, bytes) in [("launch and wait", 1), ("large copy in", large)] {
        let mut near = connect(&route(&serve(move |mut far| {
            let mut buffer = vec![0; bytes];
            loop {
                far.read_exact(&mut buffer)?;
                far.write_all(&[0])?;
            }
        })));
        let data = vec![1; bytes];
        times.add(what, 1, || near.write_all(&data).and_then(|()| near.read_exact(&mut [0])).unwrap());
    }
    times
}

pub fn memcpy(large: usize) -> Times {
    let (from, mut to, mut times) = (vec![1_u8; large], vec![0; large], Times::default());
    times.add("large copy in", 1, || black_box(&mut to).copy_from_slice(&from));
    times
}
