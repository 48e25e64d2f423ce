//! Input past each limit in `docs/limits.md` is refused, and large input within them is taken, under caps on this
//! process's memory and CPU time. Passing a cap ends it, after the name of the case.

use std::io::Write;
use std::sync::Mutex;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use simgpu_abi::Watch;
use simgpu_fuzz::image::{CUBIN, LZ4, PTX, ZSTD, cubin, entry, fat_binary, put};
use simgpu_fuzz::ptx::{HEADER, kernel};
use simgpu_fuzz::{cpu_seconds, job};
use simgpu_ir::observe::instrument;
use simgpu_ir::opt;
use simgpu_ptx::{Error, limits, load};

const MEMORY_BYTES: u64 = 3 << 30;
/// Several times what the slowest case takes in a debug build.
const SECONDS: u64 = 30;

#[expect(clippy::explicit_write, reason = "the harness keeps what `eprintln` prints until the test ends")]
fn capped<T>(name: &str, work: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = simgpu_proto::lock(&TURN);
    writeln!(std::io::stderr(), "{name} starts at {} s", cpu_seconds()).unwrap();
    for (resource, cap) in [(Resource::Data, MEMORY_BYTES), (Resource::Cpu, cpu_seconds() as u64 + SECONDS)] {
        setrlimit(resource, Rlimit { current: Some(cap), ..getrlimit(resource) }).unwrap();
    }
    work()
}

