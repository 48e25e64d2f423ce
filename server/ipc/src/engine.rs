//! The messages of an engine: the client's own commands and replies, and the little that the daemon adds.

use prost::{Message, Oneof};
use simgpu_proto::v1::{Command, DeviceFault, DeviceProperties, Dim3, Notice, Observe, Reply};
use simgpu_proto::{Bytes, Error, Weigh};

use crate::compile::Outcome;
use crate::ring::Span;

/// The name of the program.
pub const PROGRAM: &str = "simgpu-engine";

/// [`Report::Retired`] is never more than this many commands behind.
pub const RETIRED_LAG: u64 = 96;

/// The first message to an engine. Every later one is a [`ToEngine`].
#[derive(Clone, PartialEq, Message)]
pub struct Setup {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<DeviceProperties>,
    #[prost(uint32, tag = "2")]
    pub workers: u32,
    /// Zero means no limit.
    #[prost(double, tag = "3")]
    pub kernel_timeout_seconds: f64,
    #[prost(uint64, tag = "4")]
    pub max_pinned_bytes: u64,
    /// Whether a kernel may overrun an allocation as far as its alignment, as on a real card.
    #[prost(bool, tag = "5")]
    pub hardware_bounds: bool,
    /// Whether to send [`Report::Retired`].
    #[prost(bool, tag = "6")]
    pub count_commands: bool,
    #[prost(message, required, tag = "7")]
    pub observe: Observe,
    /// A `Vec<simgpu_abi::Timing>` in postcard's format, with one for each device.
    #[prost(bytes = "vec", tag = "8")]
    pub timings: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ToEngine {
    #[prost(oneof = "Order", tags = "1, 2, 3, 4, 5")]
    pub order: Option<Order>,
}

#[derive(Clone, PartialEq, Oneof)]
#[allow(clippy::large_enum_variant, reason = "nearly every order is the large one, and a box would cost an allocation")]
pub enum Order {
    #[prost(message, tag = "1")]
    Run(Run),
    #[prost(message, tag = "2")]
    Compiled(Compiled),
    /// Answer this unary id once the frees and unloads received so far have been carried out.
    #[prost(uint64, tag = "3")]
    AwaitReleases(u64),
    /// Fail a device, as a kernel's fault would.
    #[prost(message, tag = "4")]
    Fail(DeviceFault),
    /// Fail each device on which a kernel is running or queued.
    #[prost(message, tag = "5")]
    StopKernels(Error),
}

#[derive(Clone, PartialEq, Message)]
pub struct Run {
    #[prost(message, required, tag = "1")]
    pub command: Command,
    /// The id is the daemon's, for a plain RPC, and not the client's.
    #[prost(bool, tag = "2")]
    pub unary: bool,
    /// Where a `MemcpyToDevice`'s data is, if not in the command.
    #[prost(message, optional, tag = "3")]
    pub data: Option<Span>,
    /// What the daemon set aside for this command. The engine sends it back when it is no longer in use.
    #[prost(message, optional, tag = "4")]
    pub grant: Option<Grant>,
    /// A `LoadModule`'s `ModuleInfo` in postcard's encoding, in place of its images.
    #[prost(bytes = "bytes", tag = "5")]
    pub module_info: Bytes,
}

/// Some of a device's memory and, for a module, the source that the daemon keeps to compile it from.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Grant {
    #[prost(uint32, tag = "1")]
    pub device: u32,
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
    /// Zero for none.
    #[prost(uint64, tag = "3")]
    pub source: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Compiled {
    #[prost(uint64, tag = "1")]
    pub ticket: u64,
    #[prost(message, required, tag = "2")]
    pub outcome: Outcome,
}

#[derive(Clone, PartialEq, Message)]
pub struct FromEngine {
    #[prost(oneof = "Report", tags = "1, 2, 3, 4, 5, 6, 7")]
    pub report: Option<Report>,
}

impl Weigh for FromEngine {
    fn weigh_field(tag: u32, contents: &[u8]) -> Option<usize> {
        match tag {
            1 => Answer::weigh(contents),
            2 => Notice::weigh(contents),
            _ => Some(0),
        }
    }
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Report {
    #[prost(message, tag = "1")]
    Answer(Answer),
    #[prost(message, tag = "2")]
    Notice(Notice),
    #[prost(message, tag = "3")]
    Released(Grant),
    #[prost(message, tag = "4")]
    Compile(Compile),
    /// Whether the queues are full. While they are, the daemon holds back new work.
    #[prost(bool, tag = "5")]
    Congested(bool),
    /// Something for the daemon's log.
    #[prost(string, tag = "6")]
    Warning(String),
    /// How many of all the commands so far no longer wait in a queue.
    #[prost(uint64, tag = "7")]
    Retired(u64),
}

#[derive(Clone, PartialEq, Message)]
pub struct Answer {
    #[prost(message, required, tag = "1")]
    pub reply: Reply,
    /// As in [`Run::unary`].
    #[prost(bool, tag = "2")]
    pub unary: bool,
    /// Where a `MemcpyFromDevice`'s data is, if not in the reply.
    #[prost(message, optional, tag = "3")]
    pub data: Option<Span>,
}

impl Weigh for Answer {
    fn weigh_field(tag: u32, contents: &[u8]) -> Option<usize> {
        if tag == 1 { Reply::weigh(contents) } else { Some(0) }
    }
}

/// Asks for a kernel's code, which comes back as [`Compiled`].
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Compile {
    #[prost(uint64, tag = "1")]
    pub ticket: u64,
    /// A [`Grant::source`].
    #[prost(uint64, tag = "2")]
    pub source: u64,
    #[prost(uint32, tag = "3")]
    pub kernel_index: u32,
    #[prost(message, required, tag = "4")]
    pub block: Dim3,
    /// Provisional code is in use, and this asks for the best.
    #[prost(bool, tag = "5")]
    pub improve: bool,
}
