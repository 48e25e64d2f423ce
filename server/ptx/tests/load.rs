//! What `load` accepts and refuses. What instructions compute is tested in `tests/kernels`.

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use simgpu_abi::{Param, ParamKind, VariableKind};
use simgpu_ir::{Module, describe};
use simgpu_ptx::{Error, OPCODES, limits, load};

const HEADER: &str = ".version 8.0\n.target sm_75\n.address_size 64\n";

/// A module whose kernel `k` has `body` from line 6.
fn kernel(body: &str) -> String {
    let registers = ".reg .b32 %r<4>; .reg .b64 %l<4>; .reg .b16 %h<4>; .reg .pred %p<4>;";
    format!("{HEADER}.entry k(.param .u64 a) {{\n{registers}\n{body}\n}}\n")
}

fn text(ptx: &str) -> Result<Module, Error> {
    load(&[ptx.as_bytes()])
}

fn for_target(target: u32) -> Vec<u8> {
    kernel("ret;").replace("sm_75", &format!("sm_{target}")).into_bytes()
}

const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

fn put(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes[offset..offset + value.len()].copy_from_slice(value);
}

fn entry(kind: u16, target: u32, flags: u64, contents: &[u8]) -> Vec<u8> {
    let payload = match flags {
        ZSTD => compress_to_vec(contents, CompressionLevel::Fastest),
        LZ4 => {
            let mut packed = vec![0; 2 * contents.len() + 32];
            let length = lz4_flex::block::compress_into(contents, &mut packed).unwrap();
            packed[..length].to_vec()
        }
        _ => contents.to_vec(),
    };
    let padded = payload.len().next_multiple_of(8);
    let mut bytes = vec![0; 72 + padded];
    put(&mut bytes, 0, &kind.to_le_bytes());
    put(&mut bytes, 4, &72u32.to_le_bytes());
    put(&mut bytes, 8, &padded.to_le_bytes());
    put(&mut bytes, 16, &(payload.len() as u32).to_le_bytes());
    put(&mut bytes, 28, &target.to_le_bytes());
    put(&mut bytes, 40, &flags.to_le_bytes());
    put(&mut bytes, 56, &contents.len().to_le_bytes());
    put(&mut bytes, 72, &payload);
    bytes
}

fn fat_binary(entries: &[Vec<u8>]) -> Vec<u8> {
    let body = entries.concat();
    [&0xBA55_ED50u32.to_le_bytes()[..], &[1, 0, 16, 0], &body.len().to_le_bytes(), &body].concat()
}

/// An ELF file with one section besides its table of names.
fn cubin(section: &str, contents: &[u8]) -> Vec<u8> {
    let names = format!("\0{section}\0");
    let mut bytes = vec![0; 4 * 64];
    put(&mut bytes, 0, b"\x7fELF\x02\x01\x01");
    put(&mut bytes, 40, &[64]);
    put(&mut bytes, 58, &[64, 0, 3, 0, 1]);
    for (header, name, kind, data) in [(128, 0, 3, names.as_bytes()), (192, 1, 1, contents)] {
        let offset = bytes.len();
        put(&mut bytes, header, &[name, 0, 0, 0, kind]);
        put(&mut bytes, header + 24, &offset.to_le_bytes());
        put(&mut bytes, header + 32, &data.len().to_le_bytes());
        bytes.extend(data);
    }
    bytes
}

#[test]
fn fat_binaries_in_each_compression() {
    for flags in [0, LZ4, ZSTD] {
        let image =
            fat_binary(&[entry(CUBIN, 52, 0, &cubin(".text", b"code")), entry(PTX, 52, flags, &for_target(52))]);
        assert_eq!(load(&[&image]).unwrap().target, 52);
    }
}

#[test]
fn the_entry_nearest_below_turing_is_chosen() {
    let chosen = |targets: &[u32]| {
        let entries: Vec<_> = targets.iter().map(|&target| entry(PTX, target, 0, &for_target(target))).collect();
        load(&[&fat_binary(&entries)]).unwrap().target
    };
    assert_eq!(chosen(&[35, 90, 70, 80]), 70);
    assert_eq!(chosen(&[120, 80, 90]), 80);
}

