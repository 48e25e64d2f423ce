//! Linking. The daemon links at each load, so the result is only a bundle of the inputs that is known to link.

use std::ffi::c_char;
use std::sync::{LazyLock, Mutex};

use simgpu::proto::Bytes;
use simgpu::{Op, Result};

use super::image;
use super::log::Log;
use crate::abi::{In, Out, invalid};
use crate::exports::exports;
use crate::report::unsupported;
use crate::runtime::Call;
use crate::state::handles::Handles;
use crate::state::lock;

exports![
    cuLinkCreate,
    cuLinkCreate_v2,
    cuLinkAddData,
    cuLinkAddData_v2,
    cuLinkAddFile,
    cuLinkAddFile_v2,
    cuLinkComplete,
    cuLinkDestroy,
];

use self::{cuLinkAddData as cuLinkAddData_v2, cuLinkAddFile as cuLinkAddFile_v2, cuLinkCreate as cuLinkCreate_v2};

static LINKS: LazyLock<Handles<Mutex<Link>>> = LazyLock::new(|| Handles::new("link"));

#[derive(Default)]
struct Link {
    log: Log,
    images: Vec<Bytes>,
    /// The caller may read these until it destroys the link.
    results: Vec<Vec<u8>>,
}

fn cuLinkCreate(call: Call, count: u32, options: In<u32>, values: Out<usize>, link: Out<usize>) -> Result<()> {
    call.context()?;
    let log = Log::new(count, options, values)?;
    link.set_with(|| Ok(LINKS.insert(Mutex::new(Link { log, ..Link::default() }))))
}

/// An input shows what it is, so its `CUjitInputType` is only checked.
fn add(link: usize, kind: u32, read: impl FnOnce() -> Result<Vec<Bytes>>) -> Result<()> {
    const NVVM: u32 = 5;
    let link = LINKS.get(link)?;
    let mut link = lock(&link);
    let images = link.log.record(|| match kind {
        ..NVVM => read(),
        NVVM => Err(unsupported("linking NVVM IR")),
        _ => Err(invalid(format!("{kind} is no kind of input"))),
    })?;
    link.images.extend(images);
    Ok(())
}

/// The arguments after the size only tune machine code.
fn cuLinkAddData(_: Call, link: usize, kind: u32, data: In<u8>, bytes: usize) -> Result<()> {
    add(link, kind, || image::within(data.slice(bytes)?))
}

fn cuLinkAddFile(_: Call, link: usize, kind: u32, path: In<c_char>) -> Result<()> {
    add(link, kind, || image::in_file(path))
}

fn cuLinkComplete(call: Call, link: usize, result: Out<*const u8>, bytes: Out<usize>) -> Result<()> {
    let link = LINKS.get(link)?;
    let mut link = lock(&link);
    link.log.record(|| call.context()?.device.link_modules(link.images.clone()).wait())?;
    let linked = image::linked(&link.images);
    bytes.offer(linked.len());
    let start = linked.as_ptr();
    link.results.push(linked);
    result.set(start)
}

fn cuLinkDestroy(_: Call, link: usize) -> Result<()> {
    LINKS.remove(link)
}
