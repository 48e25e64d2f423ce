//! A `.cases` file: on each line, PTX whose operands carry their values, as in `add.s32 r=3, r:1, r:2;`.
//!
//! A letter gives a register's type as inline assembly does. `:` gives its value before, and `=` its value after.

use std::fmt::Write;

use crate::answers::lines;
use crate::element::{Element, WORD};
use crate::{Argument, Launch, Result, Target, all_passed};

/// Every thread runs every line. The second warp is partial.
const THREADS: usize = 33;

struct Expectation<'t> {
    line: &'t str,
    element: Element,
    bits: u64,
}

#[derive(Default)]
struct Kernel<'t> {
    body: String,
    inputs: Vec<u64>,
    outputs: Vec<Expectation<'t>>,
    registers: usize,
}

/// The PTX that runs the lines of `text`.
pub fn ptx(text: &str) -> Result<String> {
    Ok(Kernel::of(text)?.ptx())
}

/// Runs each line twice: on values from memory, and on constants, which a compiler may fold.
pub fn check(text: &str, target: &dyn Target) -> Result<()> {
    let kernel = Kernel::of(text)?;
    let inputs = kernel.inputs.iter().flat_map(|&input| [input; THREADS]).collect::<Vec<_>>();
    let outputs = vec![0xa5; kernel.outputs.len() * THREADS * WORD.bytes];
    let arguments = vec![Argument::Buffer(WORD.encode(&inputs)), Argument::Buffer(outputs)];
    let launch = Launch::new("cases", [1; 3], [THREADS as u32, 1, 1], arguments);
    let after = target.launch(&[&kernel.ptx()], &launch)?.finished()?;

    let rows = kernel.outputs.iter().zip(after[1].chunks(THREADS * WORD.bytes));
    let failures = rows.filter_map(|(&Expectation { line, element, bits }, row)| {
        let mut values = row.chunks(WORD.bytes).map(|word| element.decode(word)[0]);
        let got = values.find(|&got| !element.same(got, bits))?;
        Some(format!("{line}\n    gave {}, not {}", element.show(got), element.show(bits)))
    });
    all_passed(failures.collect())
}

impl<'t> Kernel<'t> {
    fn of(text: &'t str) -> Result<Self> {
        let mut kernel = Kernel::default();
        for constant in [false, true] {
            for line in lines(text) {
                kernel.add(line, constant).map_err(|error| format!("in `{line}`: {error}"))?;
            }
        }
        Ok(kernel)
    }

    fn add(&mut self, line: &'t str, constant: bool) -> Result<()> {
        let (mut before, mut code, mut after) = (String::new(), String::new(), String::new());
        let outputs = self.outputs.len();
        for piece in line.split_inclusive([' ', ',', ';', '{', '}', '|', '!', '@']) {
            let (sign, operand) = piece.split_at(usize::from(piece.starts_with('-')));
            let &[class @ (b'p' | b'h' | b'r' | b'l' | b'f' | b'd'), b':' | b'=', ..] = operand.as_bytes() else {
                code += piece;
                continue;
            };
            let float = matches!(class, b'f' | b'd');
            // An integer may be followed by a video selector.
            let ends = |c: char| !(c.is_ascii_alphanumeric() || ":=-".contains(c) || (float && c == '.'));
            let (values, rest) = operand[1..].split_at(operand[1..].find(ends).unwrap_or(operand.len() - 1));
            let register = self.operand(line, class, values, constant, [&mut before, &mut after])?;
            write!(code, "{sign}{register}{rest}")?;
        }
        if self.outputs.len() == outputs {
            return Err("the line expects nothing".into());
        }
        Ok(writeln!(self.body, "{{\n{before}{code}\n{after}}}")?)
    }

    /// Adds the code that goes before and after the line for one operand, and gives its register.
    fn operand(
        &mut self,
        line: &'t str,
        class: u8,
        values: &str,
        constant: bool,
        code: [&mut String; 2],
    ) -> Result<String> {
        let [before, after] = code;
        let element = Element::named(match class {
            b'h' => "u16",
            b'l' => "u64",
            b'f' => "f32",
            b'd' => "f64",
            _ => "u32",
        })?;
        self.registers += 1;
        let (bits, word) = (8 * element.bytes, format!("%v{}", self.registers));
        let register = if class == b'p' { format!("%p{}", self.registers) } else { word.clone() };
        writeln!(before, ".reg .b{bits} {word};")?;
        if class == b'p' {
            writeln!(before, ".reg .pred {register};")?;
        }
        let (input, output) = values.split_once('=').map_or((values, None), |(input, output)| (input, Some(output)));
        if let Some(input) = input.strip_prefix(':') {
            let value = element.parse(input)?;
            if constant {
                writeln!(before, "mov.b{bits} {word}, {value:#x};")?;
            } else {
                writeln!(before, "ld.global.b{bits} {word}, [%in+{}];", self.inputs.len() * THREADS * WORD.bytes)?;
                self.inputs.push(value);
            }
            if class == b'p' {
                writeln!(before, "setp.ne.b32 {register}, {word}, 0;")?;
            }
        }
        if let Some(output) = output {
            if class == b'p' {
                writeln!(after, "selp.b32 {word}, 1, 0, {register};")?;
            }
            writeln!(after, "st.global.b{bits} [%out+{}], {word};", self.outputs.len() * THREADS * WORD.bytes)?;
            self.outputs.push(Expectation { line, element, bits: element.parse(output)? });
        }
        Ok(register)
    }

    fn ptx(&self) -> String {
        format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n.entry cases(.param .u64 in, .param .u64 out) {{\n\
             .reg .b32 %thread;\n.reg .b64 %in, %out;\nmov.u32 %thread, %tid.x;\n\
             ld.param.u64 %in, [in];\nmad.wide.u32 %in, %thread, 8, %in;\n\
             ld.param.u64 %out, [out];\nmad.wide.u32 %out, %thread, 8, %out;\n{}}}\n",
            self.body
        )
    }
}
