//! Holds the approximate instructions to the manual's error bounds, and every back end to the same bits.

use std::f64::consts::PI;

use crate::element::Element;
use crate::{Argument, Backend, Launch, Result, Target, all_passed};

const SINGLE: Element = Element { bytes: 4, float: true };
const BLOCK: u32 = 256;
const BLOCKS: u32 = 64;

#[derive(Clone, Copy)]
enum Bound {
    /// Units in the last place of the correctly rounded result.
    Ulps(u32),
    /// As powers of two.
    Absolute(f64),
    Relative(f64),
}

#[derive(Clone, Copy)]
enum Domain {
    /// Evenly spaced values.
    Between(f64, f64),
    /// Evenly spaced bit patterns, which cover every exponent.
    Binades(f32, f32),
}

type Promise = (&'static str, fn(f64) -> f64, &'static [(Domain, Bound)]);

use Bound::{Absolute, Relative, Ulps};
use Domain::{Between, Binades};

const TURNS: &[(Domain, Bound)] =
    &[(Between(-2.0 * PI, 2.0 * PI), Absolute(-20.9)), (Between(-100.0 * PI, 100.0 * PI), Absolute(-14.7))];
const NEAR_ONE: (Domain, Bound) = (Between(0.5, 2.0), Absolute(-22.6));
const LARGE: (Domain, Bound) = (Binades(2.0, f32::MAX), Relative(-22.0));

/// Where editions of the manual differ, the tighter bound stands here.
const PROMISES: &[Promise] = &[
    ("ex2.approx.ftz", f64::exp2, &[(Between(-126.0, 127.99), Ulps(2)), (Between(0.0, 1.0), Absolute(-22.5))]),
    ("ex2.approx", f64::exp2, &[(Between(-155.0, 127.99), Ulps(2))]),
    ("lg2.approx.ftz", f64::log2, &[NEAR_ONE, LARGE, (Binades(f32::MIN_POSITIVE, 0.5), Relative(-22.0))]),
    ("lg2.approx", f64::log2, &[NEAR_ONE, LARGE, (Binades(1e-45, 0.5), Relative(-22.0))]),
    ("sin.approx", f64::sin, TURNS),
    ("cos.approx", f64::cos, TURNS),
    ("tanh.approx", f64::tanh, &[(Between(-12.0, 12.0), Relative(-11.0)), (Binades(1e-45, f32::MAX), Relative(-11.0))]),
    ("rcp.approx", f64::recip, &[(Binades(1e-38, 1e38), Ulps(1))]),
    ("sqrt.approx", f64::sqrt, &[(Binades(1e-45, f32::MAX), Relative(-23.0))]),
    ("rsqrt.approx", |x| x.sqrt().recip(), &[(Binades(1e-45, f32::MAX), Relative(-22.9))]),
];

impl Domain {
    fn samples(self) -> impl Iterator<Item = f32> + Clone {
        let along = (0..BLOCK * BLOCKS).map(|index| f64::from(index) / f64::from(BLOCK * BLOCKS - 1));
        along.map(move |part| match self {
            Between(low, high) => (low + part * (high - low)) as f32,
            Binades(low, high) => {
                f32::from_bits(low.to_bits() + (part * f64::from(high.to_bits() - low.to_bits())) as u32)
            }
        })
    }
}

impl Bound {
    fn holds(self, got: f32, exact: f64) -> bool {
        let error = (f64::from(got) - exact).abs();
        match self {
            Ulps(most) => got.to_bits().abs_diff((exact as f32).to_bits()) <= most,
            Absolute(power) => error <= power.exp2(),
            Relative(power) => error <= power.exp2() * exact.abs(),
        }
    }
}

pub fn check() -> Result<()> {
    let mut failures = Vec::new();
    for &(instruction, exact, domains) in PROMISES {
        let ptx = format!(
            ".version 7.0\n.target sm_75\n.address_size 64\n.entry apply(.param .u64 data) {{\n\
             .reg .b32 i, t, x;\n.reg .b64 at;\n\
             mov.u32 i, %ctaid.x;\nmov.u32 t, %tid.x;\nmad.lo.u32 i, i, {BLOCK}, t;\n\
             ld.param.u64 at, [data];\nmad.wide.u32 at, i, 4, at;\n\
             ld.global.f32 x, [at];\n{instruction}.f32 x, x;\nst.global.f32 [at], x;\n}}"
        );
        let samples = domains.iter().flat_map(|&(domain, bound)| domain.samples().map(move |x| (x, bound)));
        let data = Argument::Buffer(samples.clone().flat_map(|(x, _)| x.to_le_bytes()).collect());
        let launch = Launch::new("apply", [BLOCKS * domains.len() as u32, 1, 1], [BLOCK, 1, 1], vec![data]);
        let results = Backend::Interpreter.launch(&[&ptx], &launch)?.finished()?.remove(0);
        for (name, jit) in Backend::JITS {
            SINGLE.compare(
                &format!("{instruction} on {name}"),
                &jit.launch(&[&ptx], &launch)?.finished()?[0],
                &results,
            )?;
        }
        let results = SINGLE.decode(&results).into_iter().map(|bits| f32::from_bits(bits as u32));
        let worst = samples.zip(results).find(|&((x, bound), got)| !bound.holds(got, exact(x.into())));
        failures
            .extend(worst.map(|((x, _), got)| format!("{instruction} of {x:e} is {got:e}, not {:e}", exact(x.into()))));
    }
    all_passed(failures)
}
