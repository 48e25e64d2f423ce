use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::*;
use simgpu_proto::{HOST_ADDRESSES, STAGING_ADDRESSES, shared_memory_name};
use simgpu_server_tests::{Client, Daemon, KEY};

use crate::assert_fails;

fn malloc(client: &mut Client, kind: MemoryKind, bytes: u64) -> u64 {
    client.call(MallocRequest { device: 0, bytes, kind: kind.into() }).unwrap().address
}

fn open(client: &Client) -> File {
    let shared = client.connection.session.shared_memory.unwrap();
    let path = format!("/proc/{}/fd/{}", shared.process, shared.descriptor);
    assert!(fs::read_link(&path).unwrap().to_str().unwrap().contains(&shared_memory_name(KEY)));
    File::options().read(true).write(true).open(path).unwrap()
}

#[test]
fn shared_pages_are_one_sessions_own_and_cannot_be_truncated() {
    let daemon = Daemon::start(&[]);
    let (mut client, mut other) = (daemon.client(), daemon.client());
    let [address, same] = [&mut client, &mut other].map(|client| malloc(client, MemoryKind::Pinned, 4));
    assert_eq!(address, same);
    let (file, offset) = (open(&client), address - HOST_ADDRESSES.start);
    assert!(file.set_len(0).is_err());
    file.write_all_at(&vec![1; 1 << 20], offset - 4096).unwrap();
    client.launch(0, "count", &[address]);
    client.synchronize().unwrap();
    let mut value = [0; 4];
    file.read_exact_at(&mut value, offset).unwrap();
    assert_eq!((value, other.read_u32(0, address)), ([2, 1, 1, 1], 0));

    // Copies may name the staging area, and kernels may not.
    assert_eq!(client.read_u32(0, STAGING_ADDRESSES.start), 0);
    client.launch(0, "count", &[STAGING_ADDRESSES.start]);
    assert_fails(client.synchronize(), IllegalAddress, &[]);
}

#[test]
fn over_tcp_nothing_is_shared_and_only_changes_travel() {
    let daemon = Daemon::start(&["--listen", "127.0.0.1:0"]);
    let mut client = daemon.client();
    assert_eq!(client.connection.session.shared_memory, None);
    let staging = MemcpyFromDeviceRequest { address: STAGING_ADDRESSES.start, bytes: 4, ..Default::default() };
    assert_fails(client.call(staging), InvalidValue, &[]);
    let bytes = client.connection.session.max_pinned_bytes + 1;
    assert_fails(
        client.call(MallocRequest { device: 0, bytes, kind: MemoryKind::Pinned.into() }),
        MemoryAllocation,
        &["pin"],
    );

    let address = malloc(&mut client, MemoryKind::PinnedUnmapped, 1 << 20);
    assert_fails(client.call(MemcpyFromDeviceRequest { address, ..staging }), InvalidValue, &["cudaHostAllocMapped"]);
    let patch = |address, mask: &[u8]| Patch { address, data: vec![7; 16].into(), mask: mask.to_vec().into() };
    client.call(WriteChangesRequest { mirror: vec![address], patches: vec![patch(address, &[0b11, 0])] }).unwrap();
    client.launch(0, "count", &[address]);
    client.synchronize().unwrap();
    let changes = client.call(ReadChangesRequest::default()).unwrap().patches;
    let [change] = &changes[..] else { panic!("{changes:?}") };
    assert_eq!((change.address, change.runs().unwrap().collect()), (address, vec![(0, &[8][..])]));
    assert_eq!(client.call(ReadChangesRequest::default()).unwrap().patches, []);
    assert_eq!(client.read_u32(0, address), 0x708);

    for bad in [patch(address + (1 << 20) - 15, &[]), patch(address, &[1]), patch(u64::MAX, &[]), patch(0x1000, &[])] {
        assert_fails(client.call(WriteChangesRequest { mirror: vec![], patches: vec![bad] }), InvalidValue, &["patch"]);
    }
    let plain = client.malloc(4);
    assert_fails(client.call(WriteChangesRequest { mirror: vec![plain], patches: vec![] }), InvalidValue, &["mirror"]);
}
