//! A module: functions, the kernels among them, and variables.

use simgpu_abi::{Dim3, Location, Param, Variable};

use crate::{FuncId, Function, Op};

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The `.target`, such as 75 for `sm_75`.
    pub target: u32,
    pub functions: Vec<Function>,
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Variable>,
    pub shared: Vec<SharedVariable>,
    /// The first stands for an unknown place.
    pub locations: Vec<Location>,
}

/// An entry point. Its function takes no arguments, and loads them from the parameter space.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub function: FuncId,
    pub params: Vec<Param>,
    pub param_bytes: u32,
    pub max_threads: Option<u32>,
    pub required_block: Option<Dim3>,
}

#[derive(Clone, Debug)]
pub struct SharedVariable {
    pub name: String,
    /// `None` for an `extern` array. All of those start at the launch's dynamic shared memory.
    pub size: Option<u32>,
    pub align: u32,
}

/// Where one kernel's shared variables lie.
#[derive(Clone, Debug)]
pub struct SharedLayout {
    /// By index into [`Module::shared`]; zero for those that the kernel does not use.
    pub offsets: Vec<u32>,
    /// Where dynamic shared memory starts.
    pub static_bytes: u32,
}

impl Module {
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| self[kernel.function].name == name)
    }

    /// `root` and every function that it may call, directly or not.
    pub fn reachable(&self, root: FuncId) -> Vec<FuncId> {
        let mut found = vec![root];
        let mut seen = std::collections::HashSet::from([root]);
        let mut indirect = false;
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            next += 1;
            for inst in self[id].insts() {
                match inst.op {
                    Op::Call(callee) if seen.insert(callee) => found.push(callee),
                    Op::CallIndirect if !std::mem::replace(&mut indirect, true) => {
                        let all = (0..self.functions.len() as u32).map(FuncId);
                        let callable = all.filter(|&id| self[id].address_taken && self[id].unsupported.is_none());
                        found.extend(callable.filter(|&id| seen.insert(id)));
                    }
                    _ => {}
                }
            }
        }
        found
    }

    /// Why `kernel` cannot run, if it cannot.
    pub fn unsupported(&self, kernel: &Kernel) -> Option<&str> {
        self.reachable(kernel.function).into_iter().find_map(|id| self[id].unsupported.as_deref())
    }

    pub fn shared_layout(&self, kernel: &Kernel) -> SharedLayout {
        let functions = self.reachable(kernel.function);
        let used: std::collections::BTreeSet<usize> = (functions.iter().flat_map(|&id| self[id].insts()))
            .filter_map(|inst| if let Op::SharedAddress(index) = inst.op { Some(index as usize) } else { None })
            .collect();
        let (fixed, dynamic): (Vec<usize>, Vec<usize>) = used.iter().partition(|&&i| self.shared[i].size.is_some());

        // Sizes saturate, so that an absurd kernel is refused for its size when it is launched.
        let align = |offset: u32, to: u32| offset.checked_next_multiple_of(to.max(1)).unwrap_or(u32::MAX);
        let mut offsets = vec![0; self.shared.len()];
        let mut end = 0;
        for index in fixed {
            offsets[index] = align(end, self.shared[index].align);
            end = offsets[index].saturating_add(self.shared[index].size.unwrap_or(0));
        }
        // Programs cast their dynamic array to wider types than they declared it with.
        if let Some(widest) = dynamic.iter().map(|&index| self.shared[index].align.max(16)).max() {
            end = align(end, widest);
        }
        for index in dynamic {
            offsets[index] = end;
        }
        SharedLayout { offsets, static_bytes: end }
    }
}

impl std::ops::Index<FuncId> for Module {
    type Output = Function;

    fn index(&self, id: FuncId) -> &Function {
        &self.functions[id.index()]
    }
}
