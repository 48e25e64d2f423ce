//! One compile process. It serves one module for life, so a module that subverts it can spoil only its own code.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use prost::bytes::BytesMut;
use simgpu_ipc::compile::{Outcome, Request};
use simgpu_ipc::frame;
use simgpu_proto::{Bytes, CudaCode, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::child::{Child, Program};
use crate::scheduler::Usage;

const SHORTEST_WAIT: Duration = Duration::from_millis(100);

pub struct Process {
    child: Child,
    socket: UnixStream,
    /// Sent with the first request.
    images: Vec<Bytes>,
}

impl Process {
    pub fn start(program: &Program, usage: &Arc<Usage>, images: Vec<Bytes>) -> Result<Self, Error> {
        let (child, socket) = program.spawn(Stdio::null(), usage, None).map_err(|error| {
            CudaCode::JitCompilerNotFound.error(format!("cannot start {}: {error}", program.path.display()))
        })?;
        tracing::debug!(process = child.id, "compiler started");
        Ok(Self { child, socket, images })
    }

    /// Between requests a process says nothing, so anything to read is the end of its socket.
    pub fn is_alive(&self) -> bool {
        rustix::io::read(&self.socket, &mut [0]) == Err(rustix::io::Errno::AGAIN)
    }

    /// Returns the process too, for use again. An error means that it has died.
    /// `timeout` is in CPU time, since a process may have to wait for its tenant's turn. Zero is none.
    pub async fn ask(mut self, spec: Option<Bytes>, timeout: Duration) -> Result<(Self, Outcome), Error> {
        let request = Request { images: std::mem::take(&mut self.images), spec };
        let limit = self.child.member.cpu_time() + timeout;
        let overrun = async {
            while let Some(left) = limit.checked_sub(self.child.member.cpu_time()) {
                tokio::time::sleep(left.max(SHORTEST_WAIT)).await;
            }
        };
        let answer = tokio::select! {
            answer = exchange(&mut self.socket, request) => Some(answer),
            () = overrun, if !timeout.is_zero() => None,
        };
        match answer {
            Some(Ok(outcome)) => Ok((self, outcome)),
            Some(Err(_)) => {
                let how = self.child.end().await;
                tracing::warn!("a compile process died: {how}");
                Err(CudaCode::Unknown.error(format!("the compiler ran out of memory or crashed ({how})")))
            }
            None => Err(CudaCode::LaunchOutOfResources
                .error(format!("the compiler was stopped after {timeout:?}; split the kernel, unroll it less, or raise --compile-timeout"))),
        }
    }
}

async fn exchange(socket: &mut UnixStream, request: Request) -> io::Result<Outcome> {
    let mut buffer = BytesMut::new();
    frame::encode(&request, &mut buffer);
    socket.write_all_buf(&mut buffer).await?;
    loop {
        if let Some(outcome) = frame::decode_untrusted(&mut buffer)? {
            return Ok(outcome);
        }
        if socket.read_buf(&mut buffer).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}
