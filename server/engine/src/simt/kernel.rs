//! A compiled kernel, mapped and ready to run.

use std::io;
use std::sync::{Arc, Mutex};

use simgpu_abi::{Artifact, BlocksFn, Entries, Interface, Probes, RegionFn, Wait};

use super::pages::Pages;
use super::workspace::Workspace;

pub struct Kernel {
    pub(super) interface: Interface,
    pub(super) code: Code,
    /// Taken from the interface, to be shared with observers.
    probes: Arc<Probes>,
    /// The lanes of each of a block's warps that hold threads, in the general form.
    pub(super) threads: Vec<u32>,
    /// Left by earlier launches, with what their sites remember.
    pub(super) spare: Mutex<Vec<Workspace>>,
    _pages: Pages,
}

pub(super) enum Code {
    Fast(BlocksFn),
    General(Vec<(RegionFn, Wait)>),
}

impl Kernel {
    pub fn probes(&self) -> &Arc<Probes> {
        &self.probes
    }

    pub fn polls(&self) -> bool {
        self.interface.polls
    }

    /// Whether what its blocks do may depend on the order in which they run. It knows only if it has probes.
    pub fn depends_on_order(&self) -> bool {
        self.interface.polls || self.probes.depends_on_order
    }

    /// # Safety
    ///
    /// The artifact's code will be executed, so it must come from the JIT, for this CPU.
    pub unsafe fn load(mut artifact: Artifact) -> io::Result<Arc<Kernel>> {
        use std::mem::transmute;

        let pages = Pages::of_code(&artifact.code)?;
        let at = |offset: u32| pages.at(offset as usize);
        // SAFETY: the JIT put functions of these types at these offsets.
        let code = unsafe {
            match &artifact.interface.entries {
                Entries::Fast(offset) => Code::Fast(transmute::<*mut u8, BlocksFn>(at(*offset))),
                Entries::General { regions, .. } => Code::General(
                    regions.iter().map(|&(offset, wait)| (transmute::<*mut u8, RegionFn>(at(offset)), wait)).collect(),
                ),
            }
        };
        let layout = artifact.interface.layout;
        let threads = (0..layout.vectors()).map(|warp| layout.threads_in(warp) as u32).collect();
        let probes = std::mem::take(&mut artifact.interface.probes).into();
        Ok(Arc::new(Kernel {
            interface: artifact.interface,
            code,
            probes,
            threads,
            spare: Mutex::default(),
            _pages: pages,
        }))
    }
}
