//! Why a module does not load.

const REASON_BYTES: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not well-formed PTX, or its container is damaged.
    #[error("{0}")]
    Invalid(String),
    /// It is past one of the [`crate::limits`].
    #[error("{0}")]
    OverLimit(String),
    /// It is valid, but none of it can run.
    #[error("{0}")]
    Unsupported(String),
    #[error(
        "the module holds machine code only, and simgpu runs PTX: rebuild it with \
         `-gencode arch=compute_75,code=compute_75` added, or with `-lineinfo` if it must be a cubin \
         (clang needs `--cuda-include-ptx=all`)"
    )]
    NoPtx,
    /// A fault of the front end's own.
    #[error("internal error: {0}")]
    Internal(#[from] simgpu_ir::VerifyError),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Invalid,
    OverLimit,
    Unsupported,
}

/// An error within one unit's text, before it is rendered.
#[derive(Debug)]
pub struct Problem {
    pub kind: Kind,
    pub message: String,
    /// A byte offset.
    pub at: Option<u32>,
}

pub type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    /// Places it, unless something that knew better already has.
    pub fn at(self, at: u32) -> Self {
        Problem { at: self.at.or(Some(at)), ..self }
    }
}

pub fn invalid(message: impl Into<String>) -> Problem {
    Problem { kind: Kind::Invalid, message: message.into(), at: None }
}

pub fn undeclared(name: &str) -> Problem {
    invalid(format!("`{name}` is not declared"))
}

pub fn unsupported(message: impl Into<String>) -> Problem {
    let mut message = message.into();
    // It may quote a long name, and every kernel that reaches the place gets a copy.
    message.truncate(message.floor_char_boundary(REASON_BYTES));
    Problem { kind: Kind::Unsupported, message, at: None }
}

pub fn over_limit(what: &str, limit: impl std::fmt::Display) -> Problem {
    Problem { kind: Kind::OverLimit, message: format!("{what}: the limit is {limit}"), at: None }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        match problem.kind {
            Kind::Invalid => Error::Invalid(problem.message),
            Kind::OverLimit => Error::OverLimit(problem.message),
            Kind::Unsupported => Error::Unsupported(problem.message),
        }
    }
}