fn each(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

fn assert_over_limit(words: &str, images: &[&[u8]]) {
    match capped(words, || load(images).map(drop)) {
        Err(Error::OverLimit(message)) => {
            assert!(message.contains(words) && message.contains("the limit is"), "{message}")
        }
        other => panic!("{words}: {other:?}"),
    }
}

#[test]
fn containers() {
    let text = kernel("").into_bytes();
    for (kind, flags) in [(PTX, LZ4), (PTX, ZSTD), (CUBIN, ZSTD)] {
        let mut bomb = fat_binary(&[entry(kind, 75, flags, &text)]);
        put(&mut bomb, 16 + 56, &(limits::CUBIN_BYTES + 1).to_le_bytes());
        assert_over_limit("decompresses to", &[&bomb]);
    }
    assert_over_limit("bytes of PTX", &[&vec![0; limits::TEXT_BYTES / 2][..]; 3]);
    assert_over_limit("units and cubins", &[&fat_binary(&[entry(PTX, 75, ZSTD, &text)]).repeat(limits::PIECES + 1)]);

    // Sections that all have one very long name.
    let (mut named, count) = (cubin(&"x".repeat(16 << 20), b""), 60_000u16);
    let (table, end) = (named[64..256].to_vec(), named.len());
    named.extend([&table[..], &table[128..].repeat(count.into())].concat());
    put(&mut named, 40, &end.to_le_bytes());
    put(&mut named, 60, &count.to_le_bytes());
    assert!(matches!(capped("long names", || load(&[&named])), Err(Error::NoPtx)));
}

#[test]
fn declarations_and_nesting() {
    let nested = |open: &str, close: &str| open.repeat(100_000) + "1" + &close.repeat(100_000);
    let unprototyped = format!(".param .b8 p[32768]; T: .calltargets k; call %l0, ({}p), T;", "p, ".repeat(100_000));
    for (words, ptx) in [
        ("nested too deeply", kernel(&"{".repeat(100_000))),
        ("nested too deeply", kernel(&format!("mov.u32 %r0, {};", nested("(", ")")))),
        ("nested too deeply", kernel(&format!("mov.u32 %r0, {};", nested("- ", "")))),
        ("nested too deeply", kernel(&format!("mov.u32 %r0, {};", nested("1 ? 1 : ", "")))),
        ("nested too deeply", format!("{HEADER}.global .u32 v = {};", nested("{", "}"))),
        ("registers", kernel(".reg .b32 %many<4000000000>;")),
        ("local variables", kernel(".local .b8 frame[4000000000];")),
        ("modifiers", kernel(&format!("add{}.u32 %r0, 1, 1;", ".sat".repeat(40)))),
        ("one name", kernel(&format!("bra {};", "x".repeat(limits::NAME_BYTES + 1)))),
        ("one variable", format!("{HEADER}.global .u64 v[4000000000][4000000000][4000000000];")),
        ("alignment", format!("{HEADER}.global .align 2097152 .u8 v;")),
        ("initial values", format!("{HEADER}.global .u8 v[2][4000000000] = {{{{1}}, {{1}}}};")),
        ("bytes of parameters", format!("{HEADER}.func f(.param .b8 p[100000]);")),
        ("bytes of parameters", kernel(&unprototyped)),
    ] {
        assert_over_limit(words, &[ptx.as_bytes()]);
    }
}

#[test]
fn module_sizes() {
    let half = format!("{HEADER}.pragma {};", ",".repeat(limits::TOKENS / 2));
    assert_over_limit("tokens", &[half.as_bytes(); 2]);
    assert_over_limit("lines of instructions", &[kernel(&"pmevent;\n".repeat(limits::LINES)).as_bytes()]);

    let wide = ".func (.param .b8 r[32768]) f(.param .b8 p[32768])";
    let calls =
        kernel(&format!(".param .b8 p[32768]; {}", "call g, (p);".repeat(100_000))) + ".func g(.param .b8 p[32768]) {}";
    let returns = format!("{HEADER}{wide} {{ {} }}", "ret;".repeat(100_000));
    [calls, returns].iter().for_each(|ptx| assert_over_limit("operations and values", &[ptx.as_bytes()]));

    let kernels = each(10_000, |number| format!(".entry k{number}() {{ call f; }}"));
    let shared = format!("{HEADER}.func f() {{ {} }} {kernels}", "membar.gl;".repeat(30_000));
    assert_over_limit("reach too many", &[shared.as_bytes()]);
}

fn plan(name: &str, ptx: &str) -> Result<usize, opt::Error> {
    capped(name, || {
        let module = load(&[ptx.as_bytes()]).unwrap();
        opt::plan(&module, &module.kernels[0], [64, 1, 1], Default::default()).map(|plan| plan.inst_count())
    })
}

/// A kernel in which `%r0` differs by thread, and `%l0` is a pointer.
fn varying(body: &str) -> String {
    kernel(&format!("ld.param.u64 %l0, [a]; mov.u32 %r0, %tid.x; {body} END: st.global.u32 [%l0], %r0;"))
}

const TEST: &str = "ld.global.u32 %r1, [%l0]; setp.lt.u32 %p0, %r0, %r1;";

#[test]
fn kernels_that_are_too_hard() {
    let loops = |depth| {
        varying(
            &(each(depth, |n| format!("L{n}: {TEST}"))
                + &each(depth, |n| format!("{TEST} @%p0 bra L{};", depth - 1 - n))),
        )
    };
    assert!(plan("deep loops", &loops(64)).is_ok());
    assert!(matches!(plan("deeper loops", &loops(20_000)), Err(opt::Error::LoopsTooDeep)));
    let branches = each(20_000, |n| format!("{TEST} @%p0 bra L{n};")) + &each(20_000, |n| format!("L{n}: {TEST}"));
    assert!(matches!(plan("open branches", &varying(&branches)), Err(opt::Error::BranchesTooDeep)));

    // What follows a barrier that threads may skip is copied into each region before it.
    let skipped = each(150, |n| format!("{TEST} @%p0 bra L{n}; bar.sync 0; L{n}:")) + &"membar.gl;".repeat(8000);
    assert!(matches!(plan("instructions", &varying(&skipped)), Err(opt::Error::TooLarge)));
}

/// At these sizes, a pass whose cost was the square of the size would pass a cap.
#[test]
fn long_kernels() {
    let pieces: [(&str, &dyn Fn(usize) -> String); 4] = [
        ("branches", &|n| format!("{TEST} @%p0 bra L{n}; st.global.u32 [%l0+{}], %r0; L{n}:", 4 * n)),
        ("early exits", &|_| format!("{TEST} @%p0 bra END;")),
        ("barriers", &|n| format!("{TEST} bar.sync 0; mad.lo.u32 %r0, %r0, %r1, {n};")),
        ("loops with two entries", &|n| format!("{TEST} @%p0 bra B{n}; A{n}: membar.gl; B{n}: {TEST} @%p0 bra A{n};")),
    ];
    for ((name, piece), count) in pieces.into_iter().zip([30_000, 30_000, 30_000, 6000]) {
        assert!(plan(name, &varying(&each(count, piece))).unwrap() > count);
    }
    let chain = each(20_000, |n| format!(".func f{n}() {{ membar.gl; call f{}; }}", n + 1));
    assert!(plan("a chain of calls", &(kernel("call f0;") + &chain + ".func f20000() {}")).unwrap() > 20_000);
}

#[test]
fn long_kernels_under_the_checker() {
    let exits = varying(&format!("bar.sync 0; {}", format!("{TEST} @%p0 bra END;").repeat(30_000)));
    let chain = each(10_000, |n| format!(".func f{n}() {{ call f{n}; call f{}; }}", n + 1));
    for (name, ptx) in [("exits", exits), ("calls", kernel("call f0;") + &chain + ".func f10000() { bar.sync 0; }")] {
        let module = load(&[ptx.as_bytes()]).unwrap();
        capped(name, || instrument(&module, &module.kernels[0], Watch { checks: true, counts: false }));
    }
}

#[test]
fn job_files() {
    let launch = |rest: &str| format!("format = 1\nmodule = 'm'\n[[launch]]\ngrid = 1\nblock = 1\n{rest}");
    let array = launch("kernel = 'k'\n[buffers]\na = { file = 'a.npy' }");
    for (words, text, data) in [
        ("at most 4 MiB", "#".repeat(5 << 20), Vec::new()),
        ("10000 launches", launch("kernel = 'k'\nrepeat = 1000000000000"), Vec::new()),
        (
            "262144 arguments",
            launch(&format!("kernel = 'k'\nrepeat = 10000\nargs = [{}]", "1,".repeat(20_000))),
            Vec::new(),
        ),
        ("at most 64.0 MiB", launch(&format!("kernel = '{}'\nrepeat = 10000", "k".repeat(1 << 20))), Vec::new()),
        (
            "1024 buffers",
            launch(&format!("kernel = 'k'\n[buffers]\n{}", each(1025, |n| format!("b{n}.bytes = 1\n")))),
            Vec::new(),
        ),
        ("recursion", launch(&format!("args = {}", "[".repeat(100_000))), Vec::new()),
        ("plain array", array.clone(), job::npy(&"(".repeat(5000))),
        ("plain array", array.clone(), job::npy(&format!("{{(){:10000}}}", ""))),
        ("ends within its header", array, b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into()),
    ] {
        let error = format!("{:#}", capped(words, || job::read(text.as_bytes(), &data)).unwrap_err());
        assert!(error.contains(words), "{error}");
    }
}
