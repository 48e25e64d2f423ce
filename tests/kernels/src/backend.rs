//! Runs one launch, on the interpreter or on the JIT.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::time::Duration;

use simgpu_abi::{Dim3, Effort, Fault, Isa, KernelSpec, LaunchConfig, Tuning, Watch};
use simgpu_cards::Card;
use simgpu_engine::simt::{Grid, Kernel, Progress};
use simgpu_ir::Module;
use simgpu_model::timing::Machine;
use simgpu_model::{Modelling, Setting};
use simgpu_proto::v1::DeviceProperties;

use crate::Result;
use crate::host::TestHost;

pub const STACK_BYTES: u32 = 16 << 10;
const WORKERS: usize = 2;
/// A launch that should end is taken to hang after this long on the JIT, or this many steps of the interpreter.
const PATIENCE: (Duration, u64) = (Duration::from_secs(60), 20_000_000);
/// The same for one that should not end.
const BRIEF: (Duration, u64) = (Duration::from_millis(200), 10_000);

#[derive(Clone, Copy, Debug)]
pub enum Backend {
    Interpreter,
    Jit(Tuning),
}

#[derive(Clone, Debug)]
pub enum Argument {
    Scalar(Vec<u8>),
    /// The kernel gets a pointer to a copy of these bytes.
    Buffer(Vec<u8>),
}

impl Argument {
    pub fn bytes(&self) -> &[u8] {
        let (Argument::Scalar(bytes) | Argument::Buffer(bytes)) = self;
        bytes
    }
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: String,
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_bytes: u32,
    pub arguments: Vec<Argument>,
    /// It runs until it is stopped.
    pub endless: bool,
}

impl Launch {
    pub fn new(kernel: &str, grid: Dim3, block: Dim3, arguments: Vec<Argument>) -> Launch {
        Launch { kernel: kernel.into(), grid, block, dynamic_shared_bytes: 0, arguments, endless: false }
    }
}

pub struct Outcome {
    pub fault: Option<Fault>,
    /// The bytes of each argument afterwards.
    pub arguments: Vec<Vec<u8>>,
    pub printed: String,
}

impl Outcome {
    /// The arguments, after a launch that must not fault.
    pub fn finished(self) -> Result<Vec<Vec<u8>>> {
        self.fault.map_or(Ok(self.arguments), |fault| Err(format!("unexpected {fault:?}").into()))
    }
}

/// A back end, or a real card.
pub trait Target {
    fn is_real(&self) -> bool;

    /// Links the PTX of `units`, and runs one of its kernels.
    fn launch(&self, units: &[&str], launch: &Launch) -> Result<Outcome>;
}

impl Target for Backend {
    fn is_real(&self) -> bool {
        false
    }

    fn launch(&self, units: &[&str], launch: &Launch) -> Result<Outcome> {
        self.load(units, launch)?.run(launch)
    }
}

const fn jit(lanes: u32, general: bool, isa: Isa, effort: Effort) -> Backend {
    Backend::Jit(Tuning { effort, isa, lanes: Some(lanes), general, watch: Watch::NONE })
}

/// The profiler's probes must change no result, and its model must take whatever they report.
const COUNTED: Tuning = Tuning {
    effort: Effort::Quick,
    isa: Isa::Native,
    lanes: None,
    general: false,
    watch: Watch { counts: true, checks: false },
};

/// A GF100 with four multiprocessors.
fn counting(kernel: &Kernel, launch: &Launch) -> Arc<Modelling> {
    let card = DeviceProperties {
        compute_major: 2,
        multiprocessors: 4,
        cores_per_multiprocessor: 32,
        clock_khz: 1_400_000,
        memory_clock_khz: 1_850_000,
        memory_bus_bits: 384,
        l2_cache_bytes: 64 << 10,
        ..DeviceProperties::default()
    };
    let machine = Machine::new(&card, Card::built_in("gf100").unwrap().timing);
    let setting = Setting::new(&card, Default::default(), false, launch.grid, launch.block);
    Modelling::new(machine, kernel.probes().clone(), setting, 0)
}

impl Backend {
    /// Each choice of the JIT is made both ways, and in both forms.
    pub const JITS: [(&str, Backend); 6] = [
        ("fast32", jit(32, false, Isa::Native, Effort::Full)),
        ("fast64-avx2-quick", jit(64, false, Isa::Avx2, Effort::Quick)),
        ("general32-avx2-quick", jit(32, true, Isa::Avx2, Effort::Quick)),
        ("general64-quick", jit(64, true, Isa::Native, Effort::Quick)),
        ("general64-avx2", jit(64, true, Isa::Avx2, Effort::Full)),
        ("counted", Backend::Jit(COUNTED)),
    ];

    /// `count` of the four tunings of the fast form at full effort, and half as many of the nine others.
    pub fn some_jits(seed: u64, count: usize) -> Vec<Backend> {
        let isas = |lanes, general, effort| [Isa::Native, Isa::Avx2].map(|isa| jit(lanes, general, isa, effort));
        let usual = [isas(32, false, Effort::Full), isas(64, false, Effort::Full)].concat();
        let quick = [isas(32, false, Effort::Quick), isas(64, false, Effort::Quick), isas(32, true, Effort::Quick)];
        let others = [quick.as_flattened(), &isas(32, true, Effort::Full), &[Backend::Jit(COUNTED)]].concat();
        let mut rng = fastrand::Rng::with_seed(seed);
        [rng.choose_multiple(usual, count), rng.choose_multiple(others, count / 2)].concat()
    }

