//! A TCP proxy that breaks its connections as it is told.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;

/// What becomes of one connection.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Pass,
    /// After this many bytes to the daemon, or from it.
    CutUp(u64, Cut),
    CutDown(u64, Cut),
    /// The first call is answered with this HTTP status.
    Refuse(u16),
    /// After this many of the daemon's DATA frames, the client is told that the last one's stream was reset.
    ResetStream(u32),
    /// Likewise, that the connection takes no more calls.
    GoAway(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Close,
    Reset,
    /// The daemon is not told.
    ClientOnly,
    /// Nobody is told.
    Silent,
}

/// It stops listening when dropped.
pub struct Proxy {
    pub address: String,
    shared: Arc<Shared>,
}

struct Shared {
    plan: Mutex<Plan>,
    /// The client's end of each connection, and whatever must stay open.
    clients: Mutex<Vec<TcpStream>>,
    kept: Mutex<Vec<TcpStream>>,
    connections: AtomicUsize,
    stopped: AtomicBool,
}

/// The daemon's address, and the fate of each connection by its number.
type Plan = (String, Box<dyn FnMut(usize) -> Fate + Send>);

impl Proxy {
    pub fn start(daemon: &str, fates: impl FnMut(usize) -> Fate + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (clients, kept, connections, stopped) = Default::default();
        let plan: Plan = (daemon.to_owned(), Box::new(fates));
        let shared = Arc::new(Shared { plan: Mutex::new(plan), clients, kept, connections, stopped });
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst)) {
                let (daemon, fates) = &mut *shared.plan.lock().unwrap();
                let (daemon, fate) = (daemon.clone(), fates(shared.connections.fetch_add(1, SeqCst)));
                shared.clients.lock().unwrap().push(client.try_clone().unwrap());
                let shared = shared.clone();
                thread::spawn(move || shared.serve(&client, &daemon, fate));
            }
        });
        proxy
    }

    /// Every kind of break, at offsets from a byte to `most`.
    pub fn cutting(daemon: &str, seed: u64, most: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self::start(daemon, move |number| {
            // The first fall in the opening of the session.
            let scale = if number < 3 { 600 } else { most >> random.choice([0, 0, 3, 6, 9]).unwrap() };
            let offset = random.u64(..=scale);
            let cut = random.choice([Cut::Close, Cut::Reset, Cut::ClientOnly]).unwrap();
            match random.u32(..16) {
                0 => Fate::Refuse(random.u16(502..=504)),
                1 => Fate::ResetStream(random.u32(1..40)),
                2 => Fate::GoAway(random.u32(1..40)),
                3..10 => Fate::CutUp(offset, cut),
                _ => Fate::CutDown(offset, cut),
            }
        })
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }

    /// Cuts every connection, and treats the next ones like this.
    pub fn switch(&self, daemon: &str, fate: Fate) {
        *self.shared.plan.lock().unwrap() = (daemon.to_owned(), Box::new(move |_| fate));
        self.shared.clients.lock().unwrap().drain(..).for_each(|client| _ = client.shutdown(Shutdown::Both));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
        self.switch("", Fate::Pass);
    }
}

impl Shared {
    fn serve(&self, client: &TcpStream, daemon: &str, fate: Fate) -> io::Result<()> {
        client.set_nodelay(true)?;
        if let Fate::Refuse(status) = fate {
            return refuse(client, status);
        }
        let daemon = &TcpStream::connect(daemon).inspect_err(|_| _ = client.shutdown(Shutdown::Both))?;
        daemon.set_nodelay(true)?;
        let over = AtomicBool::new(false);
        let end = |cut| {
            if over.swap(true, SeqCst) {
                return;
            }
            let closed: &[_] = match cut {
                Cut::Close => &[client, daemon],
                Cut::ClientOnly => &[client],
                Cut::Silent => &[],
                Cut::Reset => {
                    for socket in [client, daemon] {
                        // Closing it then sends a reset, once its reader has let go.
                        let _ = rustix::net::sockopt::set_socket_linger(socket, Some(Duration::ZERO));
                        let _ = socket.shutdown(Shutdown::Read);
                    }
                    let peer = client.peer_addr().ok();
                    return self.clients.lock().unwrap().retain(|other| other.peer_addr().ok() != peer);
                }
            };
            self.kept.lock().unwrap().extend(daemon.try_clone());
            closed.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        };
        let relay = |mut from: &TcpStream, mut to: &TcpStream, mut left: u64, cut| {
            let mut data = vec![0; 64 << 10];
            while let Ok(count @ 1..) = from.read(&mut data) {
                let count = (count as u64).min(left);
                if over.load(SeqCst) || to.write_all(&data[..count as usize]).is_err() {
                    break;
                }
                left -= count;
                if left == 0 {
                    return end(cut);
                }
            }
            end(Cut::Close);
        };
        thread::scope(|scope| {
            scope.spawn(|| match fate {
                Fate::CutUp(offset, cut) => relay(client, daemon, offset, cut),
                _ => relay(client, daemon, u64::MAX, Cut::Close),
            });
            match fate {
                Fate::CutDown(offset, cut) => return relay(daemon, client, offset, cut),
                Fate::ResetStream(frames) => {
                    _ = interject(daemon, client, frames, |id| frame(RST_STREAM, 0, id, &[0, 0, 0, 2]))
                }
                Fate::GoAway(frames) => {
                    _ = interject(daemon, client, frames, |_| frame(GOAWAY, 0, 0, &[127, 255, 255, 255, 0, 0, 0, 0]))
                }
                _ => {}
            }
            relay(daemon, client, u64::MAX, Cut::Close);
        });
        Ok(())
    }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A whole frame, with its kind and its stream.
fn read_frame(mut from: &TcpStream) -> io::Result<(u8, u32, Vec<u8>)> {
    let mut frame = vec![0; 9];
    from.read_exact(&mut frame)?;
    frame.resize(9 + u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize, 0);
    from.read_exact(&mut frame[9..])?;
    Ok((frame[3], u32::from_be_bytes(frame[5..9].try_into().unwrap()), frame))
}

fn interject(daemon: &TcpStream, mut client: &TcpStream, mut frames: u32, extra: fn(u32) -> Vec<u8>) -> io::Result<()> {
    loop {
        let (kind, stream, frame) = read_frame(daemon)?;
        client.write_all(&frame)?;
        frames -= u32::from(kind == DATA);
        if frames == 0 {
            return client.write_all(&extra(stream));
        }
    }
}

/// Answers every call as a proxy does that has no daemon.
fn refuse(mut client: &TcpStream, status: u16) -> io::Result<()> {
    const PREFACE_BYTES: usize = 24;
    const END_STREAM_AND_HEADERS: u8 = 5;
    client.write_all(&frame(SETTINGS, 0, 0, &[]))?;
    client.read_exact(&mut [0; PREFACE_BYTES])?;
    // HPACK: the name `:status`, and a value of three bytes.
    let head = [&[8, 3], status.to_string().as_bytes()].concat();
    loop {
        if let (HEADERS, stream, _) = read_frame(client)? {
            client.write_all(&frame(HEADERS, END_STREAM_AND_HEADERS, stream, &head))?;
        }
    }
}
