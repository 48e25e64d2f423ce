//! The Rust SDK, its jobs, and plain RPCs.

use simgpu::{Client, JobSpec, Launch, Op, Options, Session};
use simgpu_proto::v1::gpu_service_client::GpuServiceClient as Rpc;
use simgpu_proto::wire::MAX_COPY_BYTES;
use simgpu_proto::{Bytes, v1};
use simgpu_server_tests::Connection;

use crate::Times;

const PTX: &str = ".version 6.0\n.target sm_30\n.address_size 64\n.visible .entry nothing() { ret; }";
const SMALL: usize = 4 << 10;
const QUEUED: u32 = 50_000;

fn options(address: &str) -> Options {
    Options::new(address.parse().unwrap())
}

pub fn sdk(address: &str, large: usize) -> Times {
    let open = || Session::open(options(address)).wait().unwrap().device(0).unwrap();
    let (device, mut times) = (open(), Times::default());
    let (stream, kernel) =
        (device.default_stream(), device.load_module(PTX).wait().unwrap().kernel("nothing").unwrap());
    let (sent, mut back, buffer) = (vec![1_u8; large], vec![0; large], device.alloc(large).wait().unwrap());
    for (what, count) in [("launch and wait", 1), ("queued launch", QUEUED)] {
        times.add(what, count, || {
            (0..count).for_each(|_| stream.launch(&kernel, Launch::new(1, 1), &[]).wait().unwrap());
            device.synchronize().wait().unwrap();
        });
    }
    times.add("allocate and free", 1, || drop(device.alloc::<u8>(SMALL).wait().unwrap()));
    times.add("load a cached module", 1, || drop(device.load_module(PTX).wait().unwrap()));
    for (size, bytes) in [("small", SMALL), ("large", large)] {
        times.add(&format!("{size} copy in"), 1, || {
            stream.write(&buffer, 0, &sent[..bytes]).wait().and_then(|()| stream.synchronize().wait()).unwrap();
        });
        times.add(&format!("{size} copy out"), 1, || stream.read(&buffer, 0, &mut back[..bytes]).wait().unwrap());
    }
    assert!(back == sent);
    times.add("open a session and allocate", 1, || drop(open().alloc::<u8>(SMALL).wait().unwrap()));

    let client = Client::connect(options(address)).wait().unwrap();
    for (what, data) in [("job, small", &sent[..SMALL]), ("job, a quarter of large in and out", &sent[..large / 4])] {
        let mut spec = JobSpec::new(PTX);
        let buffer = spec.input_output("data", data);
        spec.launch("nothing", Launch::new(1, 1), &[]);
        times.add(what, 1, || {
            let job = client.wait_for_job(&client.submit_job(&spec).wait().unwrap().id).wait().unwrap();
            assert!(client.job_output(&job.id, &buffer).wait().unwrap() == data);
            client.delete_job(&job.id).wait().unwrap();
        });
    }
    times
}

/// One call at a time, with tonic's own client.
pub fn plain(address: &str, large: usize) -> Times {
    let (mut rpc, mut times) = (Connection::new(address).open(&[]).unwrap(), Times::default());
    let module = rpc.rpc(Rpc::load_module, v1::LoadModuleRequest { ptx: PTX.into(), ..Default::default() });
    let (module, one) = (module.unwrap().module, Some([1; 3].into()));
    let launch =
        v1::LaunchRequest { module, kernel_name: "nothing".into(), grid: one, block: one, ..Default::default() };
    let malloc = |bytes: usize| v1::MallocRequest { bytes: bytes as u64, ..Default::default() };
    times.add("launch and wait", 1, || {
        rpc.rpc(Rpc::launch, launch.clone()).unwrap();
        rpc.rpc(Rpc::synchronize_device, Default::default()).unwrap();
    });
    times.add("allocate and free", 1, || {
        let address = rpc.rpc(Rpc::malloc, malloc(SMALL)).unwrap().address;
        rpc.rpc(Rpc::free, v1::FreeRequest { address }).unwrap();
    });
    let start = rpc.rpc(Rpc::malloc, malloc(large)).unwrap().address;
    for (size, bytes) in [("small", SMALL), ("large", large)] {
        let data = Bytes::from(vec![1; bytes.min(MAX_COPY_BYTES)]);
        let pieces = (start..start + bytes as u64).step_by(data.len());
        times.add(&format!("{size} copy in"), 1, || {
            for address in pieces.clone() {
                let write = v1::MemcpyToDeviceRequest { address, data: data.clone(), ..Default::default() };
                rpc.rpc(Rpc::memcpy_to_device, write).unwrap();
            }
        });
        times.add(&format!("{size} copy out"), 1, || {
            for address in pieces.clone() {
                let read = v1::MemcpyFromDeviceRequest { address, bytes: data.len() as u64, ..Default::default() };
                assert_eq!(rpc.rpc(Rpc::memcpy_from_device, read).unwrap().data.len(), data.len());
            }
        });
    }
    rpc.rpc(Rpc::close_session, v1::CloseSessionRequest {}).unwrap();
    times
}
