//! The Rust SDK, async and blocking, against a real daemon.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use simgpu::{Argument, Buffer, CudaCode, Device, Kernel, Launch, Op, Options, Result, Session, StreamOptions};
use simgpu_server_tests::eventually;

use crate::support::Daemon;

const SAXPY: &str = include_str!("../../../examples/saxpy.ptx");

fn options(address: &str) -> Options {
    Options::new(address.parse().unwrap())
}

fn open(daemon: &Daemon) -> (Device, Kernel) {
    let device = Session::open(options(&daemon.address)).wait().unwrap().device(0).unwrap();
    let kernel = device.load_module(SAXPY).wait().unwrap().kernel("saxpy").unwrap();
    (device, kernel)
}

#[track_caller]
fn code<T>(outcome: Result<T>) -> CudaCode {
    outcome.err().expect("it should have failed").code()
}

#[tokio::test]
async fn tasks_share_a_session() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let device = Session::open(options(&daemon.address)).await?.device(0)?;
    let kernel = device.load_module(SAXPY).await?.kernel("saxpy")?;
    let task = |a: f32| {
        let (device, kernel) = (device.clone(), kernel.clone());
        tokio::spawn(async move {
            // Larger than all the buffers on the way, so that senders must wait for room.
            let n: u32 = 3_000_001;
            let stream = device.create_stream(StreamOptions::default()).await?;
            let (x, y) = (device.upload(&vec![2.0_f32; n as usize]).await?, device.alloc::<f32>(n as usize).await?);
            let (start, end) = (device.create_event(true).await?, device.create_event(true).await?);
            stream.record(&start).await?;
            stream.launch(&kernel, Launch::new(n.div_ceil(256), 256), &[&n, &a, &x, &y]).await?;
            stream.record(&end).await?;
            end.synchronize().await?;
            assert!(end.milliseconds_since(&start).await? > 0.0 && stream.is_done().await?);
            assert!(y.to_vec().await?.iter().all(|&y| y == 2.0 * a));
            Result::Ok(())
        })
    };
    for task in [1.0, 2.0, 3.0].map(task) {
        task.await.unwrap()?;
    }
    Ok(())
}

#[test]
fn buffers_copy_within_their_bounds_and_free_themselves() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let (device, _) = open(&daemon);
    let stream = device.default_stream();
    let (a, b) = (device.upload(&[1_u16, 2, 3, 4]).wait()?, device.alloc::<u16>(4).wait()?);
    stream.copy(&b, &a).wait()?;
    stream.memset(&a, 1).wait()?;
    stream.write(&b, 2, &[9]).wait()?;
    assert_eq!((a.to_vec().wait()?, b.to_vec().wait()?), (vec![257; 4], vec![1, 2, 9, 4]));
    assert_eq!(code(stream.read(&b, 3, &mut [0; 2]).wait()), CudaCode::InvalidValue);
    assert_eq!(code(b.write(&[1]).wait()), CudaCode::InvalidValue);
    assert_eq!(device.alloc::<u8>(0).wait()?.to_vec().wait()?, [0_u8; 0]);

    let most = device.properties().total_memory_bytes as usize / 3 * 2;
    let large = device.alloc::<u8>(most).wait()?;
    assert_eq!(code(device.alloc::<u8>(most).wait()), CudaCode::MemoryAllocation);
    drop(large);
    device.alloc::<u8>(most).wait().map(drop)
}

#[test]
fn what_a_caller_gave_up_waiting_for_is_released() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let (device, _kernel) = open(&daemon);
    let free_bytes = || device.memory_info().wait().unwrap().free_bytes;
    let (before, process) = (free_bytes(), Pid::from_child(&daemon.child));
    let module = ".version 7.0 .target sm_60 .address_size 64 .global .b8 large[1000000];";

    kill_process(process, Signal::STOP).unwrap();
    waitpid(Some(process), WaitOptions::UNTRACED).unwrap();
    assert!(device.alloc::<u8>(1 << 20).wait_checking(|| Err(())).is_err());
    assert!(device.load_module(module).wait_checking(|| Err(())).is_err());
    kill_process(process, Signal::CONT).unwrap();
    let watcher = simgpu::Client::connect(options(&daemon.address)).wait()?;
    eventually("both are made", || watcher.status().wait().unwrap().devices[0].used_bytes > 2_000_000);
    eventually("their memory is back", || free_bytes() == before);
    Ok(())
}

