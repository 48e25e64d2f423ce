//! Commands that load modules and launch their kernels.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use simgpu_abi::{Dim3, Feature, KernelInfo, LaunchConfig, ModuleInfo, Param, ParamKind, Variable, VariableKind, WARP};
use simgpu_proto::v1::{self, DeviceProperties};
use simgpu_proto::{CudaCode, Error, dims, launch};

use super::{Outcome, Session, now};
use crate::code::Code;
use crate::launch::Launch;
use crate::memory::{Allocation, Purpose};
use crate::observe::Subject;
use crate::outbox::{Held, Ticket};
use crate::schedule::Action;

/// `grid.sync()` keeps its counter in the first words.
const WORKSPACE_BYTES: u64 = 256;

pub struct Module {
    kernels: Vec<v1::Kernel>,
    by_name: FxHashMap<String, u32>,
    /// By kernel and block shape.
    code: FxHashMap<(u32, Dim3), Arc<Code>>,
    addresses: Arc<[u64]>,
    variables: Vec<Arc<Allocation>>,
    /// The managed variables, which other modules may share.
    managed: FxHashMap<String, Arc<Allocation>>,
    held: Held,
}

impl Session {
    pub(super) fn load_module(&mut self, request: v1::LoadModuleRequest, info: &[u8], held: Option<Held>) -> Outcome {
        let device = self.working_device(request.device)?;
        let held = held.expect("the daemon keeps every module's source");
        let info: ModuleInfo = postcard::from_bytes(info).expect("the daemon has decoded this already");

        let lent = match request.managed_from {
            0 => FxHashMap::default(),
            lender => self.modules.get(lender)?.1.managed.clone(),
        };
        let borrowed = |variable: &Variable| {
            let same = lent.get(&variable.name).filter(|allocation| allocation.bytes() == variable.size);
            same.filter(|_| variable.kind == VariableKind::Managed).cloned()
        };
        let allocate = |variable: &Variable| {
            let purpose =
                if variable.kind == VariableKind::Managed { Purpose::ManagedVariable } else { Purpose::Variable };
            let own = || self.allocate(variable.size, variable.align, purpose(variable.name.as_str().into()));
            borrowed(variable).map_or_else(|| own().map(Arc::new), Ok)
        };
        let allocations = info.variables.iter().map(allocate).collect::<Result<Vec<_>, Error>>()?;
        let addresses: Arc<[u64]> = allocations.iter().map(|allocation| allocation.address()).collect();
        let (mut variables, mut managed) = (Vec::new(), FxHashMap::default());
        for (variable, allocation) in info.variables.iter().zip(allocations) {
            if borrowed(variable).is_none() {
                initialise(variable, &allocation, &addresses).ok_or_else(|| {
                    CudaCode::InvalidPtx.error(format!("the initial value of {} does not fit it", variable.name))
                })?;
            }
            match variable.kind {
                VariableKind::Managed => variables.extend(managed.insert(variable.name.clone(), allocation)),
                _ => variables.push(allocation),
            }
        }

        let properties = &self.devices[device].properties;
        let kernels: Vec<_> =
            info.kernels.into_iter().map(|kernel| describe_kernel(kernel, properties, request.strict)).collect();
        let module = Module {
            by_name: kernels.iter().map(|kernel| kernel.name.clone()).zip(0..).collect(),
            kernels: kernels.clone(),
            code: FxHashMap::default(),
            addresses: addresses.clone(),
            variables,
            managed,
            held,
        };
        now(v1::LoadModuleResponse {
            module: self.modules.add(request.module, device, || module)?,
            target: info.target,
            kernels,
            variables: info.variables.into_iter().zip(addresses.iter().copied()).map(describe_variable).collect(),
        })
    }

    pub(super) fn unload_module(&mut self, request: v1::UnloadModuleRequest, ticket: Ticket) -> Outcome {
        let (device, mut module) = self.modules.remove(request.module)?;
        self.forget_variables(&mut module);
        self.scheduler.release(module);
        self.scheduler.reply_when_released(Some(device), ticket, v1::UnloadModuleResponse {}.into());
        Ok(None)
    }

    /// Retires the variables that no other module shares, and leaves the rest to those that do.
    pub(super) fn forget_variables(&mut self, module: &mut Module) {
        module.variables.extend(module.managed.drain().map(|(_, allocation)| allocation));
        module.variables.retain(|allocation| Arc::strong_count(allocation) == 1);
        module.variables.iter().for_each(|allocation| self.retire(allocation));
    }

