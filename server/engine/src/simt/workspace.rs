//! The memory in which blocks run, one at a time: a context, its sites' bounds, the windows, and the warps' state.

use std::io;
use std::sync::atomic::AtomicBool;

use simgpu_abi::{Bounds, Context, Dim3, Entries, MAX_LOCAL_BYTES, WINDOW_MARGIN};

use super::grid::Launch;
use super::log::Log;
use super::pages::Pages;
use super::runner::Runner;
use crate::lock;

/// How many workspaces a kernel keeps between launches.
const SPARES: usize = 64;

/// Our frames are larger than a card's, which keeps more in registers, so stacks are this many times their stated size.
const STACK_FACTOR: u32 = 16;

/// The start of a workspace. The helper finds it from the context.
#[repr(C)]
pub struct Head {
    /// Whoever is running the block now.
    pub runner: *const Runner,
    pub shared: *mut u8,
    pub local: *mut u8,
    /// The host's epoch when the bounds were last forgotten.
    pub epoch: u64,
    /// Only while a launch of a kernel with probes has the workspace.
    log: Option<Box<Log>>,
    pub context: Context,
}

pub struct Workspace {
    pages: Pages,
    /// Shared bytes per block, and local bytes per thread.
    sizes: [u32; 2],
    params: usize,
    state: usize,
}

impl Workspace {
    pub fn new(launch: &Launch) -> io::Result<Workspace> {
        let (interface, config) = (&launch.kernel.interface, &launch.config);
        let stack = if interface.calls { config.stack_bytes.saturating_mul(STACK_FACTOR) } else { 0 };
        let local_bytes = interface.frame_bytes.saturating_add(stack).min(MAX_LOCAL_BYTES).next_multiple_of(16);
        let sizes = [interface.static_shared_bytes.saturating_add(config.dynamic_shared_bytes), local_bytes];

        let spare = lock(&launch.kernel.spare).pop();
        let workspace = spare.filter(|spare| spare.sizes == sizes).map_or_else(|| Workspace::map(launch, sizes), Ok)?;
        let params = workspace.pages.at(workspace.params);
        // SAFETY: nothing else uses this workspace, and `map` made room for the parameters.
        let head = unsafe {
            params.copy_from_nonoverlapping(
                config.params.as_ptr(),
                config.params.len().min(interface.param_bytes as usize),
            );
            &mut *workspace.head()
        };
        let context = &mut head.context;
        (context.params, context.variables, context.grid) = (params, config.variables.as_ptr(), config.grid);
        (context.shared_bytes, context.local_bytes) = (sizes[0], sizes[1]);
        (context.dynamic_shared_bytes, context.multiprocessors) = (config.dynamic_shared_bytes, config.multiprocessors);
        (context.grid_id, context.grid_workspace) = (config.grid_id, config.grid_workspace);
        if !launch.kernel.probes().all.is_empty() {
            // SAFETY: the log is dropped before the pages are, and is only used between or from calls of the code.
            head.log = Some(Box::new(unsafe { Log::new(launch, &raw mut (*workspace.head()).context) }));
        }
        Ok(workspace)
    }

    fn map(launch: &Launch, sizes: [u32; 2]) -> io::Result<Workspace> {
        let interface = &launch.kernel.interface;
        let vectors = interface.layout.vectors() as usize;
        let state_bytes = if let Entries::General { state_bytes, .. } = interface.entries { state_bytes } else { 0 };
        let mut end = size_of::<Head>() + interface.sites.len() * size_of::<Bounds>();
        let [params, shared, state, local] = [
            interface.param_bytes as usize,
            sizes[0] as usize,
            state_bytes as usize * vectors,
            sizes[1] as usize * vectors * interface.layout.lanes as usize,
        ]
        .map(|size| {
            let start = (end + WINDOW_MARGIN).next_multiple_of(256);
            end = start + size;
            start
        });
        let workspace = Workspace { pages: Pages::new(end + WINDOW_MARGIN)?, sizes, params, state };
        let head = workspace.head();
        // SAFETY: the pages start with room for a head, and zero is valid for all its other fields.
        unsafe {
            (&raw mut (*head).context.helper).write(super::helper::helper);
            ((*head).shared, (*head).local) = (workspace.pages.at(shared), workspace.pages.at(local));
        }
        Ok(workspace)
    }

    /// Leaves it for the kernel's next launch.
    pub fn recycle(self, launch: &Launch) {
        self.close_log();
        let mut spare = lock(&launch.kernel.spare);
        // The pages of a call stack or of large arrays are not worth holding.
        if spare.len() < SPARES && self.sizes[1] <= 4096 {
            spare.push(self);
        }
    }

    fn close_log(&self) {
        // SAFETY: the head is initialised, and no generated code is running in the workspace.
        drop(unsafe { (*self.head()).log.take() });
    }

    pub fn begin_block(&self, block: Dim3) {
        Head::with_log(self.head(), |log| log.begin(block));
    }

    pub fn end_block(&self) {
        Head::with_log(self.head(), |log| log.end(true));
    }

    pub fn head(&self) -> *mut Head {
        self.pages.at(0).cast()
    }

    /// Where the warps' state starts.
    pub fn state(&self) -> *mut u8 {
        self.pages.at(self.state)
    }

    /// Gets ready for `runner` to run `block`.
    pub fn enter(&self, runner: &Runner, block: Dim3) -> &Self {
        let head = self.head();
        // SAFETY: the runner that holds a workspace is its only user, and no generated code is running in it.
        unsafe {
            ((*head).runner, (*head).context.block) = (runner, block);
            Head::refresh(head, runner.interrupt());
        }
        self
    }

    /// The first arguments of the generated functions.
    pub fn arguments(&self) -> (*mut Context, *mut u8, *mut u8) {
        let head = self.head();
        // SAFETY: as above.
        unsafe { (&raw mut (*head).context, (*head).shared, (*head).local) }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.close_log();
    }
}

impl Head {
    pub fn with_log<T>(head: *mut Head, use_it: impl FnOnce(&mut Log) -> T) -> Option<T> {
        // SAFETY: heads come only from workspaces, whose one user is the caller. Watchers cannot reach the log.
        unsafe { (*head).log.as_deref_mut() }.map(use_it)
    }

    /// The bounds of a site.
    pub fn bounds(head: *mut Head, site: u32) -> *mut Bounds {
        head.wrapping_add(1).cast::<Bounds>().wrapping_add(site as usize)
    }

    /// Catches up with a change of worker, and forgets the sites' bounds if memory has been freed.
    /// Returns whether it forgot them.
    ///
    /// # Safety
    ///
    /// `head` starts a workspace that the caller's runner has entered.
    pub unsafe fn refresh(head: *mut Head, interrupt: *const AtomicBool) -> bool {
        // SAFETY: the runner outlives its use of the workspace, in which a `Bounds` for each site follows the head.
        unsafe {
            (*head).context.interrupt = interrupt;
            let launch = &(*(*head).runner).launch;
            let epoch = launch.host.epoch();
            let stale = std::mem::replace(&mut (*head).epoch, epoch) != epoch;
            if stale {
                Head::bounds(head, 0).write_bytes(0, launch.kernel.interface.sites.len());
            }
            stale
        }
    }
}
