//! Profiles through the Rust SDK.

use simgpu::proto::v1::SpanKind;
use simgpu::{CudaCode, Launch, Op, Options, Result, Session};

use crate::support::Daemon;

const SAXPY: &str = include_str!("../../../../examples/saxpy.ptx");

fn saxpy(session: &Session, n: u32) -> Result<()> {
    let device = session.device(0)?;
    let kernel = device.load_module(SAXPY).wait()?.kernel("saxpy")?;
    let x = device.upload(&[1.0_f32; 1000]).wait()?;
    device.default_stream().launch(&kernel, Launch::new(n.div_ceil(256), 256), &[&n, &2.0_f32, &x, &x]).wait()
}

#[test]
fn a_session_adds_up_its_own_launches() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let options = || Options::new(daemon.address.parse().unwrap());
    let (plain, profiled) = (Session::open(options()).wait()?, Session::open(options().profile()).wait()?);
    // Code that is cached for one must not be given to the other.
    saxpy(&plain, 1000)?;
    plain.device(0)?.synchronize().wait()?;
    saxpy(&profiled, 1000)?;
    saxpy(&profiled, 10)?;

    let profile = profiled.profile().wait()?;
    let [kernel] = &profile.kernels[..] else { panic!("{profile:?}") };
    let counters = kernel.counters.unwrap();
    assert_eq!((kernel.launches, kernel.grid, counters.flop_count_sp, counters.gst_request), (2, None, 2020, 33));
    assert_eq!(
        kernel.lines.iter().map(|line| line.counters.unwrap().inst_executed).sum::<u64>(),
        counters.inst_executed
    );
    assert!(kernel.seconds() > 0.0 && profile.bottleneck(kernel).sentence.starts_with("saxpy is limited by"));
    assert_eq!(profile.transfers[&(0, SpanKind::CopyToDevice)].bytes, 8000);

    assert!(profiled.profile().wait()?.kernels.is_empty());
    assert_eq!(plain.profile().wait().unwrap_err().code(), CudaCode::InvalidValue);
    Ok(())
}

#[test]
fn a_fault_is_reported_as_in_a_plain_run() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let session = Session::open(Options::new(daemon.address.parse()?).profile()).wait()?;
    saxpy(&session, 1001)?;
    let error = session.profile().wait().unwrap_err();
    assert_eq!(error.code(), CudaCode::IllegalAddress);
    assert!(error.message.contains("block (3,0,0), thread (232,0,0)"), "{error}");
    Ok(())
}
