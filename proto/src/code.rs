//! CUDA's error codes, each with its gRPC status.

/// The gRPC status codes in use, which are needed where tonic is not linked.
#[derive(Clone, Copy)]
enum Grpc {
    InvalidArgument = 3,
    NotFound = 5,
    AlreadyExists = 6,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Aborted = 10,
    Unimplemented = 12,
    Internal = 13,
    Unavailable = 14,
    DataLoss = 15,
}

macro_rules! codes {
    ($($name:ident = $value:literal, $grpc:ident, $description:literal;)*) => {
        /// A `cudaError_t` other than `cudaSuccess`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u32)]
        pub enum CudaCode {
            $(#[doc = $description] $name = $value,)*
        }

        impl CudaCode {
            pub const ALL: &[CudaCode] = &[$(Self::$name,)*];

            pub fn from_value(value: u32) -> Option<Self> {
                match value {
                    $($value => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// What `cudaGetErrorName` gives.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("cudaError", stringify!($name)),)*
                }
            }

            /// What `cudaGetErrorString` gives.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$name => $description,)*
                }
            }

            pub(crate) fn grpc_code(self) -> i32 {
                match self {
                    $(Self::$name => Grpc::$grpc as i32,)*
                }
            }
        }
    };
}

codes! {
    InvalidValue = 1, InvalidArgument, "invalid argument";
    MemoryAllocation = 2, ResourceExhausted, "out of memory";
    InitializationError = 3, FailedPrecondition, "initialization error";
    CudartUnloading = 4, Unavailable, "driver shutting down";
    InvalidConfiguration = 9, InvalidArgument, "invalid configuration argument";
    InvalidPitchValue = 12, InvalidArgument, "invalid pitch argument";
    InvalidSymbol = 13, NotFound, "invalid device symbol";
    InvalidDevicePointer = 17, InvalidArgument, "invalid device pointer";
    InvalidTexture = 18, InvalidArgument, "invalid texture reference";
    InvalidChannelDescriptor = 20, InvalidArgument, "invalid channel descriptor";
    InvalidMemcpyDirection = 21, InvalidArgument, "invalid copy direction for memcpy";
    InvalidFilterSetting = 26, InvalidArgument, "linear filtering not supported for non-float type";
    InvalidNormSetting = 27, InvalidArgument, "read as normalized float not supported for data type";
    InsufficientDriver = 35, FailedPrecondition, "CUDA driver version is insufficient for CUDA runtime version";
    DevicesUnavailable = 46, Unavailable, "CUDA-capable device(s) is/are busy or unavailable";
    MissingConfiguration = 52, FailedPrecondition, "__global__ function call is not configured";
    InvalidDeviceFunction = 98, NotFound, "invalid device function";
    NoDevice = 100, NotFound, "no CUDA-capable device is detected";
    InvalidDevice = 101, InvalidArgument, "invalid device ordinal";
    InvalidKernelImage = 200, InvalidArgument, "device kernel image is invalid";
    DeviceUninitialized = 201, FailedPrecondition, "invalid device context";
    NoKernelImageForDevice = 209, InvalidArgument, "no kernel image is available for execution on the device";
    ECCUncorrectable = 214, DataLoss, "uncorrectable ECC error encountered";
    UnsupportedLimit = 215, InvalidArgument, "limit is not supported on this architecture";
    PeerAccessUnsupported = 217, Unimplemented, "peer access is not supported between these two devices";
    InvalidPtx = 218, InvalidArgument, "a PTX JIT compilation failed";
    JitCompilerNotFound = 221, Internal, "PTX JIT compiler library not found";
    FileNotFound = 301, NotFound, "file not found";
    OperatingSystem = 304, Internal, "OS call failed or operation not supported on this OS";
    InvalidResourceHandle = 400, NotFound, "invalid resource handle";
    IllegalState = 401, FailedPrecondition, "the operation cannot be performed in the present state";
    SymbolNotFound = 500, NotFound, "named symbol not found";
    NotReady = 600, FailedPrecondition, "device not ready";
    IllegalAddress = 700, Aborted, "an illegal memory access was encountered";
    LaunchOutOfResources = 701, ResourceExhausted, "too many resources requested for launch";
    LaunchTimeout = 702, Aborted, "the launch timed out and was terminated";
    PeerAccessAlreadyEnabled = 704, AlreadyExists, "peer access is already enabled";
    PeerAccessNotEnabled = 705, FailedPrecondition, "peer access has not been enabled";
    SetOnActiveProcess = 708, FailedPrecondition, "cannot set while device is active in this process";
    ContextIsDestroyed = 709, NotFound, "context is destroyed";
    Assert = 710, Aborted, "device-side assert triggered";
    HostMemoryAlreadyRegistered = 712, AlreadyExists, "part or all of the requested memory range is already mapped";
    HostMemoryNotRegistered = 713, NotFound, "pointer does not correspond to a registered memory region";
    HardwareStackError = 714, Aborted, "hardware stack error";
    IllegalInstruction = 715, Aborted, "an illegal instruction was encountered";
    MisalignedAddress = 716, Aborted, "misaligned address";
    InvalidAddressSpace = 717, Aborted, "operation not supported on global/shared address space";
    InvalidPc = 718, Aborted, "invalid program counter";
    LaunchFailure = 719, Aborted, "unspecified launch failure";
    CooperativeLaunchTooLarge = 720, InvalidArgument, "too many blocks in cooperative launch";
    NotPermitted = 800, PermissionDenied, "operation not permitted";
    NotSupported = 801, Unimplemented, "operation not supported";
    StreamCaptureUnsupported = 900, FailedPrecondition, "operation not permitted when stream is capturing";
    StreamCaptureInvalidated = 901, FailedPrecondition, "operation failed due to a previous error during capture";
    StreamCaptureMerge = 902, FailedPrecondition, "operation would result in a merge of separate capture sequences";
    StreamCaptureUnmatched = 903, FailedPrecondition, "capture was not ended in the same stream as it began";
    StreamCaptureUnjoined = 904, FailedPrecondition, "capturing stream has unjoined work";
    StreamCaptureIsolation = 905, FailedPrecondition, "dependency created on uncaptured work in another stream";
    StreamCaptureImplicit = 906, FailedPrecondition, "operation would make the legacy stream depend on a capturing blocking stream";
    CapturedEvent = 907, FailedPrecondition, "operation not permitted on an event last recorded in a capturing stream";
    StreamCaptureWrongThread = 908, FailedPrecondition, "attempt to terminate a thread-local capture sequence from another thread";
    GraphExecUpdateFailure = 910, FailedPrecondition, "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update";
    Unknown = 999, Internal, "unknown error";
}
