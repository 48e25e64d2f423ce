//! What real cards and NVIDIA's calculator say. docs/profiler.md names the sources.

use simgpu::proto::occupancy;
use simgpu::proto::v1::Kernel;
use simgpu::{CachePreference, Op, Options, Session};

use super::{assert_values, kernel, kernels, profiled};
use crate::support::Compiler::Nvcc13;
use crate::support::Daemon;

const TOLERANCE: f64 = 0.01;

#[test]
fn occupancy_is_that_of_the_published_examples() {
    let cards = ["8800gtx", "c1060", "k20c", "p100", "gtx480"];
    let daemon = Daemon::start(&cards.iter().flat_map(|card| ["--device", card]).collect::<Vec<_>>());
    let options = Options::new(daemon.address.parse().unwrap()).devices(&cards.join(",")).unwrap();
    let session = Session::open(options).wait().unwrap();
    // The card; threads, registers and shared bytes; the limits by warps, registers and shared memory; the percentage.
    for (card, [threads, registers, shared], limits, percent) in [
        (0, [128, 12, 0], [6, 5, 0], 83.3),
        (0, [256, 12, 0], [3, 2, 0], 66.7),
        (0, [256, 3, 0], [3, 10, 0], 100.0),
        (0, [256, 11, 0], [3, 2, 0], 66.7),
        (0, [256, 10, 8192], [3, 3, 2], 66.7),
        (1, [512, 16, 0], [2, 2, 0], 100.0),
        (1, [512, 17, 0], [2, 1, 0], 50.0),
        (2, [256, 32, 4096], [8, 8, 12], 100.0),
        (2, [64, 23, 512], [32, 42, 96], 50.0),
        (2, [1024, 25, 8192], [2, 2, 6], 100.0),
        (2, [128, 37, 0], [16, 12, 0], 75.0),
        (2, [320, 37, 0], [6, 4, 0], 62.5),
        (3, [512, 64, 0], [4, 2, 0], 50.0),
        (3, [512, 65, 0], [4, 1, 0], 25.0),
        // None was published for Fermi. These follow from the calculator's constants.
        (4, [256, 20, 0], [6, 6, 0], 100.0),
        (4, [256, 21, 0], [6, 5, 0], 83.3),
        (4, [256, 63, 0], [6, 2, 0], 33.3),
        (4, [192, 20, 12289], [8, 8, 3], 37.5),
        (4, [1024, 33, 0], [1, 0, 0], 0.0),
    ] {
        let (device, kernel) = (session.device(card).unwrap(), Kernel { registers, ..Kernel::default() });
        let found = occupancy(device.properties(), &kernel, threads, shared, CachePreference::Unspecified);
        let found_limits = [found.by_warps, found.by_registers.unwrap(), found.by_shared_memory.unwrap_or(0)];
        let found_percent = (1000.0 * found.fraction()).round() / 10.0;
        assert_eq!((found_limits, found_percent), (limits, percent), "{threads} threads on {}", cards[card]);
    }
}

