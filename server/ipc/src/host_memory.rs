//! The pages of managed and pinned memory, which an engine shares with a client on the same machine.
//!
//! The daemon makes the file and never maps it. It holds nothing but one session's data, and its size is sealed, so
//! all that a client can do with it is to change what its own kernels read.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use rustix::process::{Resource, getrlimit};
use simgpu_proto::HOST_ADDRESSES;

/// Makes a file of zeroes whose size nobody can change. Whoever could shrink it could kill its users with SIGBUS.
pub(crate) fn sealed_file(name: &str, bytes: u64) -> io::Result<OwnedFd> {
    let file = rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    rustix::fs::ftruncate(&file, bytes)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

pub fn create(key: u64) -> io::Result<OwnedFd> {
    let bytes = HOST_ADDRESSES.end - HOST_ADDRESSES.start;
    // Going past `ulimit -f` is a signal, and not just an error.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| most < bytes) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    sealed_file(&simgpu_proto::shared_memory_name(key), bytes)
}

/// Sends the first byte to an engine, with the file if the session has one.
pub fn send(socket: impl AsFd, file: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Receives what [`send`] sent.
pub fn receive(socket: impl AsFd) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    }))
}
