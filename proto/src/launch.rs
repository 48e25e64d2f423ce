//! What a card allows a launch. A client checks this to raise CUDA's errors at the call, and the server checks again.

use crate::v1::argument::Value;
use crate::v1::{Argument, DeviceProperties, Kernel, LaunchRequest, Occupancy};
use crate::{CudaCode, Error, dims};

/// Gives every error that CUDA reports at the launch call, but those for bad handles and a failed device.
pub fn validate(device: &DeviceProperties, kernel: &Kernel, launch: &LaunchRequest) -> Result<(), Error> {
    let refuse = |code: CudaCode, why: String| Err(code.error(format!("cannot launch {}: {why}", kernel.name)));
    let card = &device.name;
    if !kernel.unsupported.is_empty() {
        return refuse(CudaCode::NotSupported, kernel.unsupported.clone());
    }

    let (grid, block) = (dims(launch.grid), dims(launch.block));
    for (what, size, most) in [("grid", grid, dims(device.max_grid)), ("block", block, dims(device.max_block))] {
        if size.iter().zip(most).any(|(&n, most)| n == 0 || n > most) {
            let why = format!("its {what} is {size:?}, and a {card} takes from [1, 1, 1] to {most:?}");
            return refuse(CudaCode::InvalidConfiguration, why);
        }
    }
    let threads = volume(block);
    if threads > device.max_threads_per_block.into() {
        let why = format!("its block has {threads} threads, and a {card} takes {}", device.max_threads_per_block);
        return refuse(CudaCode::InvalidConfiguration, why);
    }
    if threads > kernel.max_threads_per_block.into() {
        let why =
            format!("its block has {threads} threads, and its launch bounds allow {}", kernel.max_threads_per_block);
        return refuse(CudaCode::InvalidValue, why);
    }
    if let Some(required) = kernel.required_block.map(<[u32; 3]>::from).filter(|&required| required != block) {
        return refuse(CudaCode::InvalidValue, format!("its block is {block:?}, and it requires {required:?}"));
    }

    let shared = u64::from(kernel.static_shared_bytes) + u64::from(launch.dynamic_shared_bytes);
    for (what, bytes, most) in [
        ("shared memory per block", shared, device.shared_bytes_per_block),
        ("local memory per thread", kernel.local_bytes.into(), device.max_local_bytes_per_thread),
        ("parameters", kernel.param_bytes.into(), device.max_param_bytes),
    ] {
        if bytes > most.into() {
            return refuse(
                CudaCode::InvalidValue,
                format!("it needs {bytes} bytes of {what}, and a {card} has {most}"),
            );
        }
    }
    if let Err(why) = check_arguments(kernel, launch) {
        return refuse(CudaCode::InvalidValue, why);
    }

    if launch.cooperative {
        let resident = resident_blocks(device, kernel, launch);
        if volume(grid) > resident.into() {
            let why =
                format!("its cooperative grid has {} blocks, and a {card} holds {resident} at once", volume(grid));
            return refuse(CudaCode::CooperativeLaunchTooLarge, why);
        }
    }
    Ok(())
}

fn check_arguments(kernel: &Kernel, launch: &LaunchRequest) -> Result<(), String> {
    if launch.arguments.is_empty() {
        let (wanted, given) = (kernel.param_bytes as usize, launch.params.len());
        return if wanted == given {
            Ok(())
        } else {
            Err(format!("it takes {wanted} bytes of parameters, not {given}"))
        };
    }
    if !launch.params.is_empty() {
        return Err("give either params or arguments, not both".to_owned());
    }
    if launch.arguments.len() != kernel.params.len() {
        return Err(format!("it takes {} arguments, not {}", kernel.params.len(), launch.arguments.len()));
    }
    for (index, (argument, param)) in launch.arguments.iter().zip(&kernel.params).enumerate() {
        let given = argument_bytes(argument).len();
        if given != param.size as usize {
            return Err(format!("argument {index} has {given} bytes, and its parameter has {}", param.size));
        }
    }
    Ok(())
}

/// The packed parameters of a launch that has passed [`validate`].
pub fn packed_params(kernel: &Kernel, launch: &LaunchRequest) -> Vec<u8> {
    let mut packed = launch.params.to_vec();
    packed.resize(kernel.param_bytes as usize, 0);
    for (argument, param) in launch.arguments.iter().zip(&kernel.params) {
        packed[param.offset as usize..][..param.size as usize].copy_from_slice(&argument_bytes(argument));
    }
    packed
}

fn argument_bytes(argument: &Argument) -> Vec<u8> {
    match &argument.value {
        Some(Value::Pointer(value) | Value::U64(value)) => value.to_le_bytes().into(),
        Some(Value::I32(value)) => value.to_le_bytes().into(),
        Some(Value::U32(value)) => value.to_le_bytes().into(),
        Some(Value::I64(value)) => value.to_le_bytes().into(),
        Some(Value::F32(value)) => value.to_le_bytes().into(),
        Some(Value::F64(value)) => value.to_le_bytes().into(),
        Some(Value::Raw(bytes)) => bytes.to_vec(),
        None => Vec::new(),
    }
}

/// The number of threads in a block, or of blocks in a grid.
pub fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().fold(1, |product, n| product.saturating_mul(n.into()))
}

/// How many blocks of a launch one multiprocessor holds at once, and why.
pub fn occupancy(device: &DeviceProperties, kernel: &Kernel, launch: &LaunchRequest) -> Occupancy {
    let threads = volume(dims(launch.block)).try_into().unwrap_or(u32::MAX);
    crate::occupancy(device, kernel, threads, launch.dynamic_shared_bytes, launch.cache())
}

/// How many the whole card holds.
pub fn resident_blocks(device: &DeviceProperties, kernel: &Kernel, launch: &LaunchRequest) -> u32 {
    occupancy(device, kernel, launch).blocks.saturating_mul(device.multiprocessors)
}
