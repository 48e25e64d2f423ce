//! Operations that generated code leaves to the engine's helper.

use serde::{Deserialize, Serialize};
use simgpu_abi::Operation;

use crate::{Collective, Pure, Type};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Rare {
    /// With the types that [`crate::eval`] takes.
    Pure {
        op: Pure,
        operand: Type,
        result: Type,
        args: u8,
    },
    Collective(Collective),
}

impl Rare {
    pub fn encode(self) -> Operation {
        let mut bytes = [0; 8];
        postcard::to_slice(&self, &mut bytes).expect("an operation and its types take a byte each");
        Operation(bytes)
    }

    pub fn decode(operation: &Operation) -> Rare {
        postcard::from_bytes(&operation.0).expect("the compiler encoded it")
    }
}