#[test]
fn counters_are_those_of_a_k20c() {
    let Some(program) = Nvcc13.build("published", &[]) else { return };
    let k20c = &profiled(&["--device", "k20c"], program, &["kepler", "128"])[0];
    let of_side = |name: &str, side: usize| {
        let name = name.replace('T', &side.to_string());
        kernels(k20c, &name)
            .find(|kernel| [side, side * side].iter().any(|&x| kernel["block"][0] == x))
            .unwrap()
            .clone()
    };

    // For loads and stores: efficiency, transactions per request, and shared transactions per request.
    for (name, side, expected) in [
        ("mul<false>", 8, &[30.0, 100.0, 2.5, 4.0][..]),
        ("mul<false>", 16, &[56.25, 100.0, 1.5, 2.0]),
        ("mul<false>", 32, &[82.5, 100.0, 1.0, 1.0]),
        ("mul<true>", 8, &[16.67, 50.0, 4.5, 8.0]),
        ("mul<true>", 16, &[13.24, 25.0, 8.5, 16.0]),
        ("mul<true>", 32, &[12.5, 12.5, 16.5, 32.0]),
        ("tile<false, T>", 8, &[100.0, 100.0, 4.0, 4.0, 1.2, 1.0]),
        ("tile<false, T>", 16, &[100.0, 100.0, 2.0, 2.0, 1.2, 1.0]),
        // The card's 1.08 transactions for each shared store changed from run to run. It counted no replay: see below.
        ("tile<false, T>", 32, &[100.0, 100.0, 1.0, 1.0, 1.2]),
        ("tile<true, T>", 8, &[50.0, 50.0, 8.0, 8.0, 1.2, 1.0]),
        ("tile<true, T>", 16, &[25.0, 25.0, 16.0, 16.0, 2.4, 4.0]),
        ("tile<true, T>", 32, &[12.5, 12.5, 32.0, 32.0, 4.0, 16.0]),
        ("add<false>", 8, &[100.0, 100.0, 4.0, 4.0]),
        ("add<false>", 16, &[100.0, 100.0, 2.0, 2.0]),
        ("add<false>", 32, &[100.0, 100.0, 1.0, 1.0]),
        ("add<true>", 8, &[50.0, 50.0, 8.0, 8.0]),
        ("add<true>", 16, &[25.0, 25.0, 16.0, 16.0]),
        ("add<true>", 32, &[12.5, 12.5, 32.0, 32.0]),
        ("dot", 8, &[100.0, 12.5, 1.0, 1.0, 1.0, 1.0]),
        ("dot", 16, &[100.0, 12.5, 1.0, 1.0, 1.0, 1.0]),
        ("dot", 32, &[100.0, 12.5, 1.0, 1.0, 1.0, 1.0]),
        ("vec", 8, &[100.0, 100.0, 1.0, 1.0]),
        ("vec", 16, &[100.0, 100.0, 1.0, 1.0]),
        ("vec", 32, &[100.0, 100.0, 1.0, 1.0]),
    ] {
        let names = [
            "gld_efficiency",
            "gst_efficiency",
            "gld_transactions_per_request",
            "gst_transactions_per_request",
            "shared_load_transactions_per_request",
            "shared_store_transactions_per_request",
        ];
        assert_values(
            &of_side(name, side),
            &names.into_iter().zip(expected.iter().copied()).collect::<Vec<_>>(),
            TOLERANCE,
        );
    }

    // These were counted on 2^22 elements, and on matrices of side 1024.
    let (vectors, matrices) = (256.0, 512.0);
    for (name, side, scale, counts) in [
        ("vec", 8, vectors, &[("gld_request", 262144), ("gld_transactions", 262144), ("gst_request", 131072)][..]),
        ("vec", 8, vectors, &[("l2_read_transactions", 1048576), ("flop_count_sp", 4194304)]),
        ("dot", 8, vectors, &[("shared_load", 1638400), ("shared_store", 917504), ("flop_count_sp", 12517376)]),
        ("dot", 8, vectors, &[("shared_load_replay", 0), ("shared_store_replay", 0), ("divergent_branch", 0)]),
        ("mul<false>", 8, matrices, &[("gld_request", 67108864), ("gld_transactions", 167772160)]),
        ("mul<false>", 8, matrices, &[("flop_count_sp", 2147483648_u32)]),
        ("tile<false, T>", 8, matrices, &[("shared_load", 41943040), ("shared_load_replay", 8388608)]),
        ("tile<false, T>", 8, matrices, &[("shared_store", 8388608)]),
        ("tile<false, T>", 32, matrices, &[("shared_store", 2097152), ("shared_store_replay", 0)]),
        ("tile<true, T>", 16, matrices, &[("shared_load", 41943040), ("shared_load_replay", 58720256)]),
        ("tile<true, T>", 16, matrices, &[("shared_store", 4194304), ("shared_store_replay", 12582912)]),
        ("tile<true, T>", 32, matrices, &[("shared_load", 41943040), ("shared_load_replay", 125829120)]),
        ("tile<true, T>", 32, matrices, &[("shared_store", 2097152), ("shared_store_replay", 31457280)]),
    ] {
        let scaled: Vec<_> = counts.iter().map(|&(event, count)| (event, f64::from(count) / scale)).collect();
        assert_values(&of_side(name, side), &scaled, 0.0);
    }
    assert_values(&of_side("tile<false, T>", 8), &[("shared_efficiency", 64.29)], TOLERANCE);
}

#[test]
fn offsets_cost_what_they_did_on_a_fermi() {
    let Some(program) = Nvcc13.build("published", &[]) else { return };
    // Whether loads are shifted, whether stores are, and whether loads use L1.
    for (shifts, offset, loads, stores) in [
        ("true, false, true", "0", 99.66, None),
        ("true, false, true", "11", 49.65, None),
        ("true, false, false", "0", 100.0, None),
        ("true, false, false", "11", 80.0, None),
        ("false, true, true", "32", 99.59, Some(100.0)),
        ("false, true, true", "33", 99.68, Some(80.0)),
        ("true, true, true", "32", 99.66, Some(100.0)),
        ("true, true, true", "33", 49.85, Some(80.0)),
    ] {
        let fermi = &profiled(&["--device", "m2050"], &program, &["fermi", "256", offset])[0];
        let expected = [("gld_efficiency", loads)].into_iter().chain(stores.map(|stores| ("gst_efficiency", stores)));
        assert_values(kernel(fermi, &format!("shifted<{shifts}>")), &expected.collect::<Vec<_>>(), TOLERANCE);
    }
}
