//! What makes a job well formed. A client checks this before it sends any data, and the server checks again.

use std::collections::HashMap;

use crate::v1::job_argument::Value;
use crate::v1::job_buffer::Input;
use crate::v1::{JobBuffer, JobSpec, JobState};
use crate::{ALLOCATION_ALIGNMENT, CudaCode, Error};

/// Buffers are stored and sent in pieces of this size.
pub const CHUNK_BYTES: usize = 1 << 20;
/// How much device printf a job keeps.
pub const MAX_PRINTED_BYTES: usize = 1 << 20;
pub const MAX_BUFFERS: usize = 1024;
pub const MAX_LAUNCHES: usize = 10_000;
pub const MAX_LABEL_BYTES: usize = 64;
pub const MAX_KEY_BYTES: usize = 256;
const MAX_NAME_BYTES: usize = 128;
const MAX_DIGEST_BYTES: usize = 64;
/// NumPy's own limit.
const MAX_DIMENSIONS: usize = 64;

impl JobState {
    /// Whether the job will never change again.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }

    /// Such as "queued".
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("JOB_STATE_").to_lowercase()
    }
}

impl JobBuffer {
    /// Its size, however that was given.
    pub fn size(&self) -> u64 {
        match &self.input {
            Some(Input::Data(data)) if self.bytes == 0 => data.len() as u64,
            _ => self.bytes,
        }
    }
}

/// What the job's own allocations take from a card.
pub fn device_bytes(spec: &JobSpec) -> u64 {
    let padded = |buffer: &JobBuffer| buffer.size().div_ceil(ALLOCATION_ALIGNMENT).saturating_mul(ALLOCATION_ALIGNMENT);
    spec.buffers.iter().filter(|buffer| !buffer.variable).map(padded).fold(0, u64::saturating_add)
}

/// Gives every error that can be found without the module's kernels and the card.
pub fn validate(spec: &JobSpec) -> Result<(), Error> {
    check(spec).map_err(|why| CudaCode::InvalidValue.error(why))
}

/// Refuses text that is long, or would not stay text in a list or a log.
pub fn check_text(what: &str, text: &str, most: usize) -> Result<(), String> {
    if text.len() > most || text.contains(char::is_control) {
        return Err(format!("{what} must be at most {most} bytes long, with no control characters"));
    }
    Ok(())
}

/// A buffer's name may become that of a file.
pub fn check_name(name: &str) -> Result<(), String> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        let rule = format!("use up to {MAX_NAME_BYTES} ASCII letters, digits and underscores");
        return Err(format!("{:?} cannot name a buffer: {rule}", start_of(name)));
    }
    Ok(())
}

/// As much of a name as an error should repeat.
pub fn start_of(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

fn check(spec: &JobSpec) -> Result<(), String> {
    check_text("a job's label", &spec.label, MAX_LABEL_BYTES)?;
    check_text("a pool's name", &spec.pool, MAX_NAME_BYTES)?;
    check_text("a card's name", &spec.card, MAX_NAME_BYTES)?;
    if spec.module.as_ref().is_none_or(|module| module.images.is_empty() && module.ptx.is_empty()) {
        return Err("the job has no module".into());
    }
    if spec.buffers.len() > MAX_BUFFERS {
        return Err(format!("a job has at most {MAX_BUFFERS} buffers, not {}", spec.buffers.len()));
    }
    if !(1..=MAX_LAUNCHES).contains(&spec.launches.len()) {
        return Err(format!("a job has from 1 to {MAX_LAUNCHES} launches, not {}", spec.launches.len()));
    }

    let mut sizes = HashMap::new();
    for buffer in &spec.buffers {
        check_name(&buffer.name)?;
        check_buffer(buffer).map_err(|why| format!("buffer {}: {why}", buffer.name))?;
        if sizes.insert(buffer.name.as_str(), buffer.size()).is_some() {
            return Err(format!("two buffers are named {}", buffer.name));
        }
    }
    for (launch, number) in spec.launches.iter().zip(1..) {
        for (index, argument) in launch.arguments.iter().enumerate() {
            let why = match (&argument.value, argument.offset_bytes) {
                (None, _) => "has no value".into(),
                (Some(Value::Buffer(name)), offset) => match sizes.get(name.as_str()) {
                    None => format!("names {:?}, which is none of the job's buffers", start_of(name)),
                    Some(&size) if offset > size => format!("points {offset} bytes into {name}, which has {size}"),
                    Some(_) => continue,
                },
                (Some(_), 0) => continue,
                (Some(_), _) => "has an offset, but is no buffer".into(),
            };
            return Err(format!("launch {number}: argument {index} {why}"));
        }
    }
    Ok(())
}

fn check_buffer(buffer: &JobBuffer) -> Result<(), String> {
    check_text("its dtype", &buffer.dtype, MAX_NAME_BYTES)?;
    match &buffer.input {
        _ if buffer.shape.len() > MAX_DIMENSIONS => Err(format!("a shape has at most {MAX_DIMENSIONS} dimensions")),
        Some(Input::Data(data)) if data.len() as u64 != buffer.size() => {
            Err(format!("it has {} bytes, and its data has {}", buffer.bytes, data.len()))
        }
        Some(Input::UploadDigest(digest)) if digest.len() > MAX_DIGEST_BYTES => {
            Err(format!("a digest has at most {MAX_DIGEST_BYTES} bytes"))
        }
        _ => Ok(()),
    }
}
