//! A caller's `CUjit_option`s. Those that tune machine code have nothing to act on, which leaves the reports.

#![allow(unsafe_code)]

use std::time::Instant;

use simgpu::Result;

use crate::abi::{In, Out, invalid};

const WALL_TIME: u32 = 2;
const INFO_BUFFER: u32 = 3;
const INFO_BYTES: u32 = 4;
const ERROR_BUFFER: u32 = 5;
const ERROR_BYTES: u32 = 6;
const LAST: u32 = 35;

/// Each option, its value, and the place in the caller's array through which it is answered.
#[derive(Default)]
pub struct Log(Vec<(u32, usize, Out<usize>)>);

// SAFETY: the caller keeps its array and its buffers for as long as the call or the link that they were given to.
unsafe impl Send for Log {}

impl Log {
    pub fn new(count: u32, options: In<u32>, values: Out<usize>) -> Result<Self> {
        let options = options.slice(count as usize)?;
        if let Some(option) = options.iter().find(|&&option| option > LAST) {
            return Err(invalid(format!("there is no JIT option {option}")));
        }
        let given = In(values.0.cast_const());
        let given = options.iter().zip(given.slice(options.len())?).enumerate();
        Ok(Self(given.map(|(index, (&option, &value))| (option, value, values.at(index))).collect()))
    }

    /// Does `work`, and tells the caller how it went.
    pub fn record<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let outcome = work();
        if let Some((_, answer)) = self.option(WALL_TIME) {
            answer.offer((start.elapsed().as_secs_f32() * 1e3).to_bits() as usize);
        }
        self.write(INFO_BUFFER, INFO_BYTES, "");
        self.write(ERROR_BUFFER, ERROR_BYTES, outcome.as_ref().err().map_or("", |error| &error.message));
        outcome
    }

    fn option(&self, wanted: u32) -> Option<(usize, &Out<usize>)> {
        self.0.iter().find(|(option, ..)| *option == wanted).map(|(_, value, answer)| (*value, answer))
    }

    fn write(&self, buffer: u32, bytes: u32, text: &str) {
        if let (Some((buffer, _)), Some((room, written))) = (self.option(buffer), self.option(bytes)) {
            let buffer = Out::<u8>(std::ptr::with_exposed_provenance_mut(buffer));
            written.offer(buffer.set_text(text, room as u32 as usize).unwrap_or(0));
        }
    }
}
