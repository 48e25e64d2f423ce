//! Syntax to IR, one function at a time.

mod body;
mod builder;
mod lines;
mod operands;
mod params;
mod scope;
mod site;
mod special;

pub use builder::{Arg, Builder, Expr, Exprs, join, values};
pub use operands::Address;
pub use params::Shape;
pub use scope::Symbol;
use simgpu_ir::{FuncId, Function, Kernel, Module, Op, Service, Terminator};
pub use site::Site;

use crate::data::Data;
use crate::error::{Error, Kind, Problem, unsupported};
use crate::link::{Callee, Program};

pub fn program((program, mut data): (Program, Data), marks: bool) -> Result<Module, Error> {
    let mut size = 0;
    for (callee, index) in program.callees.iter().zip(0..) {
        let (syntax, source) = (callee.syntax, program.units[callee.unit].source);
        let builder = Builder::new();
        let lowered = match (&syntax.body, callee.service()) {
            (Some(body), _) => body::lower(&program, callee, body, &builder, &mut data, size, marks),
            (None, Some(service)) => {
                serve(&builder, service);
                Ok(())
            }
            (None, None) => Err(undefined(callee)),
        };
        size += builder.size();
        let function = match lowered {
            Ok(()) => std::mem::take(&mut *builder.function()),
            Err(problem) if problem.kind == Kind::Unsupported => {
                let line = source.line(problem.at.unwrap_or(syntax.at));
                Function { unsupported: Some(format!("{} (PTX line {line})", problem.message)), ..Function::default() }
            }
            Err(problem) => return Err(source.explain(problem)),
        };
        let slot = &mut data.module.functions[index as usize];
        *slot = Function { name: syntax.name.to_owned(), address_taken: slot.address_taken, ..function };

        if syntax.is_kernel && syntax.body.is_some() {
            let params = body::kernel_params(&syntax.signature);
            let param_bytes = params.last().map_or(0, |last| last.offset + last.size);
            let (max_threads, required_block) = (syntax.max_threads, syntax.required_block);
            let kernel = Kernel { function: FuncId(index), params, param_bytes, max_threads, required_block };
            data.module.kernels.push(kernel);
        }
    }
    // A kernel's address is only good for launching it.
    for kernel in &data.module.kernels {
        data.module.functions[kernel.function.index()].address_taken = false;
    }
    Ok(data.module)
}

/// Gives a service a body, which is what a pointer to it calls.
fn serve(builder: &Builder, service: Service) {
    let (takes, gives) = simgpu_ir::service_signature(service);
    let [args, results] = [takes, gives].map(|types| types.iter().map(|&ty| builder.fresh(ty)).collect::<Exprs>());
    builder.emit(Op::Service(service), &args, &results);
    builder.end(Terminator::Return(values(&results)));
    let mut function = builder.function();
    function[Function::ENTRY].params = values(&args);
    function.returns = gives.to_vec();
}

fn undefined(callee: &Callee) -> Problem {
    let name = callee.syntax.name;
    unsupported(if ["cuda", "__cudaCDP", "__cuda_syscall_cnp"].iter().any(|prefix| name.starts_with(prefix)) {
        format!("`{name}` belongs to the device runtime, and dynamic parallelism is not supported")
    } else {
        format!("`{name}` is called, but no unit of the module defines it")
    })
}
