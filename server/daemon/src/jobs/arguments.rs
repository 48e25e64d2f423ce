//! Fits a job's launches to its module: names to kernels and addresses, and numbers to their parameters' types.

use std::collections::HashMap;

use simgpu_proto::job::start_of;
use simgpu_proto::launch::validate;
use simgpu_proto::v1::{self, JobLaunch, LoadModuleResponse, Param, ParamKind, argument, job_argument};
use simgpu_proto::{CudaCode, Error};

/// How many names an error lists.
const SHOWN: usize = 8;

/// `addresses` has every buffer that a launch names.
pub async fn launches(
    card: &v1::DeviceProperties,
    module: &LoadModuleResponse,
    addresses: &HashMap<&str, u64>,
    launches: &[JobLaunch],
) -> Result<Vec<v1::LaunchRequest>, Error> {
    let names: Vec<_> = module.kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    let fit = |launch: &JobLaunch| {
        let index = find("kernel", &launch.kernel, &names)?;
        let kernel = &module.kernels[index];
        let argument = |(index, given): (usize, &v1::JobArgument)| {
            let value = value(given, kernel.params.get(index), addresses);
            let refuse = |why| CudaCode::InvalidValue.error(format!("argument {index} of {} {why}", kernel.name));
            value.map(|value| v1::Argument { value }).map_err(refuse)
        };
        let request = v1::LaunchRequest {
            module: module.module,
            kernel_index: index as u32,
            grid: launch.grid,
            block: launch.block,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            arguments: launch.arguments.iter().enumerate().map(argument).collect::<Result<_, _>>()?,
            cooperative: launch.cooperative,
            ..Default::default()
        };
        validate(card, kernel, &request).map(|()| request)
    };
    let mut requests = Vec::new();
    for (launch, number) in launches.iter().zip(1..) {
        let place = |error: Error| Error { message: format!("launch {number}: {}", error.message), ..error };
        requests.push(fit(launch).map_err(place)?);
        // Many launches of a module with many kernels take a while, and this thread relays for every session.
        tokio::task::coop::consume_budget().await;
    }
    Ok(requests)
}

/// The address of the variable that a buffer stands for.
pub fn variable(module: &LoadModuleResponse, buffer: &v1::JobBuffer) -> Result<u64, Error> {
    let names: Vec<_> = module.variables.iter().map(|variable| variable.name.as_str()).collect();
    let v1::Variable { bytes, address, .. } = module.variables[find("variable", &buffer.name, &names)?];
    if buffer.bytes > bytes {
        let why = format!("buffer {} has {} bytes, and the module's variable has {bytes}", buffer.name, buffer.bytes);
        return Err(CudaCode::InvalidValue.error(why));
    }
    Ok(address)
}

/// Unlike `names::find`, this mangles the name wanted. Demangling a tenant's could take any time and memory.
fn find(kind: &str, wanted: &str, names: &[&str]) -> Result<usize, Error> {
    let parts: String = wanted.split("::").map(|part| format!("{}{part}", part.len())).collect();
    let starts = match wanted.contains("::") {
        true => [format!("_ZN{parts}E"), format!("_ZN{parts}I")],
        false => [format!("_Z{parts}"), format!("_ZL{parts}")],
    };
    let mangled = |&index: &usize| starts.iter().any(|start| names[index].starts_with(start));
    let exact = names.iter().position(|&name| name == wanted);
    let found: Vec<_> = exact.map_or_else(|| (0..names.len()).filter(mangled).collect(), |index| vec![index]);
    let list = |names: &mut dyn Iterator<Item = &str>| names.take(SHOWN).map(start_of).collect::<Vec<_>>().join(", ");
    let wanted = start_of(wanted);
    Err(CudaCode::SymbolNotFound.error(match found[..] {
        [index] => return Ok(index),
        [] => format!("the module has no {kind} {wanted:?}; it has [{}]", list(&mut names.iter().copied())),
        _ => format!("more than one {kind} is {wanted:?}; name one of {}", list(&mut found.iter().map(|&i| names[i]))),
    }))
}

/// An argument past the last parameter, or of the wrong size, is left for `validate` to report.
fn value(
    given: &v1::JobArgument,
    param: Option<&Param>,
    addresses: &HashMap<&str, u64>,
) -> Result<Option<argument::Value>, String> {
    use argument::Value as To;
    use job_argument::Value as From;
    let (Some(value), Some(param)) = (&given.value, param) else { return Ok(None) };
    let real = |number: f64| match param.size {
        4 if (number as f32).is_finite() == number.is_finite() => Ok(To::F32(number as f32)),
        8 => Ok(To::F64(number)),
        size => Err(format!("is {number}, which is no float of {size} bytes")),
    };
    Ok(Some(match (value.clone(), param.kind()) {
        (From::Raw(bytes), _) => To::Raw(bytes),
        (_, ParamKind::Aggregate) => return Err("is one value, and its parameter is a struct; give its bytes".into()),
        (From::F32(_) | From::F64(_) | From::Real(_), ParamKind::Integer) => {
            return Err("is a float, and its parameter is an integer or a pointer".into());
        }
        (From::F32(number), _) => To::F32(number),
        (From::F64(number), _) => To::F64(number),
        (From::Real(number), _) => real(number)?,
        (From::Integer(number), ParamKind::Float) => real(number as f64)?,
        (_, ParamKind::Float) => return Err("is an integer or a pointer, and its parameter is a float".into()),
        (From::Buffer(name), _) => To::Pointer(addresses[name.as_str()].wrapping_add(given.offset_bytes)),
        (From::I32(number), _) => To::I32(number),
        (From::U32(number), _) => To::U32(number),
        (From::I64(number), _) => To::I64(number),
        (From::U64(number), _) => To::U64(number),
        // PTX does not say whether a parameter is signed.
        (From::Integer(number), _) => match param.size {
            size @ 1..=8 if (-1 << (8 * size - 1)..1 << (8 * size)).contains(&i128::from(number)) => {
                To::Raw(number.to_le_bytes()[..size as usize].to_vec().into())
            }
            size => return Err(format!("is {number}, which does not fit its parameter's {size} bytes")),
        },
    }))
}

#[test]
fn a_kernel_is_found_by_its_name_in_cpp() {
    let names = ["f", "_Z1fi", "_ZN1n1fEi", "_Z1gi", "_Z1gf", "_Z2ggv", "_ZN1n1tIfEEvPT_", "_ZL1sv"];
    for (wanted, index) in [("f", 0), ("_Z1fi", 1), ("n::f", 2), ("gg", 5), ("n::t", 6), ("s", 7)] {
        assert_eq!(find("kernel", wanted, &names), Ok(index), "{wanted}");
    }
    assert!(find("kernel", "g", &names).unwrap_err().message.ends_with("one of _Z1gi, _Z1gf"));
    assert!(find("kernel", "n", &names).unwrap_err().message.contains("has no kernel"));
}
