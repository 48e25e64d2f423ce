use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::*;
use simgpu_server_tests::{Client, Daemon, KERNELS};

use crate::{STORE, assert_fails};

fn load(ptx: &str) -> LoadModuleRequest {
    LoadModuleRequest { ptx: ptx.to_owned(), ..Default::default() }
}

fn set_limit(limit: Limit, value: u64) -> SetLimitRequest {
    SetLimitRequest { device: 0, limit: limit.into(), value }
}

/// The output so far, and how much was lost.
fn output(client: &mut Client) -> (String, u64) {
    client.notices.drain(..).fold(Default::default(), |(text, lost), notice| match notice {
        notice::Kind::Output(output) => (text + str::from_utf8(&output.text).unwrap(), lost + output.dropped_bytes),
        _ => (text, lost),
    })
}

#[test]
fn a_module_describes_its_kernels_and_initialises_its_variables() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let (to, free_bytes) = (client.malloc(4), client.free_bytes());
    let LoadModuleResponse { module, target, kernels, variables } = client.call(load(KERNELS)).unwrap();
    let index = kernels.iter().position(|kernel| kernel.name == "follow").unwrap();
    assert_eq!((target, kernels[index].param_bytes), (60, 8));
    let table = variables.iter().find(|variable| variable.name == "table").unwrap();
    assert_eq!(client.read(0, table.address, table.bytes as usize), [7, 0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0]);
    assert_fails(client.call(FreeRequest { address: table.address }), InvalidValue, &["variable table"]);
    assert!(client.free_bytes() < free_bytes);

    // The launch is not yet compiled, let alone run, when its module is unloaded.
    let (one, params) = (Some([1; 3].into()), to.to_le_bytes().to_vec().into());
    let launch =
        LaunchRequest { module, kernel_index: index as u32, grid: one, block: one, params, ..Default::default() };
    client.post(launch.clone());
    client.call(UnloadModuleRequest { module }).unwrap();
    assert_eq!(client.read_u32(0, to), 8);
    assert_eq!(client.free_bytes(), free_bytes);
    assert_fails(client.call(launch), InvalidResourceHandle, &["module"]);
}

#[test]
fn bad_modules_are_refused_with_the_cause() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let header = ".version 7.0\n.target sm_60\n.address_size 64\n";
    for (ptx, code, word) in [
        (String::new(), InvalidValue, "empty"),
        (format!("{header}.entry broken( {{"), InvalidPtx, "broken"),
        (format!("{header}.const .b8 big[65537];"), InvalidPtx, "65537"),
        (
            format!("{header}.global .b8 a[2000000000], b[2000000000], c[2000000000], d[2000000000];"),
            MemoryAllocation,
            "K20X",
        ),
    ] {
        assert_fails(client.call(load(&ptx)), code, &[word]);
    }
    let module = client.call(load(&format!("{header}.entry odd() {{ frobnicate.b32; ret; }}"))).unwrap().module;
    let launch = LaunchRequest { module, ..client.kernel("odd", &[]) };
    assert_fails(client.call(launch), NotSupported, &["frobnicate"]);
}

#[test]
fn a_slow_compilation_is_stopped() {
    let daemon = Daemon::start(&["--compile-timeout", "0.5"]);
    let mut client = daemon.client();
    // Branches within branches take time as the square of their depth.
    let each = |line: &dyn Fn(u32) -> String| (0..1500).map(line).collect::<String>();
    let branches = each(&|n| format!("ld.global.u32 v, [at]; setp.lt.u32 p, x, v; @p bra L{n};"));
    let joins = each(&|n| format!("L{}: st.global.u32 [at], v;", 1499 - n));
    let registers = ".reg .u32 x, v; .reg .u64 at; .reg .pred p; mov.u32 x, %tid.x;";
    let ptx = format!(".version 7.0\n.target sm_60\n.entry deep() {{ {registers} {branches} {joins} }}");
    let module = client.call(load(&ptx)).unwrap().module;
    let launch = LaunchRequest { module, block: Some([64, 1, 1].into()), ..client.kernel("deep", &[]) };
    client.post(launch);
    assert_fails(client.synchronize(), LaunchOutOfResources, &["deep", "500ms", "--compile-timeout"]);
    client.reset();
    crate::assert_serves(&mut client);
}

