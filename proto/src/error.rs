//! Making an [`Error`], and carrying it in a gRPC status.

use std::fmt;

use crate::{CudaCode, Error};

impl CudaCode {
    /// `message` says what went wrong and, where there is something to do, what.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error {
            cuda_code: self as u32,
            cuda_name: self.name().to_owned(),
            grpc_code: self.grpc_code(),
            message: message.into(),
            sticky: false,
            site: None,
        }
    }
}

impl Error {
    /// A code from a newer server reads as [`CudaCode::Unknown`].
    pub fn code(&self) -> CudaCode {
        CudaCode::from_value(self.cuda_code).unwrap_or(CudaCode::Unknown)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.cuda_name)
    }
}

impl std::error::Error for Error {}

#[cfg(feature = "grpc")]
mod status {
    use tonic::{Code, Status};
    use tonic_types::{ErrorDetails, StatusExt};

    use super::*;

    const DOMAIN: &str = "simgpu";
    /// A status travels in headers, which many clients limit to 8 KiB, and holds its message twice, escaped.
    const MAX_MESSAGE_BYTES: usize = 1500;

    impl From<Error> for Status {
        fn from(mut error: Error) -> Status {
            error.message.truncate(error.message.floor_char_boundary(MAX_MESSAGE_BYTES));
            let metadata = [
                ("cuda_code".to_owned(), error.cuda_code.to_string()),
                ("sticky".to_owned(), error.sticky.to_string()),
            ];
            let details = ErrorDetails::with_error_info(error.cuda_name, DOMAIN, metadata);
            Status::with_error_details(Code::from_i32(error.grpc_code), error.message, details)
        }
    }

    /// A status without simgpu's details came from the transport or a proxy, so the device is out of reach.
    impl From<Status> for Error {
        fn from(status: Status) -> Error {
            let metadata =
                status.get_details_error_info().filter(|info| info.domain == DOMAIN).map(|info| info.metadata);
            let field = |key| metadata.as_ref()?.get(key);
            let code = match field("cuda_code") {
                Some(value) => value.parse().ok().and_then(CudaCode::from_value).unwrap_or(CudaCode::Unknown),
                None => CudaCode::DevicesUnavailable,
            };
            let sticky = field("sticky").is_some_and(|value| value == "true");
            Error { grpc_code: status.code().into(), sticky, ..code.error(status.message()) }
        }
    }

    #[test]
    fn an_error_survives_a_status() {
        let error = Error { sticky: true, ..CudaCode::IllegalAddress.error("kernel k wrote to 0x0") };
        let status = Status::from(error.clone());
        assert_eq!(status.code(), Code::Aborted);
        assert_eq!(Error::from(status), error);
        assert_eq!(Error::from(Status::unavailable("refused")).code(), CudaCode::DevicesUnavailable);
    }
}
