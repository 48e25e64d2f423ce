//! What `load` accepts and refuses. What instructions compute is tested in `tests/kernels`.

use simgpu_abi::{Param, ParamKind, VariableKind};
use simgpu_fuzz::image::{CUBIN, LZ4, PTX, ZSTD, cubin, entry, fat_binary, put};
use simgpu_fuzz::ptx::{HEADER, kernel};
use simgpu_ir::{Module, describe};
use simgpu_ptx::{Error, load};

fn text(ptx: &str) -> Result<Module, Error> {
    load(&[ptx.as_bytes()])
}

fn for_target(target: u32) -> Vec<u8> {
    kernel("ret;").replace("sm_75", &format!("sm_{target}")).into_bytes()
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
    for flags in [LZ4, ZSTD] {
        let mut understated = fat_binary(&[entry(PTX, 75, flags, &(kernel("") + "\n\n").into_bytes())]);
        put(&mut understated, 16 + 56, &kernel("").len().to_le_bytes());
        assert!(matches!(load(&[&understated]), Err(Error::Invalid(_))));
    }
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let clean = kernel("add.u32 %r0, %r1, 1; // plus one");
    let saved = format!("\u{feff}{}\0garbage", clean.replace('\n', "\r\n").replace(' ', "\t").replace("one", "один"));
    let latin1 = clean.bytes().chain(*b"// \xe9").collect::<Vec<_>>();
    let wide: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(load(&[&wide]).unwrap_err().to_string().contains("save it as UTF-8"));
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
