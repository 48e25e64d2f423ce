use simgpu_proto::CudaCode::MemoryAllocation;
use simgpu_proto::v1::{FreeRequest, LaunchRequest, LoadModuleRequest, MemsetRequest};
use simgpu_server_tests::{Daemon, assert_fails};

/// Each thread fills 64 KiB of local memory and then waits for ever, so that every block that fits the card starts.
const HOARD: &str = ".version 7.0
.target sm_60
.address_size 64
.visible .entry hoard(.param .u64 flag) {
    .local .align 4 .b8 words[65536];
    .reg .u64 %p, %end;
    .reg .u32 %f;
    .reg .pred %q;
    mov.u64 %p, words;
    add.u64 %end, %p, 65536;
fill:
    st.local.u32 [%p], 1;
    add.u64 %p, %p, 4;
    setp.lt.u64 %q, %p, %end;
    @%q bra fill;
    ld.param.u64 %end, [flag];
wait:
    ld.volatile.global.u32 %f, [%end];
    setp.eq.u32 %q, %f, 0;
    @%q bra wait;
    mov.u64 %p, words;
    mad.wide.u32 %p, %f, 4, %p;
    ld.local.u32 %f, [%p];
    st.global.u32 [%end], %f;
    ret;
}";

#[test]
fn the_session_furthest_beyond_its_allocations_is_ended_when_the_host_runs_short() {
    let daemon = Daemon::service("[quotas]\ndevice_memory = '1 GiB'", &["--host-memory", "512MiB"]);
    // This one holds more than the other ever will, but was granted all of it.
    let (mut large, bytes) = (daemon.client_as("large"), 400 << 20);
    for _ in 0..2 {
        let address = large.malloc(bytes);
        large.post(MemsetRequest { address, bytes, value: 1, ..Default::default() });
        large.call(FreeRequest { address }).unwrap();
    }
    let address = large.malloc(bytes);
    large.post(MemsetRequest { address, bytes, value: 1, ..Default::default() });
    large.synchronize().unwrap();

    let mut greedy = daemon.client_as("greedy");
    let flag = greedy.malloc(4);
    let launch = greedy.kernel("hoard", &[flag]);
    let module = greedy.call(LoadModuleRequest { ptx: HOARD.to_owned(), ..Default::default() }).unwrap().module;
    greedy.post(LaunchRequest { module, grid: Some([64, 1, 1].into()), block: Some([256, 1, 1].into()), ..launch });
    assert_fails(greedy.synchronize(), MemoryAllocation, &["out of host memory", "local memory"]);

    assert_eq!(large.read_u32(0, address), 0x0101_0101);
    large.malloc(50 << 20);
}