#[test]
fn misuse_is_refused_at_the_call() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let ((device, kernel), (other, _)) = (open(&daemon), open(&daemon));
    let (stream, one) = (device.default_stream(), Launch::new(1, 1));
    let (x, foreign) = (device.alloc::<f32>(1).wait()?, other.alloc::<f32>(1).wait()?);
    assert_eq!(code(stream.launch(&kernel, one, &[&1, &x, &x]).wait()), CudaCode::InvalidValue);
    assert_eq!(code(stream.launch(&kernel, one, &[&1, &2.0_f64, &x, &x]).wait()), CudaCode::InvalidValue);
    assert_eq!(code(stream.launch(&kernel, one, &[&1, &2_f32, &foreign, &x]).wait()), CudaCode::InvalidResourceHandle);
    for (n, a) in [(&1 as &dyn Argument, &2 as &dyn Argument), (&1_f32, &2_f32)] {
        let error = stream.launch(&kernel, one, &[n, a, &x, &x]).wait().unwrap_err();
        assert!(error.message.contains("floating-point"), "{error}");
    }
    let huge = Launch::new(1, [64, 32]);
    assert_eq!(code(stream.launch(&kernel, huge, &[&1, &2_f32, &x, &x]).wait()), CudaCode::InvalidConfiguration);
    assert_eq!(code(kernel.module().kernel("daxpy")), CudaCode::SymbolNotFound);
    assert_eq!(code(device.load_module("not PTX").wait()), CudaCode::InvalidPtx);
    device.synchronize().wait()?;

    // Only the daemon can judge a bare address, and its refusal comes with the next synchronize.
    stream.write_region(simgpu::Region::linear(x.address() + 4, 1), &[0]).wait()?;
    assert_eq!(code(device.synchronize().wait()), CudaCode::InvalidValue);
    device.synchronize().wait()
}

#[test]
fn a_typed_kernel_works_on_a_variable() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let (device, _) = open(&daemon);
    let module = device.load_module(format!("{SAXPY} .global .f32 _ZN4blas1yE[2] = {{1.0, 2.0}};")).wait()?;
    let saxpy = module.kernel("saxpy")?.typed::<(u32, f32, Buffer<f32>, Buffer<f32>)>();
    let (x, y) = (device.upload(&[1.0; 2]).wait()?, module.global("blas::y")?);
    saxpy.launch(&device.default_stream(), Launch::new(1, 2), (&2, &3.0, &x, &y)).wait()?;
    assert_eq!(code(module.global::<[u8; 3]>("y")), CudaCode::InvalidValue);
    module.global::<u8>("y")?.free().wait()?;
    assert_eq!(format!("{saxpy:?}"), r#"TypedKernel { name: "saxpy", .. }"#);
    drop((module, saxpy));
    assert_eq!(y.to_vec().wait()?, [4.0, 5.0]);
    Ok(())
}

#[test]
fn a_fault_lasts_until_a_reset() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let (device, kernel) = open(&daemon);
    let x = device.alloc::<f32>(5).wait()?;
    device.default_stream().launch(&kernel, Launch::new(1, 32), &[&6, &2_f32, &x, &x]).wait()?;
    let fault = x.to_vec().wait().unwrap_err();
    assert!(fault.sticky && fault.code() == CudaCode::IllegalAddress && fault.message.contains("saxpy"), "{fault}");
    assert_eq!(device.check(), Err(fault));

    device.reset().wait()?;
    let fresh = device.upload(&[1_f32; 5]).wait()?;
    assert_eq!(code(x.to_vec().wait()), CudaCode::ContextIsDestroyed);
    drop((x, kernel));
    assert_eq!(fresh.to_vec().wait()?, [1.0; 5]);
    Ok(())
}

#[test]
fn a_missing_wrong_or_dead_server_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let nobody = format!("unix:{}/socket", folder.path().display());
    assert_eq!(code(Session::open(options(&nobody)).wait()), CudaCode::DevicesUnavailable);

    let web = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = web.local_addr().unwrap().to_string();
    thread::spawn(move || web.accept().unwrap().0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"));
    assert_eq!(code(Session::open(options(&address)).wait()), CudaCode::DevicesUnavailable);

    let daemon = Daemon::start(&[]);
    assert_eq!(code(Session::open(options(&daemon.address).devices("p100").unwrap()).wait()), CudaCode::NoDevice);
    let buffer = open(&daemon).0.alloc::<u8>(32 << 20).wait().unwrap();
    drop(daemon);
    assert_eq!(code(buffer.write(&vec![0; buffer.len()]).wait()), CudaCode::DevicesUnavailable);
}
