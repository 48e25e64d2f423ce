//! `simgpu._native`: the Rust SDK's handles, in bytes and addresses. The Python package adds types and shapes.

mod client;
mod device;
mod job;
mod record;
mod session;
mod stream;
mod wait;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::client::Client;
    #[pymodule_export]
    use crate::device::{Device, Kernel, Memory, Module};
    #[pymodule_export]
    use crate::job::JobWatch;
    #[pymodule_export]
    use crate::session::{Daemon, Session};
    #[pymodule_export]
    use crate::stream::{Event, Stream};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
