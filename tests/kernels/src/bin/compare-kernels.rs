//! `compare-kernels SECONDS [SEED]`: holds the JIT to the interpreter on new random kernels, for that much CPU time.

use std::process::ExitCode;

use rustix::time::{ClockId, clock_gettime};
use simgpu_kernel_tests::{Backend, Result, generate};

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let seconds: i64 = arguments.next().ok_or("usage: compare-kernels SECONDS [SEED]")?.parse()?;
    let first = arguments.next().map_or(Ok(fastrand::u64(generate::FIRST_TRIMMED..1 << 40)), |seed| seed.parse())?;
    let (mut seeds, mut failures) = (0, 0);
    for seed in (first..).take_while(|_| clock_gettime(ClockId::ProcessCPUTime).tv_sec < seconds) {
        // A stray access ends the process, so the seed is named first.
        eprint!("\rseed {seed} ");
        let backends = Backend::some_jits(seed, 4);
        // The other kernels take several times as long.
        let checks = [generate::bounds::check, generate::check];
        for check in checks.into_iter().take(if seed % 3 == 0 { 2 } else { 1 }) {
            if let Err(error) = check(seed, &backends) {
                println!("\n{error}");
                failures += 1;
            }
        }
        seeds += 1;
    }
    println!("\n{seeds} seeds from {first}, {failures} failures");
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
