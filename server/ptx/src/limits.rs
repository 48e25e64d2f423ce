//! Bounds on what a module may ask of the front end. Each is far above what compilers produce.

/// Bytes of PTX in a module, after decompression.
pub const TEXT_BYTES: usize = 64 << 20;
/// Bytes of the cubins in a module, after decompression.
pub const CUBIN_BYTES: usize = 256 << 20;
/// Units of PTX and cubins in a module, together.
pub const PIECES: usize = 1 << 16;
/// Tokens in a module.
pub const TOKENS: usize = 16 << 20;
/// Bytes of one name.
pub const NAME_BYTES: usize = 256 << 10;
/// The depth of blocks, of initialisers and of constant expressions.
pub const NESTING: u32 = 64;
/// Modifiers on one instruction.
pub const MODIFIERS: usize = 16;
/// Registers in one declaration, as in `%r<100>`.
pub const REGISTERS: u64 = 1 << 22;
/// Lines that hold instructions, in a module.
pub const LINES: usize = 2 << 20;
/// IR instructions, blocks and values in a module, together. A call or a return counts one more for each value.
pub const IR_SIZE: usize = 8 << 20;
/// The sum over a module's kernels of the IR instructions that each can reach.
pub const REACHED: usize = 1 << 28;
/// Bytes of a function's parameters, and of its results.
pub const PARAM_BYTES: u64 = 32 << 10;
/// Bytes of a function's local variables.
pub const FRAME_BYTES: u64 = 16 << 20;
/// Bytes of one variable.
pub const VARIABLE_BYTES: u64 = 1 << 40;
/// Bytes of all the initial values in a module.
pub const INITIAL_BYTES: u64 = 128 << 20;
/// A variable's alignment.
pub const ALIGNMENT: u64 = 1 << 20;
