//! Reads the program's executable, with the binutils that built it: the line of a call, and what becomes of its result.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use simgpu::proto::v1::HostFrame;
use simgpu::{Finding, FindingKind};

/// A call is blamed on the first frame that is in none of these: headers that wrap it, and nvcc's launch stubs.
const NOT_THE_PROGRAM: [&str; 8] =
    ["cuda_runtime", "/crt/", "/cccl/", "/thrust/", "/cub/", "/include/cuda/", "/c++/", "cudafe1"];
/// How much code is read at a time, and how many jumps and returns are followed.
const CODE_BYTES: u64 = 192;
const MOST_HOPS: usize = 12;

/// Gives the host's findings their lines, and drops the API errors that the program tests.
pub fn resolve(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.retain(|it| it.kind() != FindingKind::ApiError || !it.sites.iter().any(|site| is_tested(&site.frames)));
    let mut by_object = HashMap::<&str, Vec<u64>>::new();
    for frame in findings.iter().flat_map(|finding| &finding.sites).flat_map(|site| &site.frames) {
        by_object.entry(&frame.object).or_default().push(frame.address);
    }
    let known = by_object.into_iter().map(|(object, addresses)| (object.to_owned(), callers(object, addresses)));
    let known: HashMap<_, _> = known.collect();
    for site in findings.iter_mut().flat_map(|finding| &mut finding.sites) {
        let stack: Vec<_> = site.frames.iter().filter_map(|it| known[&it.object].get(&it.address)).flatten().collect();
        if let Some(caller) = stack.iter().find(|caller| caller.is_own(&stack)) {
            (site.file, site.line) = (caller.file.clone(), caller.line);
        }
    }
    findings
}

/// What a tool prints about `object`. Nothing, if it is not installed.
fn ask(tool: &str, object: &str, arguments: impl Fn(&mut Command) -> &mut Command) -> String {
    // The name came through the server, and must not pass for an option or name a pipe.
    if !object.starts_with('/') || !Path::new(object).is_file() {
        return String::new();
    }
    let output = arguments(Command::new(tool).env("LC_ALL", "C").stdin(Stdio::null())).output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

struct Caller {
    function: String,
    file: String,
    line: u32,
}

impl Caller {
    fn is_own(&self, stack: &[&Caller]) -> bool {
        // A launch goes through a function that bears the kernel's name and line, and then through a stub.
        let is_its_stub = |it: &&Caller| it.function.contains("__device_stub_") && it.function.contains(&self.function);
        let launches = self.function != "main" && stack.iter().any(is_its_stub);
        !launches
            && self.line > 0
            && !NOT_THE_PROGRAM.iter().any(|part| self.file.contains(part))
            && Path::new(&self.file).is_file()
    }
}

/// For each of the calls that return to `addresses`: the functions that are inlined there, the innermost first.
fn callers(object: &str, mut addresses: Vec<u64>) -> HashMap<u64, Vec<Caller>> {
    addresses.sort();
    addresses.dedup();
    let calls = || addresses.iter().map(|address| format!("{:#x}", address.saturating_sub(1)));
    let text = ask("addr2line", object, |tool| tool.args(["-aif", "-e", object]).args(calls()));
    let caller = |pair: &[&str]| {
        let (file, line) = pair[1].split(" (discriminator").next()?.rsplit_once(':')?;
        Some(Caller { function: pair[0].to_owned(), file: file.to_owned(), line: line.parse().unwrap_or(0) })
    };
    // Each address is followed by two lines for each function.
    let parse = |answer: &str| Vec::from_iter(answer.lines().skip(1)).chunks_exact(2).filter_map(caller).collect();
    addresses.iter().copied().zip(text.split("\n0x").map(parse)).collect()
}

/// What an instruction does about the result of the last call, which is in `%eax`.
#[derive(Debug, PartialEq)]
enum Step {
    Reads,
    Loses,
    Returns,
    Jumps(u64),
}

fn step(instruction: &str) -> Option<Step> {
    let mut words = instruction.split_whitespace().skip_while(|word| ["bnd", "notrack", "repz", "cs"].contains(word));
    let (name, operands) = (words.next()?, words.next().unwrap_or_default());
    let holds = |text: &str| ["%eax", "%rax", "%ax", "%al"].iter().any(|register| text.contains(register));
    let (sources, target) = operands.rsplit_once(',').unwrap_or_default();
    let overwrites = ["mov", "lea", "cvt"].iter().any(|start| name.starts_with(start)) && !holds(sources);
    match name {
        "ret" | "retq" => Some(Step::Returns),
        "call" | "callq" => Some(Step::Loses),
        "jmp" | "jmpq" => Some(u64::from_str_radix(operands, 16).map_or(Step::Loses, Step::Jumps)),
        _ if name.contains("nop") || name == "data16" || operands == "%ax,%ax" || !holds(operands) => None,
        "xor" if sources == target => Some(Step::Loses),
        _ => Some(if overwrites || name == "pop" { Step::Loses } else { Step::Reads }),
    }
}

/// Whether the code after a call reads its result, in the caller or in one that it is returned to.
fn is_tested(frames: &[HostFrame]) -> bool {
    let mut frames = frames.iter().map(|frame| (&frame.object, frame.address));
    let mut next = frames.next();
    for _ in 0..MOST_HOPS {
        let Some((object, start)) = next else { break };
        let range = [("start", start), ("stop", start.saturating_add(CODE_BYTES))];
        let range = range.map(|(end, address)| format!("--{end}-address={address:#x}"));
        let code = ask("objdump", object, |tool| tool.args(["-d", "--no-show-raw-insn", object]).args(&range));
        match code.lines().find_map(|line| step(line.split_once(":\t")?.1)) {
            Some(Step::Reads) => return true,
            Some(Step::Returns) => next = frames.next(),
            Some(Step::Jumps(to)) => next = Some((object, to)),
            Some(Step::Loses) | None => break,
        }
    }
    false
}
