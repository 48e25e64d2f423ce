//! The SIMT engine: streams, device memory and workers.

pub mod simt;