#[test]
fn cubins_give_up_their_ptx_or_name_the_remedy() {
    let with = cubin(".nv_debug_ptx_txt", kernel("ret;").replace('\n', "\0").as_bytes());
    let without = cubin(".text", b"code");
    for (cubin, has_ptx) in [(with, true), (without, false)] {
        for image in [fat_binary(&[entry(CUBIN, 75, ZSTD, &cubin)]), cubin] {
            match load(&[&image]) {
                Ok(module) => assert!(has_ptx && module.kernel("k").is_some()),
                Err(error) => assert!(!has_ptx && error.to_string().contains("-gencode"), "{error}"),
            }
        }
    }
}

#[test]
fn damaged_containers_are_refused() {
    let image = fat_binary(&[entry(PTX, 75, LZ4, &for_target(75))]);
    for length in 1..image.len() {
        assert!(matches!(load(&[&image[..length]]), Err(Error::Invalid(_))), "cut to {length}");
    }
    let mut bomb = image;
    put(&mut bomb, 16 + 56, &u64::MAX.to_le_bytes());
    assert!(matches!(load(&[&bomb]), Err(Error::OverLimit(_))));
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let clean = kernel("add.u32 %r0, %r1, 1; // plus one");
    let saved = format!("\u{feff}{}\0garbage", clean.replace('\n', "\r\n").replace(' ', "\t").replace("one", "один"));
    let latin1 = clean.bytes().chain(*b"// \xe9").collect::<Vec<_>>();
    for variant in [saved.as_bytes(), &latin1] {
        assert_eq!(load(&[variant]).unwrap().functions, text(&clean).unwrap().functions);
    }
    assert_eq!(
        text(&clean.replace('\n', "\r")).unwrap().functions[0].inst_count(),
        text(&clean).unwrap().functions[0].inst_count()
    );
}

#[test]
fn a_diagnostic_shows_its_line() {
    let message = text(&kernel("add.u32 %r0, %r1 %r2;")).unwrap_err().to_string();
    let lines: Vec<&str> = message.lines().map(str::trim_end).collect();
    assert_eq!(lines[0], "PTX line 6: expected `;`, found `%r2`");
    assert_eq!(lines[2..], ["6 | add.u32 %r0, %r1 %r2;", "  |                  ^^^"]);
}

#[test]
fn invalid_ptx_is_explained() {
    let in_kernel = [
        ("mov.u32 %r4, 0;", "`%r4` is not declared"),
        ("bra NOWHERE;", "`NOWHERE` is not declared"),
        ("A: A: bra A;", "`A` is declared twice"),
        ("add.u32 %r0, %r1;", "`add` cannot have 2 operands"),
        ("add.u64 %l0, %r1, 1;", "`%r1` holds 32 bits, and 64 bits must go here"),
        ("@%r0 ret;", "a predicate must go here"),
        ("mov.u32 1, %r0;", "should be a register"),
        ("ld.global.u32 %r0, %l0;", "square brackets"),
        ("ld.global.v4.u32 {%r0, %r1}, [%l0];", "a vector of 4"),
        ("st.param.u64 [a], 0;", "cannot be written"),
        (".param .b8 s[8]; st.param.u64 [s+4], 0;", "outside its parameter"),
        ("mov.u32 %r0, 1 / 0;", "division by zero"),
        ("mov.u64 %l0, 0x10000000000000000;", "not a 64-bit integer"),
        ("call k;", "is a kernel"),
        ("/* open", "this comment never ends"),
        ("mov.u32 %r0, é;", "has no meaning"),
    ];
    let modules = [
        ("__global__ void k() {}".into(), "starts with `.version`"),
        (String::new(), "the text ends"),
        (kernel("") + ".entry k() {}", "`k` is defined twice"),
        (format!("{HEADER}.global .u32 v[2] = {{1, 2, 3}};"), "shape"),
        (format!("{HEADER}.global .align 3 .u32 v;"), "power of two"),
        (format!("{HEADER}.entry k() {{"), "expected `}`"),
    ];
    for (ptx, wanted) in in_kernel.map(|(body, wanted)| (kernel(body), wanted)).into_iter().chain(modules) {
        match text(&ptx) {
            Err(Error::Invalid(message)) => assert!(message.contains(wanted), "{message}"),
            other => panic!("{ptx}\ngave {other:?}"),
        }
    }
}

