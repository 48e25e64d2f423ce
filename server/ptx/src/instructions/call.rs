//! `call`.

use simgpu_ir::{Op, service_signature};

use super::moves::{read_vector, write_vector};
use crate::ast::{Operand, Variable};
use crate::error::{Result, invalid, over_limit};
use crate::limits;
use crate::link::Global;
use crate::lower::{Expr, Shape, Site, Symbol};
use crate::types::{PRED, Ty, U64};

/// `call (results), callee, (arguments), prototype`
pub fn call(site: &Site) -> Result<()> {
    site.ignore(&[".uni"]);
    let (results, rest) = optional_list(site.operands);
    let [callee @ Operand::Name(name), rest @ ..] = rest else { return Err(invalid("`call` needs a function")) };
    let (arguments, rest) = optional_list(rest);

    let mut args = Vec::new();
    let (op, signature) = match (site.symbol(name)?, rest) {
        (Symbol::Global(Global::Function(id)), []) => {
            let callee = &site.body.program.callees[id.index()];
            if callee.syntax.is_kernel {
                return Err(invalid(format!("`{name}` is a kernel, and cannot be called")));
            }
            (callee.service().map_or(Op::Call(id), Op::Service), Some(&callee.syntax.signature))
        }
        (_, [Operand::Name(prototype)]) => {
            args.push(site.value(callee, U64)?);
            (
                Op::CallIndirect,
                match site.symbol(prototype)? {
                    Symbol::Prototype(signature) => Some(signature),
                    _ => None,
                },
            )
        }
        _ => return Err(invalid(format!("`{name}` is not a function, so the call needs a prototype"))),
    };

    let (params, gives) = signature.map(|all| (&all.params[..], &all.results[..])).unzip();
    for (argument, (shape, ty)) in arguments.iter().zip(shapes(site, arguments, params)?) {
        args.extend(pass(site, argument, shape, ty)?);
    }
    let returned: Vec<Vec<Expr>> = match (results, gives) {
        ([], Some(unwanted)) => unwanted.iter().map(|result| Shape::of(result).fresh(site.builder)).collect(),
        (_, formals) => shapes(site, results, formals)?.iter().map(|(shape, _)| shape.fresh(site.builder)).collect(),
    };
    let all_returned = returned.concat();
    if let Op::Service(service) = op {
        let types = |values: &[Expr]| values.iter().map(|value| value.ty).collect::<Vec<_>>();
        if service_signature(service) != (&types(&args), &types(&all_returned)) {
            return Err(invalid(format!("`{name}` is declared with other types than the system gives it")));
        }
    }
    site.builder.emit(op, &args, &all_returned);
    results.iter().zip(returned).try_for_each(|(result, values)| receive(site, result, &values))
}

fn optional_list<'b>(operands: &'b [Operand<'b>]) -> (&'b [Operand<'b>], &'b [Operand<'b>]) {
    match operands {
        [Operand::List(list), rest @ ..] => (list, rest),
        _ => (&[], operands),
    }
}

/// How each of `actuals` is passed, and the type that a constant takes there.
/// A call through a table or a list of targets has no `formals`, and goes by what it is given.
fn shapes<'b>(site: &Site<'_, 'b>, actuals: &[Operand<'b>], formals: Option<&[Variable]>) -> Result<Vec<(Shape, Ty)>> {
    let Some(formals) = formals else {
        let own = |actual| match symbol(site, actual)? {
            Some(Symbol::Param(param)) => Ok(param.shape),
            Some(Symbol::Register(values)) => Ok(Shape { ty: values[0].ty, count: values.len() as u32 }),
            _ => Err(site.refuse("is not supported with a constant argument and no prototype")),
        };
        let shapes = actuals.iter().map(own).collect::<Result<Vec<_>>>()?;
        if shapes.iter().map(|shape| u64::from(shape.bytes())).sum::<u64>() > limits::PARAM_BYTES {
            return Err(over_limit("too many bytes of parameters", limits::PARAM_BYTES));
        }
        return Ok(shapes.into_iter().map(|shape| (shape, Ty::bits(shape.ty))).collect());
    };
    if actuals.len() != formals.len() {
        return Err(invalid(format!("the call lists {} values where {} are declared", actuals.len(), formals.len())));
    }
    Ok(formals.iter().map(|formal| (Shape::of(formal), formal.ty)).collect())
}

fn symbol<'b>(site: &Site<'_, 'b>, operand: &Operand<'b>) -> Result<Option<Symbol<'b>>> {
    match *operand {
        Operand::Name(name) if name != "_" => site.symbol(name).map(Some),
        _ => Ok(None),
    }
}

fn pass<'b>(site: &Site<'_, 'b>, argument: &Operand<'b>, shape: Shape, ty: Ty) -> Result<Vec<Expr<'b>>> {
    if let Some(Symbol::Param(param)) = symbol(site, argument)?.filter(|_| ty != PRED) {
        return Ok(param.read_all(site.builder, shape));
    }
    if ty.width != shape.ty || !matches!(shape.count, 1 | 2 | 4) {
        return Err(invalid("an array must be passed in a `.param` variable"));
    }
    Ok(read_vector(site, argument, ty, shape.count as usize)?.into_vec())
}

fn receive<'b>(site: &Site<'_, 'b>, result: &Operand<'b>, values: &[Expr<'b>]) -> Result<()> {
    match (symbol(site, result)?, values) {
        (Some(Symbol::Param(param)), _) if values.iter().all(|value| value.ty != PRED.width) => {
            param.write_all(values);
            Ok(())
        }
        (_, [first, ..]) if values.len() <= 4 => write_vector(site, result, Ty::bits(first.ty), values),
        _ => Err(invalid("an array must be returned in a `.param` variable")),
    }
}
