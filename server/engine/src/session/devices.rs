//! Commands on a whole device: limits, synchronize and reset.

use std::sync::Arc;

use simgpu_proto::v1::{self, DeviceProperties, Limit};
use simgpu_proto::{CudaCode, Error};

use super::{Outcome, Session, now};
use crate::lock;
use crate::memory::Memory;
use crate::outbox::{Held, Ticket};
use crate::schedule::{QueueId, Scheduler, Scope};
use crate::services::Services;
use crate::timeline::Note;

const DEFAULT_STACK_BYTES: u32 = 1024;
const STACK_ALIGNMENT: u32 = 16;
const MAX_PRINTF_BYTES: u64 = 256 << 20;

pub struct Device {
    pub properties: DeviceProperties,
    pub default_stream: QueueId,
    pub services: Arc<Services>,
    pub stack_bytes: u32,
    /// The memory set aside for a heap whose size the client chose.
    heap: Option<Held>,
}

impl Device {
    pub fn new(index: usize, properties: DeviceProperties, memory: &Arc<Memory>, scheduler: &Scheduler) -> Self {
        Self {
            properties,
            default_stream: scheduler.default_stream(index),
            services: Arc::new(Services::new(index as u32, memory.clone())),
            stack_bytes: DEFAULT_STACK_BYTES,
            heap: None,
        }
    }
}

impl Session {
    pub(super) fn synchronize_device(&mut self, request: v1::SynchronizeDeviceRequest, ticket: Ticket) -> Outcome {
        let response = v1::SynchronizeDeviceResponse {}.into();
        self.scheduler.reply_when_done(self.device(request.device)?, Scope::Device, ticket, response)?;
        self.note(Note::Synchronize(request.device as usize, None));
        Ok(None)
    }

    pub(super) fn reset_device(&mut self, request: v1::ResetDeviceRequest) -> Outcome {
        let device = self.device(request.device)?;
        let error = CudaCode::ContextIsDestroyed.error("the device was reset before this was done");
        self.scheduler.reset(device, &error);
        for stream in self.streams.remove_device(device) {
            self.scheduler.close_stream(stream);
        }
        self.events.remove_device(device);
        self.note(Note::Close(device, None));
        self.staging.retain(|&(owner, _)| owner != device);
        for mut module in self.modules.remove_device(device) {
            self.forget_variables(&mut module);
        }
        for (_, block) in self.blocks.extract_if(|_, block| block.device == device).collect::<Vec<_>>() {
            self.forget_block(&block);
        }
        let properties = self.devices[device].properties.clone();
        self.devices[device] = Device::new(device, properties, &self.memory, &self.scheduler);
        now(v1::ResetDeviceResponse {})
    }

    pub(super) fn get_limit(&mut self, request: v1::GetLimitRequest) -> Outcome {
        let device = &self.devices[self.working_device(request.device)?];
        let value = match request.limit() {
            Limit::StackBytes => device.stack_bytes.into(),
            Limit::PrintfBytes => lock(&device.services.output).limit,
            Limit::HeapBytes => lock(&device.services.heap).limit(),
            Limit::Unspecified => return Err(unsupported(request.limit)),
        };
        now(v1::GetLimitResponse { value })
    }

    pub(super) fn set_limit(&mut self, request: v1::SetLimitRequest, held: Option<Held>) -> Outcome {
        let device = self.working_device(request.device)?;
        let device = &mut self.devices[device];
        let at_most = |most: u64| match request.value {
            value if value <= most => Ok(value),
            value => Err(CudaCode::InvalidValue.error(format!("that limit is at most {most} bytes, not {value}"))),
        };
        match request.limit() {
            Limit::StackBytes => {
                let bytes = at_most(device.properties.max_local_bytes_per_thread.into())? as u32;
                device.stack_bytes = bytes.next_multiple_of(STACK_ALIGNMENT);
            }
            Limit::PrintfBytes => lock(&device.services.output).limit = at_most(MAX_PRINTF_BYTES)?,
            Limit::HeapBytes => {
                lock(&device.services.heap).set_limit(request.value)?;
                device.heap = held;
            }
            Limit::Unspecified => return Err(unsupported(request.limit)),
        }
        now(v1::SetLimitResponse {})
    }
}

fn unsupported(limit: i32) -> Error {
    CudaCode::UnsupportedLimit.error(format!("there is no limit {limit}; there are the stack, printf and the heap"))
}