#[test]
fn limits_are_enforced() {
    let nested = |open: &str, close: &str| open.repeat(100_000) + "1" + &close.repeat(100_000);
    let modules = [
        kernel(&"{".repeat(100_000)),
        kernel(&format!("mov.u32 %r0, {};", nested("(", ")"))),
        kernel(&format!("mov.u32 %r0, {};", nested("- ", ""))),
        kernel(&format!("mov.u32 %r0, {};", nested("1 ? 1 : ", ""))),
        format!("{HEADER}.global .u32 v = {};", nested("{", "}")),
        kernel(".reg .b32 %many<4000000000>;"),
        kernel(".local .b8 frame[4000000000];"),
        kernel(&format!("add{}.u32 %r0, 1, 1;", ".sat".repeat(40))),
        format!("{HEADER}.global .u64 v[4000000000][4000000000][4000000000];"),
        format!("{HEADER}.global .u8 v[2][4000000000] = {{{{1}}, {{1}}}};"),
        format!("{HEADER}.func f(.param .b8 p[100000]);"),
        " ".repeat(limits::TEXT_BYTES + 1),
    ];
    for ptx in modules {
        let result = text(&ptx);
        assert!(matches!(result, Err(Error::OverLimit(_))), "{}\ngave {result:?}", &ptx[..ptx.len().min(200)]);
    }
}

#[test]
fn short_addresses_are_unsupported() {
    assert!(matches!(text(&kernel("").replace("size 64", "size 32")), Err(Error::Unsupported(_))));
}

#[test]
fn an_unknown_instruction_is_named_with_its_line() {
    let module = text(&(kernel("frobnicate.all [%r0, {1}];") + ".entry other() { ret; }")).unwrap();
    let reasons: Vec<_> = describe(&module).kernels.into_iter().map(|kernel| kernel.unsupported).collect();
    assert_eq!(reasons, [Some("`frobnicate.all` is not an instruction that simgpu knows (PTX line 6)".into()), None]);
}

#[test]
fn a_module_is_described() {
    let sums: String = (0..40).map(|index| format!("add.u32 %r0, %r0, %r{index};")).collect();
    let loads: String = (0..40).map(|index| format!("ld.shared.u32 %r{index}, [tile+{}];", 4 * index)).collect();
    let ptx = format!(
        "{HEADER}.const .u16 table[3] = {{1, 2}}; .shared .u32 tile[40]; .shared .u32 unused[9];
        .entry k(.param .u8 a, .param .align 16 .b8 b[20], .param .u64 .ptr .global .align 256 c) .maxntid 16, 8 {{
            .reg .b32 %r<1000>; .local .b8 frame[24]; {loads} {sums}
        }}"
    );
    let info = describe(&text(&ptx).unwrap());
    let (kernel, table) = (&info.kernels[0], &info.variables[0]);
    let params = [(0, 1, ParamKind::Integer), (16, 20, ParamKind::Aggregate), (40, 8, ParamKind::Integer)];
    assert_eq!(kernel.params, params.map(|(offset, size, kind)| Param { offset, size, kind }));
    assert_eq!((kernel.param_bytes, kernel.static_shared_bytes, kernel.local_bytes), (48, 160, 32));
    assert_eq!(kernel.max_threads, Some(128));
    assert!((40..50).contains(&kernel.registers), "{} registers for 40 live words", kernel.registers);
    assert_eq!((table.kind, table.size, &table.initial[..]), (VariableKind::Constant, 6, &[1, 0, 2, 0][..]));
}

