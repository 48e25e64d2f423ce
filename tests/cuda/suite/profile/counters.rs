//! Counters that can be worked out on paper, from programs/counted.cu.

use std::path::PathBuf;

use serde_json::Value;

use super::{assert_values, kernel, profiled, value};
use crate::support::Compiler::Nvcc13;
use crate::support::Daemon;

fn program() -> Option<PathBuf> {
    Nvcc13.build("counted", &["-w"])
}

#[test]
fn each_generation_counts_by_its_own_rules() {
    let Some(program) = program() else { return };
    let devices = profiled(&["--device", "c1060,m2050", "--device", "k20c"], program, &[]);
    let [gt200, fermi, kepler] = &devices[..] else { panic!("three cards were named") };
    let expect = |device, name, expected: &[(&str, f64)]| assert_values(kernel(device, name), expected, 0.0);

    for device in [gt200, fermi, kepler] {
        // The loop's branch is taken three times, and splits the warp once.
        expect(device, "uneven", &[("branch", 3.0), ("divergent_branch", 1.0), ("flop_count_sp", 2.0 * (16.0 + 48.0))]);
        assert!(value(kernel(device, "uneven"), "warp_execution_efficiency") < 90.0);
        expect(
            device,
            "narrow",
            &[("warps_launched", 5.0), ("gst_request", 5.0), ("warp_execution_efficiency", 100.0)],
        );
        expect(device, "assorted", &[("atomic_request", 1.0), ("constant_load", 8.0), ("constant_replay", 8.0 * 7.0)]);
        expect(device, "assorted", &[("local_store_transactions", 8.0), ("flop_count_sp_special", 32.0)]);
        expect(
            device,
            "generic",
            &[("shared_load", 3.0), ("gld_request", 3.0), ("gld_requested_bytes", 3.0 * 24.0 * 4.0)],
        );
        expect(device, "fetched", &[("tex_cache_sector_queries", 4.0), ("gld_request", 0.0)]);
        expect(device, "wide_banks", &[("flop_count_dp", 64.0), ("flop_count_sp", 0.0)]);
    }
    expect(kepler, "wrapping", &[("l2_read_transactions", 8.0), ("dram_read_transactions", 4.0)]);
    expect(gt200, "narrow", &[("gst_transactions", 10.0)]);
    expect(fermi, "narrow", &[("gst_transactions", 5.0)]);
    expect(fermi, "assorted", &[("atomic_replay", 3.0), ("tex_cache_sector_queries", 0.0)]);
    expect(kepler, "assorted", &[("tex_cache_sector_queries", 4.0), ("l1_local_load_hit", 1.0)]);

    // 32 KB, read four times, fits L2 and Fermi's larger L1. GT200 has neither.
    expect(gt200, "large_l1", &[("l2_read_transactions", 0.0), ("dram_read_transactions", 4096.0)]);
    expect(fermi, "small_l1", &[("l1_cache_global_hit_rate", 0.0), ("l2_l1_read_hit_rate", 75.0)]);
    expect(fermi, "large_l1", &[("l1_cache_global_hit_rate", 75.0), ("dram_read_transactions", 1024.0)]);
    expect(kepler, "large_l1", &[("l1_global_load_hit", 0.0), ("l2_l1_read_hit_rate", 75.0)]);
    assert_eq!(["small_l1", "large_l1"].map(|name| &kernel(fermi, name)["l1_bytes"]), [16 << 10, 48 << 10]);

    // Doubles three apart conflict on Kepler unless its banks are wide.
    expect(kepler, "narrow_banks", &[("shared_bank_conflicts", 2.0)]);
    expect(kepler, "wide_banks", &[("shared_bank_conflicts", 0.0), ("shared_efficiency", 100.0)]);
    assert_eq!(kernel(kepler, "wide_banks")["occupancy"]["limiter"], "shared memory");

    // Fermi fetches a line for each word, and Kepler a sector.
    expect(fermi, "scattered", &[("gld_transactions_per_request", 32.0), ("gld_efficiency", 3.125)]);
    expect(kepler, "scattered", &[("gld_efficiency", 12.5), ("dram_write_transactions", 65536.0)]);
}

#[test]
fn counts_do_not_depend_on_the_host() {
    let Some(program) = program() else { return };
    let counts = |settings: &[&str]| {
        let daemon = Daemon::start(settings);
        let devices = profiled(&["--server", &daemon.address], &program, &[]);
        assert!(kernel(&devices[0], "scattered")["cache_sample"].as_f64().unwrap() < 1.0);
        let lines = |kernel: &Value| (kernel["name"].clone(), kernel["lines"].clone());
        devices[0]["kernels"].as_array().unwrap().iter().map(lines).collect::<Vec<_>>()
    };
    let alone = counts(&["--workers", "1"]);
    assert_eq!(alone.len(), 12);
    assert_eq!(counts(&["--workers", "7", "--isa", "avx2", "--lanes", "64", "--effort", "quick"]), alone);
}

#[test]
fn a_program_starts_and_stops_the_profiler() {
    let Some(program) = program() else { return };
    for (from_start, expected) in [("on", &["large_l1", "uneven"][..]), ("off", &["large_l1"])] {
        let fermi = &profiled(&["--device", "m2050", "--profile-from-start", from_start], &program, &["parts"])[0];
        let mut names: Vec<_> =
            fermi["kernels"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        assert_eq!((&names[..], fermi["timeline"].as_array().unwrap().len()), (expected, expected.len()));
        assert_eq!(kernel(fermi, "large_l1")["l1_bytes"], 48 << 10);
    }
}