    /// Links the PTX of `units`, and compiles the kernel of `launch` for its block.
    pub fn load(self, units: &[&str], launch: &Launch) -> Result<Loaded> {
        let watch = if let Backend::Jit(tuning) = self { tuning.watch } else { Watch::NONE };
        let module = simgpu_ptx::load_for(&units.iter().map(|unit| unit.as_bytes()).collect::<Vec<_>>(), watch)?;
        let kernel = module.kernel(&launch.kernel).ok_or_else(|| format!("there is no kernel {}", launch.kernel))?;
        if let Some(why) = module.unsupported(kernel) {
            return Err(why.into());
        }
        let mut code = None;
        if let Backend::Jit(tuning) = self {
            let spec = KernelSpec { name: launch.kernel.clone(), block: launch.block, tuning };
            // SAFETY: the JIT makes this artifact here, for this CPU.
            code = Some(unsafe { Kernel::load(simgpu_jit::compile(&module, &spec)?) }?);
        }
        Ok(Loaded { kernel: kernel.clone(), module, code, counted: watch.counts })
    }
}

/// A kernel that can be launched again and again.
pub struct Loaded {
    module: Module,
    kernel: simgpu_ir::Kernel,
    /// The interpreter needs none.
    code: Option<Arc<Kernel>>,
    counted: bool,
}

impl Loaded {
    pub fn run(&self, launch: &Launch) -> Result<Outcome> {
        let Loaded { module, kernel, .. } = self;
        if kernel.params.len() != launch.arguments.len() {
            return Err(format!("{} takes {} arguments", launch.kernel, kernel.params.len()).into());
        }
        let host = Arc::new(TestHost::new());
        let mut params = vec![0; kernel.param_bytes as usize];
        let mut addresses = Vec::new();
        for (argument, param) in launch.arguments.iter().zip(&kernel.params) {
            let bytes = argument.bytes();
            let address = host.allocate(bytes.len() as u64);
            host.write(address, bytes);
            addresses.push((address, bytes.len()));
            let value = if let Argument::Scalar(bytes) = argument { &bytes[..] } else { &address.to_le_bytes() };
            params[param.offset as usize..][..param.size as usize].copy_from_slice(value);
        }
        let config = LaunchConfig {
            grid: launch.grid,
            block: launch.block,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            params,
            variables: host.load(&module.variables).into(),
            stack_bytes: STACK_BYTES,
            multiprocessors: 4,
            clock_khz: 1_000_000,
            resident_blocks: 8,
            grid_id: 7,
            grid_workspace: host.allocate(8),
        };

        let (time, steps) = if launch.endless { BRIEF } else { PATIENCE };
        let fault = match self.code.clone() {
            None => simgpu_ir::interp::run_bounded(module, kernel, &config, &*host, steps).err(),
            Some(code) => {
                let counting = self.counted.then(|| counting(&code, launch));
                let observers = counting.iter().map(|counting| counting.clone() as _).collect();
                let fault = finish(&Grid::new(code, config, host.clone(), WORKERS).observed_by(observers), time)?;
                if let Some(counting) = counting.filter(|_| fault.is_none()) {
                    let counters = counting.finish().0.profile().counters.unwrap_or_default();
                    assert!(counters.not_predicated_off_thread_inst_executed <= counters.thread_inst_executed);
                }
                fault
            }
        };
        if host.has_stray_writes() {
            return Err("it wrote beside an allocation".into());
        }
        let arguments = addresses.into_iter().map(|(address, size)| host.read(address, size)).collect();
        Ok(Outcome { fault, arguments, printed: host.printed() })
    }
}

/// Works on `grid` until it is finished, and stops it if that takes longer than `time`.
fn finish(grid: &Grid, time: Duration) -> Result<Option<Fault>> {
    let interrupts = [const { AtomicBool::new(false) }; WORKERS];
    let interrupt_all = || interrupts.iter().for_each(|flag| flag.store(true, Ordering::SeqCst));
    let (sender, receiver) = channel();
    std::thread::scope(|scope| {
        for (worker, interrupt) in interrupts.iter().enumerate() {
            let sender = sender.clone();
            scope.spawn(move || {
                loop {
                    match grid.work(worker, interrupt) {
                        Progress::Interrupted => interrupt.store(false, Ordering::SeqCst),
                        Progress::Spinning => std::thread::yield_now(),
                        Progress::Idle => return grid.failed().then(interrupt_all).unwrap_or_default(),
                        Progress::Finished(result) => return sender.send(result.err()).unwrap_or_default(),
                    }
                }
            });
        }
        drop(sender);
        let mut result = receiver.recv_timeout(time).ok();
        if result.is_none() {
            grid.stop();
            interrupt_all();
            result = receiver.recv().ok();
        }
        result.ok_or_else(|| "every worker was idle before the launch had finished".into())
    })
}
