//! What the daemon and an engine need to know of a module.

use simgpu_abi::{KernelInfo, ModuleInfo};

use crate::survey::{free_values, reverse_postorder};
use crate::{FRAME_ALIGN, Function, Module, Terminator, Type, Value};

/// What a thread uses whatever its code: a stack pointer and scratch.
const FIXED_REGISTERS: u32 = 4;
/// No card gives a thread more; its compiler would spill.
const MAX_REGISTERS: u32 = 255;

pub fn describe(module: &Module) -> ModuleInfo {
    let pressures: Vec<u32> = module.functions.iter().map(register_pressure).collect();
    let kernels = module.kernels.iter().map(|kernel| {
        let functions = module.reachable(kernel.function);
        let frames = functions.iter().map(|&id| module[id].frame_bytes.next_multiple_of(FRAME_ALIGN));
        let pressure = functions.iter().map(|id| pressures[id.index()]).max().unwrap_or(0);
        let features = functions.iter().filter_map(|&id| module[id].feature.as_ref());
        KernelInfo {
            name: module[kernel.function].name.clone(),
            params: kernel.params.clone(),
            param_bytes: kernel.param_bytes,
            static_shared_bytes: module.shared_layout(kernel).static_bytes,
            local_bytes: frames.fold(0, u32::saturating_add),
            registers: (pressure + FIXED_REGISTERS).min(MAX_REGISTERS),
            max_threads: kernel.max_threads,
            required_block: kernel.required_block,
            unsupported: module.unsupported(kernel).map(str::to_owned),
            feature: features.max_by_key(|feature| feature.capability).cloned(),
        }
    });
    ModuleInfo { target: module.target, kernels: kernels.collect(), variables: module.variables.clone() }
}

/// The most 32-bit registers in use at once, as a linear-scan allocator sees it: a value lives from its first
/// mention to its last, and to the end of a loop that it enters from outside.
fn register_pressure(function: &Function) -> u32 {
    if function.blocks.is_empty() {
        return 0;
    }
    let order = reverse_postorder(function, Function::ENTRY, |_| true);
    let mut spans = vec![(usize::MAX, 0); function.types.len()];
    let mut mention = |value: &Value, at| spans[value.index()] = (spans[value.index()].0.min(at), at);
    let mut starts = vec![None; function.blocks.len()];
    let mut loops = Vec::new();
    let mut at = 0;
    for &id in &order {
        starts[id.index()] = Some(at);
        function[id].params.iter().for_each(|value| mention(value, at));
        for inst in &function[id].insts {
            inst.args.iter().chain(&inst.results).for_each(|value| mention(value, at));
            at += 1;
        }
        if let Terminator::Return(values) = &function[id].end {
            values.iter().for_each(|value| mention(value, at));
        }
        loops.extend(
            function[id].end.edges().iter().filter_map(|edge| starts[edge.to.index()]).map(|start| (start, at)),
        );
        at += 1;
    }

    // For each place, the innermost loop around it. Loops were found in the order of their ends.
    let mut innermost = vec![(0, 0); at];
    let mut open: Vec<(usize, usize)> = Vec::new();
    for place in (0..at).rev() {
        open.extend(std::iter::from_fn(|| loops.pop_if(|&mut (_, end)| end == place)));
        while open.pop_if(|&mut (start, _)| start > place).is_some() {}
        innermost[place] = open.last().copied().unwrap_or_default();
    }

    let mut changes = vec![0i64; at + 1];
    for ((&(first, last), ty), free) in spans.iter().zip(&function.types).zip(free_values(function, &order)) {
        if first <= last && !free && *ty != Type::B1 {
            let (loop_start, loop_end) = innermost[last];
            let registers = i64::from(ty.bits().div_ceil(32));
            changes[first] += registers;
            changes[if first < loop_start { loop_end } else { last }] -= registers;
        }
    }
    let live = changes.into_iter().scan(0, |live, change| {
        *live += change;
        Some(*live)
    });
    live.max().unwrap_or(0).min(MAX_REGISTERS.into()) as u32
}