#[test]
fn each_card_enforces_its_own_limits_at_the_launch() {
    let daemon = Daemon::start(&["--device", "k20x", "--device", "gtx280"]);
    let size = |x, y, z| Some(Dim3::from([x, y, z]));
    for (card, threads, blocks, shared) in [("k20x", 1024, i32::MAX as u32, 48 << 10), ("gtx280", 512, 65535, 16 << 10)]
    {
        let mut client = Client::attach(daemon.connect().open(&[(card, 1)]).unwrap());
        let fine = client.kernel("nothing", &[]);
        let with = |change: &dyn Fn(&mut LaunchRequest)| {
            let mut launch = fine.clone();
            change(&mut launch);
            launch
        };
        for (launch, code) in [
            (with(&|launch| launch.grid = size(0, 1, 1)), InvalidConfiguration),
            (with(&|launch| launch.grid = size(blocks + 1, 1, 1)), InvalidConfiguration),
            (with(&|launch| launch.block = None), InvalidConfiguration),
            (with(&|launch| launch.block = size(threads + 1, 1, 1)), InvalidConfiguration),
            (with(&|launch| launch.block = size(threads, 2, 1)), InvalidConfiguration),
            (with(&|launch| launch.block = size(1, 1, 65)), InvalidConfiguration),
            (with(&|launch| launch.dynamic_shared_bytes = shared + 1), InvalidValue),
            (with(&|launch| launch.params = vec![0].into()), InvalidValue),
            (with(&|launch| (launch.cooperative, launch.grid) = (true, size(241, 1, 1))), CooperativeLaunchTooLarge),
            (with(&|launch| launch.kernel_name = "absent".to_owned()), InvalidDeviceFunction),
            (with(&|launch| launch.stream = 5), InvalidResourceHandle),
            (client.kernel("append", &[0]), InvalidValue),
            (LaunchRequest { block: size(129, 1, 1), ..client.kernel("count", &[0]) }, InvalidValue),
        ] {
            assert_fails(client.call(launch), code, &[]);
        }
        client.post(LaunchRequest { block: size(threads, 1, 1), dynamic_shared_bytes: shared, ..fine });
        client.synchronize().unwrap();
    }
}

#[test]
fn one_kernel_runs_with_many_block_shapes() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let expected: Vec<u8> = (0..96_000_u32).flat_map(u32::to_le_bytes).collect();
    for threads in [1, 20, 256] {
        let to = client.malloc(expected.len() as u64);
        client.launch_grid(0, STORE, [96_000 / threads, threads], &[to]);
        assert!(client.read(0, to, expected.len()) == expected);
    }
}

#[test]
fn recursion_and_waiting_warps_and_blocks_give_the_right_results() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let [a, b, c] = [4; 3].map(|bytes| client.malloc(bytes));
    client.post(set_limit(Limit::StackBytes, 64 << 10));
    client.launch(0, "recurse", &[a, 1000]);
    client.launch_grid(0, "handoff", [1, 64], &[b]);
    // As many blocks as a K20X holds.
    let launch = LaunchRequest { cooperative: true, grid: Some([224, 1, 1].into()), ..client.kernel("meet", &[c]) };
    client.post(launch);
    client.synchronize().unwrap();
    assert_eq!([a, b, c].map(|address| client.read_u32(0, address)), [500_500, 42, 224 * 224]);
}

#[test]
fn printf_output_precedes_the_synchronize_and_is_bounded() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    client.launch(0, "say", &[1 << 40]);
    client.launch_grid(0, "say", [1, 2], &[3]);
    client.synchronize().unwrap();
    assert_eq!(output(&mut client), ("n=1099511627776\nn=3\nn=3\n".to_owned(), 0));

    assert_fails(client.call(set_limit(Limit::PrintfBytes, (256 << 20) + 1)), InvalidValue, &["at most"]);
    client.post(set_limit(Limit::PrintfBytes, 40));
    client.launch_grid(0, "say", [50, 2], &[7]);
    client.synchronize().unwrap();
    assert_eq!(output(&mut client), ("n=7\n".repeat(10), 360));
}

#[test]
fn the_device_heap_has_a_limit_and_checked_blocks() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    client.launch(0, "nothing", &[]);
    let (slot, free_bytes) = (client.malloc(8), client.free_bytes());
    assert_fails(client.call(set_limit(Limit::HeapBytes, 1 << 40)), MemoryAllocation, &[]);
    assert_fails(client.call(set_limit(Limit::Unspecified, 1)), UnsupportedLimit, &[]);
    assert_fails(client.call(set_limit(Limit::StackBytes, 1 << 30)), InvalidValue, &["at most"]);
    client.call(set_limit(Limit::HeapBytes, 1000)).unwrap();
    assert_eq!(client.call(GetLimitRequest { device: 0, limit: Limit::HeapBytes.into() }).unwrap().value, 1000);
    assert_eq!(client.free_bytes(), free_bytes - 1000);

    let take = |client: &mut Client, bytes| {
        client.launch(0, "take", &[slot, bytes, bytes - 1]);
        client.read(0, slot, 8) != [0; 8]
    };
    assert!(take(&mut client, 900));
    client.launch(0, "give", &[slot]);
    assert!(take(&mut client, 901) && !take(&mut client, 100) && !take(&mut client, u64::MAX));
    assert_fails(client.call(set_limit(Limit::HeapBytes, 2000)), InvalidValue, &["before"]);
    assert_eq!(client.free_bytes(), free_bytes - 1000);

    client.launch(0, "take", &[slot, 5, 5]);
    assert_fails(client.synchronize(), IllegalAddress, &["0 bytes past the end of the 5-byte device heap block"]);
}
