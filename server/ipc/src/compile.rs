//! The messages of a compile process, which serves one module and answers each request in turn.

use prost::Message;
use simgpu_proto::{Bytes, Error, Weigh};

/// The name of the program.
pub const PROGRAM: &str = "simgpu-compile";

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    /// The module, in the first request only.
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub images: Vec<Bytes>,
    /// A `KernelSpec` in postcard's encoding, to get an `Artifact`; or none, to get the `ModuleInfo`.
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub spec: Option<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Outcome {
    /// What was asked for, in postcard's encoding.
    #[prost(bytes = "bytes", tag = "1")]
    pub output: Bytes,
    #[prost(message, optional, tag = "2")]
    pub error: Option<Error>,
}

impl Weigh for Outcome {
    fn weigh_field(tag: u32, contents: &[u8]) -> Option<usize> {
        if tag == 2 { Error::weigh(contents) } else { Some(0) }
    }
}

impl From<Result<Bytes, Error>> for Outcome {
    fn from(result: Result<Bytes, Error>) -> Self {
        match result {
            Ok(output) => Self { output, error: None },
            Err(error) => Self { output: Bytes::new(), error: Some(error) },
        }
    }
}

impl From<Outcome> for Result<Bytes, Error> {
    fn from(outcome: Outcome) -> Self {
        outcome.error.map_or(Ok(outcome.output), Err)
    }
}
