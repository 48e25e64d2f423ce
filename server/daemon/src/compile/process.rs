//! One compile process. It serves one module for life, so a module that subverts it can spoil only its own code.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use prost::bytes::BytesMut;
use simgpu_ipc::compile::{Outcome, Request};
use simgpu_ipc::frame;
use simgpu_proto::{Bytes, CudaCode, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::child::{Child, Program};

const TIME_LIMIT: Duration = Duration::from_secs(300);

pub struct Process {
    child: Child,
    socket: UnixStream,
    /// Sent with the first request.
    images: Vec<Bytes>,
}

impl Process {
    pub fn start(program: &Program, images: Vec<Bytes>) -> Result<Self, Error> {
        let (child, socket) = program.spawn(Stdio::null()).map_err(|error| {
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
    pub async fn ask(mut self, spec: Option<Bytes>) -> Result<(Self, Outcome), Error> {
        match tokio::time::timeout(TIME_LIMIT, self.exchange(spec)).await {
            Ok(Ok(outcome)) => Ok((self, outcome)),
            Ok(Err(_)) => {
                let how = self.child.end().await;
                tracing::warn!("a compile process died: {how}");
                Err(CudaCode::Unknown.error(format!("the compiler ran out of memory or crashed ({how})")))
            }
            Err(_) => Err(CudaCode::LaunchOutOfResources
                .error(format!("the compiler was stopped after {TIME_LIMIT:?}; split the kernel, or unroll it less"))),
        }
    }

    async fn exchange(&mut self, spec: Option<Bytes>) -> io::Result<Outcome> {
        let mut buffer = BytesMut::new();
        frame::encode(&Request { images: std::mem::take(&mut self.images), spec }, &mut buffer);
        self.socket.write_all_buf(&mut buffer).await?;
        loop {
            if let Some(outcome) = frame::decode(&mut buffer)? {
                return Ok(outcome);
            }
            if self.socket.read_buf(&mut buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