/// `SIMGPU_ROUNDS` makes the random tests longer.
fn rounds() -> u64 {
    std::env::var("SIMGPU_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap())
}

/// Whatever it is given, `load` must not panic or make malformed IR. Tells whether the module loaded.
fn survives(image: &[u8]) -> bool {
    let loaded = std::panic::catch_unwind(|| load(&[image]).map(|module| describe(&module)));
    let sound = matches!(
        loaded,
        Ok(Ok(_) | Err(Error::Invalid(_) | Error::OverLimit(_) | Error::Unsupported(_) | Error::NoPtx))
    );
    assert!(sound, "{}\ngave {loaded:?}", String::from_utf8_lossy(image));
    matches!(loaded, Ok(Ok(_)))
}

#[test]
fn random_instructions_are_survived() {
    let words = |text: &'static str| text.split_whitespace().collect::<Vec<_>>();
    let types = words(".pred .b8 .s8 .u16 .b16 .s32 .u32 .b32 .b64 .s64 .f16 .f16x2 .bf16 .bf16x2 .f32 .f64 .b128");
    let modifiers = words(
        ".v2 .v4 .sat .cc .wide .hi .lo .rn .rz .rzi .rni .ftz .global .shared .param .const .to .add .cas .min .lt \
         .and .sync .red .popc .up .all .ballot .clamp .l .pack .finite .relu .NaN .f4e .idx",
    );
    let operands = words(
        "%l0 %l1 %l2 %l3 %l0 %l1 %r0 %h0 %p0 %p1 !%p0 %p0|%p1 %l0|%p1 1 -1 1.5 _ [%l0] [%r0+4] [a] [s+2] [7] a s k \
         s[1] a+4 {%r0,%r1} {%h0,%h1,%h2,%h3} {%l0} {} %tid.x %clock64 %r0.b1 -%r0 %r0.h10 v v.y (s) ()",
    );
    let mut rng = fastrand::Rng::with_seed(1);
    let mut loaded = 0;
    for _ in 0..10 * rounds() {
        let opcode = &OPCODES[rng.usize(..OPCODES.len())];
        let count = rng.usize(*opcode.operands.start()..=*opcode.operands.end().min(&5));
        let (type_count, modifier_count) = (rng.usize(1..4), rng.usize(..3));
        let operands = if rng.bool() { &operands[..4] } else { &operands[..] };
        let mut some =
            |from: &[&'static str], count| (0..count).map(|_| from[rng.usize(..from.len())]).collect::<Vec<_>>();
        let suffix = [some(&modifiers, modifier_count), some(&types, type_count)].concat().concat();
        let line = format!("@%p0 {}{suffix} {};", opcode.name, some(operands, count).join(", "));
        loaded += u64::from(survives(kernel(&format!(".param .b8 s[6]; .reg .v2 .b32 v; {line}")).as_bytes()));
    }
    assert!(loaded > rounds());
}

#[test]
fn mutated_modules_are_survived() {
    let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/kernels/programs");
    let texts = ["calls", "spaces", "services", "warp", "debug"]
        .map(|name| std::fs::read(format!("{programs}/{name}.ptx")).unwrap());
    let containers = [LZ4, ZSTD].map(|flags| fat_binary(&[entry(PTX, 75, flags, &for_target(75))]));
    let images = [&texts[..], &containers, &[cubin(".nv_debug_ptx_txt", &for_target(75))]].concat();
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..rounds() {
        let mut pieces: Vec<&[u8]> =
            images[rng.usize(..images.len())].split_inclusive(|byte| b" .,;[".contains(byte)).collect();
        let (to, from) = (rng.usize(..pieces.len()), rng.usize(..pieces.len()));
        pieces[to] = pieces[from];
        let mut image = pieces.concat();
        if rng.bool() {
            let at = rng.usize(..image.len());
            image[at] = rng.u8(..);
        }
        survives(&image);
    }
}