    pub(super) fn launch(&mut self, request: v1::LaunchRequest) -> Outcome {
        let workspace =
            request.cooperative.then(|| self.allocate(WORKSPACE_BYTES, 1, Purpose::Workspace).map(Box::new));
        let workspace = workspace.transpose()?;
        let (owner, module) = self.modules.get(request.module)?;
        let device = &self.devices[owner];
        let stream = match request.stream {
            0 => device.default_stream,
            stream => match self.streams.get(stream)? {
                (other, stream) if other == owner => *stream,
                (other, _) => {
                    return Err(CudaCode::InvalidResourceHandle
                        .error(format!("a kernel of device {owner} cannot run on a stream of device {other}")));
                }
            },
        };

        let index = module.find(&request)?;
        let kernel = &module.kernels[index as usize];
        launch::validate(&device.properties, kernel, &request)?;
        let block = dims(request.block);
        let compile = || self.compiler.compile(module.held.grant.source, index, &kernel.name, block);
        let code = module.code.entry((index, block)).or_insert_with(compile).clone();

        self.launches += 1;
        let config = LaunchConfig {
            grid: dims(request.grid),
            block,
            dynamic_shared_bytes: request.dynamic_shared_bytes,
            params: launch::packed_params(kernel, &request),
            variables: module.addresses.clone(),
            stack_bytes: device.stack_bytes,
            multiprocessors: device.properties.multiprocessors,
            clock_khz: device.properties.clock_khz,
            resident_blocks: launch::resident_blocks(&device.properties, kernel, &request).max(1),
            grid_id: self.launches,
            grid_workspace: workspace.as_ref().map_or(0, |workspace| workspace.address()),
        };
        let (services, static_shared_bytes) = (device.services.clone(), kernel.static_shared_bytes);
        let booking = self.timeline.as_ref().map(|timeline| timeline.book(owner, request.stream, &kernel.name));
        let subject = Subject::new(self.observe, owner, &device.properties, kernel, &request, booking);
        let launch = Launch { code, config, services, static_shared_bytes, workspace, subject };
        self.scheduler.submit(stream, None, Action::Launch(launch))?;
        now(v1::LaunchResponse {})
    }
}

impl Module {
    fn find(&self, request: &v1::LaunchRequest) -> Result<u32, Error> {
        let (name, index) = (&request.kernel_name, request.kernel_index);
        let found = match name.as_str() {
            "" => Some(index).filter(|&index| (index as usize) < self.kernels.len()),
            name => self.by_name.get(name).copied(),
        };
        found.ok_or_else(|| {
            let wanted = if name.is_empty() { format!("number {index}") } else { format!("named {name:?}") };
            let some: Vec<_> = self.kernels.iter().take(8).map(|kernel| &kernel.name).collect();
            let count = self.kernels.len();
            CudaCode::InvalidDeviceFunction
                .error(format!("the module has no kernel {wanted}; it has {count}, starting with {some:?}"))
        })
    }
}

fn initialise(variable: &Variable, allocation: &Allocation, addresses: &[u64]) -> Option<()> {
    allocation.write(0, &variable.initial)?;
    variable.pointers.iter().try_for_each(|pointer| {
        let address = addresses.get(pointer.variable as usize)?.wrapping_add_signed(pointer.addend).to_le_bytes();
        allocation.write(pointer.offset, address.get(pointer.bytes.start.into()..pointer.bytes.end.into())?)
    })
}

fn describe_kernel(kernel: KernelInfo, device: &DeviceProperties, strict: bool) -> v1::Kernel {
    let (card, major, minor) = (&device.name, device.compute_major, device.compute_minor);
    let lacking = kernel.feature.filter(|feature| strict && feature.capability > 10 * major + minor);
    let lacking = lacking.map(|Feature { capability, what }| {
        let needed = format!("{}.{}", capability / 10, capability % 10);
        format!("{what} needs compute capability {needed}, and a {card} has {major}.{minor}; it runs without --strict")
    });
    let most = device.max_threads_per_block;
    let max_threads_per_block = kernel.max_threads.map_or(most, |bound| bound.min(most));
    // The estimate must not rule out the largest block, which the real compiler might have fitted.
    let warps = max_threads_per_block.div_ceil(WARP).max(1).next_multiple_of(device.warp_allocation_granularity);
    let per_warp = device.registers_per_block / warps;
    let unit = if device.registers_allocated_per_block { 1 } else { device.register_allocation_unit };
    let registers = kernel.registers.min(device.max_registers_per_thread).min((per_warp - per_warp % unit) / WARP);
    v1::Kernel {
        name: kernel.name,
        params: kernel.params.iter().map(describe_param).collect(),
        param_bytes: kernel.param_bytes,
        static_shared_bytes: kernel.static_shared_bytes,
        local_bytes: kernel.local_bytes,
        registers,
        max_threads_per_block,
        required_block: kernel.required_block.map(Into::into),
        unsupported: kernel.unsupported.or(lacking).unwrap_or_default(),
    }
}

fn describe_param(param: &Param) -> v1::Param {
    let kind = match param.kind {
        ParamKind::Bits => v1::ParamKind::Unspecified,
        ParamKind::Integer => v1::ParamKind::Integer,
        ParamKind::Float => v1::ParamKind::Float,
        ParamKind::Aggregate => v1::ParamKind::Aggregate,
    };
    v1::Param { offset: param.offset, size: param.size, kind: kind.into() }
}

fn describe_variable((variable, address): (Variable, u64)) -> v1::Variable {
    let kind = match variable.kind {
        VariableKind::Global => v1::VariableKind::Global,
        VariableKind::Constant => v1::VariableKind::Constant,
        VariableKind::Managed => v1::VariableKind::Managed,
    };
    v1::Variable { name: variable.name, kind: kind.into(), address, bytes: variable.size }
}
