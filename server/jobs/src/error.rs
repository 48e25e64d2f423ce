//! What can go wrong, and what a client is told of it.

use std::fmt;

use simgpu_proto::CudaCode;
use simgpu_proto::job::start_of;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    /// Trying again as things are would give the same.
    Refused(simgpu_proto::Error),
    /// The job was cancelled or deleted, or its lease ran out and it was put back.
    LeaseLost,
    DiskFull,
    Database(sqlx::Error),
}

impl Error {
    /// Whether the same call may work later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::DiskFull | Self::Database(_))
    }

    pub(crate) fn invalid(why: impl Into<String>) -> Self {
        CudaCode::InvalidValue.error(why).into()
    }

    pub(crate) fn unknown(id: &str) -> Self {
        CudaCode::InvalidResourceHandle.error(format!("there is no job {:?}, or it has expired", start_of(id))).into()
    }

    /// Only the operator can mend it.
    pub(crate) fn unusable(why: impl fmt::Display) -> Self {
        CudaCode::InitializationError.error(format!("the job database cannot be used: {why}")).into()
    }
}

impl From<simgpu_proto::Error> for Error {
    fn from(error: simgpu_proto::Error) -> Self {
        Self::Refused(error)
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::unusable(format!("a record is damaged ({error})"))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            // SQLITE_FULL, and PostgreSQL's disk_full.
            Some("13" | "53100") => Self::DiskFull,
            // SQLite's codes are the extended ones: "corrupt", "corrupt index" and "not a database".
            Some("11" | "779" | "26") => Self::unusable(error),
            // PostgreSQL's wrong role, password, database and privilege.
            Some("28000" | "28P01" | "3D000" | "42501") => Self::unusable(error),
            // A certificate that cannot be trusted comes as invalid data.
            _ if matches!(&error, sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData) => {
                Self::unusable(error)
            }
            _ if matches!(error, sqlx::Error::Tls(_) | sqlx::Error::Configuration(_)) => Self::unusable(error),
            _ => Self::Database(error),
        }
    }
}

impl From<Error> for simgpu_proto::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(error) => error,
            Error::LeaseLost => CudaCode::IllegalState.error(error.to_string()),
            Error::DiskFull => CudaCode::MemoryAllocation.error(error.to_string()),
            Error::Database(_) => CudaCode::DevicesUnavailable.error(error.to_string()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => f.write_str(&error.message),
            Self::LeaseLost => f.write_str("the job is no longer this node's"),
            Self::DiskFull => f.write_str("the disk that holds the jobs is full; delete some, or tell the operator"),
            Self::Database(error) => write!(f, "the job database failed: {error}"),
        }
    }
}

impl std::error::Error for Error {}
