use simgpu_proto::v1::{FreeRequest, LaunchRequest, LoadModuleRequest, MallocRequest, MemoryKind};
use simgpu_server_tests::Client;

use crate::daemon;

/// Runs a kernel of `zeroes.ptx`, and returns how many words it found that were not zero.
fn dirty_words(client: &mut Client, module: u64, kernel: &str, memory: Option<u64>) -> u32 {
    let dirty = client.malloc(4);
    let launch = client.kernel(kernel, &Vec::from_iter([dirty].into_iter().chain(memory)));
    client.call(LaunchRequest { module, ..launch }).unwrap();
    client.read_u32(0, dirty)
}

fn load(client: &mut Client) -> u64 {
    client.call(LoadModuleRequest { ptx: include_str!("zeroes.ptx").to_owned(), ..Default::default() }).unwrap().module
}

#[test]
fn memory_of_every_kind_is_zero_whatever_other_sessions_wrote() {
    let daemon = daemon("");
    let session = |tenant| {
        let mut client = daemon.client_as(tenant);
        let module = load(&mut client);
        for kernel in ["in_shared", "in_local", "in_heap"] {
            assert_eq!(dirty_words(&mut client, module, kernel, None), 0, "{kernel}");
        }
        for kind in [MemoryKind::Unspecified, MemoryKind::Managed, MemoryKind::Pinned] {
            let address = client.call(MallocRequest { device: 0, bytes: 1024, kind: kind.into() }).unwrap().address;
            assert_eq!(
                [(); 2].map(|()| dirty_words(&mut client, module, "given", Some(address))),
                [0, 256],
                "{kind:?}"
            );
        }
        client
    };
    drop(session("light"));
    let _still_open = session("light");
    session("heavy");
}

#[test]
fn large_managed_and_pinned_memory_is_zero_when_its_addresses_are_used_again() {
    let daemon = daemon("");
    let mut client = daemon.client_as("light");
    let module = load(&mut client);
    for kind in [MemoryKind::Unspecified, MemoryKind::Managed, MemoryKind::Pinned] {
        let mut seen = Vec::new();
        loop {
            let address =
                client.call(MallocRequest { device: 0, bytes: 256 << 20, kind: kind.into() }).unwrap().address;
            // Allocations start at varying offsets, so this picks a place that they have in common.
            let place = (address + (1 << 20)).next_multiple_of(4 << 20);
            assert_eq!(dirty_words(&mut client, module, "given", Some(place)), 0, "{kind:?}");
            client.call(FreeRequest { address }).unwrap();
            if seen.contains(&place) {
                break;
            }
            seen.push(place);
            assert!(seen.len() < 200, "addresses are never used again");
        }
    }
}
