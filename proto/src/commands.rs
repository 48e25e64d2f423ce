//! The table of commands, and what is derived from it.

use crate::v1::{self, command, reply};
use crate::{CudaCode, Error};

/// Calls `$then!` with a `method Variant Request Response;` row for each command.
#[macro_export]
macro_rules! with_commands {
    ($then:ident) => {
        $then! {
            malloc Malloc MallocRequest MallocResponse;
            free Free FreeRequest FreeResponse;
            get_memory_info GetMemoryInfo GetMemoryInfoRequest GetMemoryInfoResponse;
            memset Memset MemsetRequest MemsetResponse;
            memcpy_to_device MemcpyToDevice MemcpyToDeviceRequest MemcpyToDeviceResponse;
            memcpy_from_device MemcpyFromDevice MemcpyFromDeviceRequest MemcpyFromDeviceResponse;
            memcpy_on_device MemcpyOnDevice MemcpyOnDeviceRequest MemcpyOnDeviceResponse;
            load_module LoadModule LoadModuleRequest LoadModuleResponse;
            unload_module UnloadModule UnloadModuleRequest UnloadModuleResponse;
            launch Launch LaunchRequest LaunchResponse;
            create_stream CreateStream CreateStreamRequest CreateStreamResponse;
            destroy_stream DestroyStream DestroyStreamRequest DestroyStreamResponse;
            query_stream QueryStream QueryStreamRequest QueryStreamResponse;
            synchronize_stream SynchronizeStream SynchronizeStreamRequest SynchronizeStreamResponse;
            wait_event WaitEvent WaitEventRequest WaitEventResponse;
            create_event CreateEvent CreateEventRequest CreateEventResponse;
            destroy_event DestroyEvent DestroyEventRequest DestroyEventResponse;
            record_event RecordEvent RecordEventRequest RecordEventResponse;
            query_event QueryEvent QueryEventRequest QueryEventResponse;
            synchronize_event SynchronizeEvent SynchronizeEventRequest SynchronizeEventResponse;
            get_elapsed_time GetElapsedTime GetElapsedTimeRequest GetElapsedTimeResponse;
            launch_host_function LaunchHostFunction LaunchHostFunctionRequest LaunchHostFunctionResponse;
            complete_host_function CompleteHostFunction CompleteHostFunctionRequest CompleteHostFunctionResponse;
            synchronize_device SynchronizeDevice SynchronizeDeviceRequest SynchronizeDeviceResponse;
            reset_device ResetDevice ResetDeviceRequest ResetDeviceResponse;
            get_limit GetLimit GetLimitRequest GetLimitResponse;
            set_limit SetLimit SetLimitRequest SetLimitResponse;
            pause_profile PauseProfile PauseProfileRequest PauseProfileResponse;
            write_changes WriteChanges WriteChangesRequest WriteChangesResponse;
            read_changes ReadChanges ReadChangesRequest ReadChangesResponse;
        }
    };
}

/// A request that can be sent as a [`v1::Command`].
pub trait Call: Into<command::Request> {
    type Response: Into<reply::Response>;

    /// Takes this request's response, or its error, out of a reply.
    fn response(reply: Option<reply::Response>) -> Result<Self::Response, Error>;
}

macro_rules! implement_calls {
    ($($method:ident $variant:ident $request:ident $response:ident;)*) => {$(
        impl From<v1::$request> for command::Request {
            fn from(request: v1::$request) -> Self {
                Self::$variant(request)
            }
        }

        impl From<v1::$response> for reply::Response {
            fn from(response: v1::$response) -> Self {
                Self::$variant(response)
            }
        }

        impl Call for v1::$request {
            type Response = v1::$response;

            fn response(reply: Option<reply::Response>) -> Result<Self::Response, Error> {
                match reply {
                    Some(reply::Response::$variant(response)) => Ok(response),
                    Some(reply::Response::Error(error)) => Err(error),
                    _ => Err(CudaCode::Unknown.error(concat!("the reply is not for ", stringify!($variant)))),
                }
            }
        }
    )*};
}

with_commands!(implement_calls);

impl From<Error> for reply::Response {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
