//! Changes that mostly leave PTX well formed, and so get past the parser.

use fastrand::Rng;
use simgpu_ptx::OPCODES;

const TYPES: &str = ".pred .b8 .s8 .u16 .b16 .s32 .u32 .b32 .b64 .s64 .u64 .f16 .f16x2 .bf16 .bf16x2 .f32 .f64 .b128";
const MODIFIERS: &str = ".v2 .v4 .sat .cc .wide .hi .lo .rn .rz .rzi .rni .ftz .global .shared .local .param .const .to \
    .add .cas .min .lt .and .sync .red .popc .up .all .ballot .clamp .l .pack .finite .relu .NaN .f4e .idx .volatile .nc \
    .arrive .warp .approx .b .1d .2d .trap";
const OPERANDS: &str = "%l0 %l1 %l2 %l3 %l0 %l1 %r0 %h0 %p0 %p1 !%p0 %p0|%p1 %l0|%p1 1 -1 1.5 _ [%l0] [%r0+4] [a] [s+2] \
    [7] a s k s[1] a+4 {%r0,%r1} {%h0,%h1,%h2,%h3} {%l0} {} %tid.x %ctaid.x %clock64 %r0.b1 -%r0 %r0.h10 v v.y (s) () \
    [%l0,{%r0}] [%l0,{%r0,%r1}] {%r0,%r1,%r2,%r3}";
const NUMBERS: &str = "0 1 2 3 4 8 16 31 32 33 63 64 65 255 1024 65536 -1 -4 -64 0x7fffffff 0x80000000 0xffffffff \
    0x100000000 0x7fffffffffffffff 0x8000000000000000";
const STATEMENTS: [&str; 8] =
    ["bar.sync 0;", "bar.sync 1, 32;", "bar.warp.sync -1;", "ret;", "exit;", "trap;", "membar.gl;", "nanosleep.u32 1;"];

fn word<'t>(rng: &mut Rng, words: &'t str) -> &'t str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap_or_default()
}

/// Any opcode, with any modifiers and operands, for the body of a [`super::kernel`].
pub fn instruction(rng: &mut Rng) -> String {
    let opcode = &OPCODES[rng.usize(..OPCODES.len())];
    let count = rng.usize(*opcode.operands.start()..=*opcode.operands.end().min(&5));
    let (types, modifiers) = (rng.usize(1..4), rng.usize(..3));
    // The widest registers fit any type.
    let operands = if rng.bool() { "%l0 %l1 %l2 %l3" } else { OPERANDS };
    let mut some = |from, count| (0..count).map(|_| word(rng, from)).collect::<Vec<_>>();
    let suffix = [some(MODIFIERS, modifiers), some(TYPES, types)].concat().concat();
    format!(
        "{{ .param .b8 s[6]; .reg .v2 .b32 v; @%p0 {}{suffix} {}; }}",
        opcode.name,
        some(operands, count).join(", ")
    )
}

pub fn mutate(text: &[u8], rng: &mut Rng) -> Vec<u8> {
    let text = String::from_utf8_lossy(text);
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let is_statement = |at: &usize| lines[*at].ends_with([';', ':']) && !lines[*at].trim_start().starts_with('.');
    let statements: Vec<usize> = (0..lines.len()).filter(is_statement).collect();
    let [Some(&at), Some(&other)] = [(); 2].map(|()| rng.choice(&statements)) else {
        return super::kernel(&instruction(rng)).into_bytes();
    };
    let predicates =
        text.lines().filter(|line| line.contains("setp.")).filter_map(|line| line.split_whitespace().nth(1));
    let predicate = rng.choice(predicates.collect::<Vec<_>>()).map(|name| name.trim_end_matches(','));
    let guard = predicate.map(|name| format!("@{}{name} ", word(rng, "!").repeat(rng.usize(..2)))).unwrap_or_default();
    match rng.u32(..12) {
        0 => lines.insert(at, lines[other].clone()),
        1 => drop(lines.remove(at)),
        2 => lines.swap(at, other),
        3 | 4 => {
            let label = format!("J{}", rng.u16(..));
            lines[at] = format!("{label}:\n{}", lines[at]);
            lines.insert(other, format!("{guard}bra {label};"));
        }
        5 => lines.insert(at, format!("{}{}", guard.repeat(rng.usize(..2)), STATEMENTS[rng.usize(..STATEMENTS.len())])),
        6 => lines.insert(at, instruction(rng)),
        7 => lines[at].insert_str(0, &guard),
        _ => {
            let at = if rng.u32(..4) == 0 { rng.usize(..lines.len()) } else { at };
            lines[at] = replace_word(&lines[at], &text, rng);
        }
    }
    lines.join("\n").into_bytes()
}

/// Names, numbers and modifiers, and what lies between them.
fn pieces(text: &str) -> Vec<&str> {
    let within = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte) || !byte.is_ascii();
    let pieces = text.as_bytes().chunk_by(|a, b| (within(a) || b"%.".contains(a)) && within(b));
    pieces.filter_map(|piece| str::from_utf8(piece).ok()).collect()
}

/// Replaces one word of `line` by another of its kind.
fn replace_word(line: &str, text: &str, rng: &mut Rng) -> String {
    let mut own = pieces(line);
    let words: Vec<usize> = (0..own.len()).filter(|&at| own[at].ends_with(char::is_alphanumeric)).collect();
    let Some(at) = rng.choice(words) else { return line.into() };
    let first = own[at].as_bytes()[0];
    own[at] = match first {
        b'0'..=b'9' => word(rng, NUMBERS),
        b'.' if TYPES.contains(own[at]) => word(rng, TYPES),
        b'.' => word(rng, MODIFIERS),
        b'%' if rng.u32(..4) == 0 => word(rng, NUMBERS),
        b'a'..=b'z' if at == 0 => OPCODES[rng.usize(..OPCODES.len())].name,
        _ => rng
            .choice(Vec::from_iter(pieces(text).into_iter().filter(|piece| piece.as_bytes()[0] == first)))
            .unwrap_or(""),
    };
    own.concat()
}
