//! From what each instruction did to nvprof's events, for the kernel and for each line of its source.

use std::collections::BTreeMap;

use simgpu_abi::{Class, ProbeKind, Route, Space, Work};
use simgpu_proto::launch::volume;
use simgpu_proto::v1::{Counters, KernelProfile, LineProfile};

use crate::machine::expand;
use crate::{Counts, Executed, FirstCache, Requests, Rules, SECTOR_BYTES};

/// The most lines in a profile.
const MAX_LINES: usize = 2000;

impl Counts {
    /// A profile that lacks only the kernel's name, its resources and its time.
    pub fn profile(&self) -> KernelProfile {
        let (probes, setting) = (&self.probes, &self.setting);
        let mut executed = self.executed.clone();
        for probe in &probes.all {
            // A request whose lanes are all predicated off still takes its pass.
            if let ProbeKind::Access { instruction, space: Space::Shared, .. } = probe.kind {
                let Executed { issued, shared, .. } = &mut executed[instruction as usize];
                let idle = issued.warps.saturating_sub(shared.count);
                (shared.count, shared.transactions) = (shared.count + idle, shared.transactions + idle);
            }
        }

        let warps_launched = volume(setting.grid).saturating_mul(setting.warps_per_block.into());
        let mut total = Counters { warps_launched, ..Counters::default() };
        let mut by_line = BTreeMap::<(Option<&str>, u32), Counters>::new();
        for (instruction, executed) in probes.instructions.iter().zip(&executed).filter(|pair| pair.1.issued.warps > 0)
        {
            let location = &probes.locations[instruction.location as usize];
            let place =
                location.source.as_ref().map_or((None, location.ptx_line), |(file, line)| (Some(&file[..]), *line));
            let counters = count(instruction.class, executed, &setting.rules);
            *by_line.entry(place).or_default() += &counters;
            total += &counters;
        }

        let mut lines: Vec<_> = by_line.into_iter().collect();
        if lines.len() > MAX_LINES {
            lines.sort_by_key(|line| std::cmp::Reverse(line.1.inst_executed));
            lines.truncate(MAX_LINES);
            lines.sort_by_key(|line| line.0);
        }
        let mut files: Vec<&str> = lines.iter().filter_map(|((file, _), _)| *file).collect();
        files.dedup();
        let line = |((file, line), counters): ((Option<&str>, u32), Counters)| {
            let file = file.map(|file| files.partition_point(|&other| other < file) as u32);
            LineProfile { file, line, counters: Some(counters) }
        };
        KernelProfile {
            launches: 1,
            grid: Some(setting.grid.into()),
            l1_bytes: setting.rules.l1_bytes,
            occupancy: Some(setting.occupancy),
            counters: Some(total),
            lines: lines.into_iter().map(line).collect(),
            files: files.into_iter().map(str::to_owned).collect(),
            cache_sample: self.cache_sample,
            ..KernelProfile::default()
        }
    }
}

fn count(class: Class, executed: &Executed, rules: &Rules) -> Counters {
    let Executed { issued, global, shared, local, constant } = *executed;
    let length: u64 = expand(class, rules.capability).iter().map(|&(_, count)| u64::from(count)).sum();
    let mut c = Counters {
        inst_executed: length * issued.warps,
        thread_inst_executed: length * issued.threads,
        not_predicated_off_thread_inst_executed: length * issued.enabled,
        constant_load: constant.count,
        constant_replay: constant.transactions - constant.count,
        shared_bank_conflicts: shared.conflicts,
        dram_read_transactions: global.traffic.dram_reads + local.traffic.dram_reads,
        dram_write_transactions: global.traffic.dram_writes + local.traffic.dram_writes,
        ..Counters::default()
    };
    let l2 = if rules.l2_bytes == 0 { 0 } else { global.traffic.l2 + local.traffic.l2 };
    let (moved_bytes, replays) = (global.traffic.sectors * SECTOR_BYTES, shared.transactions - shared.count);
    let flops = if class.wide { &mut c.flop_count_dp } else { &mut c.flop_count_sp };
    match class.work {
        Work::FloatAdd | Work::FloatMultiply => *flops = issued.enabled,
        Work::FloatFma => *flops = 2 * issued.enabled,
        Work::Approximate | Work::FloatDivide if !class.wide => c.flop_count_sp_special = issued.enabled,
        Work::Branch => (c.branch, c.divergent_branch) = (issued.warps, issued.divergent),
        Work::Load(route) => {
            if route != Route::Texture {
                (c.gld_request, c.gld_transactions) = (global.count, global.transactions);
                (c.gld_requested_bytes, c.gld_moved_bytes) = (global.requested_bytes, moved_bytes);
            }
            match rules.first_cache(route) {
                Some(FirstCache::L1) => (c.l1_global_load_hit, c.l1_global_load_miss) = hits_and_misses(global),
                Some(FirstCache::Texture) => {
                    (c.tex_cache_sector_queries, c.tex_cache_sector_misses) =
                        (global.traffic.sectors, global.traffic.l2)
                }
                None => {}
            }
            if rules.l1_bytes > 0 {
                (c.l1_local_load_hit, c.l1_local_load_miss) = hits_and_misses(local);
            }
            (c.shared_load, c.shared_load_replay) = (shared.count, replays);
            (c.local_load, c.local_load_transactions) = (local.count, local.transactions);
            c.l2_read_transactions = l2;
        }
        Work::Store => {
            (c.gst_request, c.gst_transactions) = (global.count, global.transactions);
            (c.gst_requested_bytes, c.gst_moved_bytes) = (global.requested_bytes, moved_bytes);
            (c.shared_store, c.shared_store_replay) = (shared.count, replays);
            (c.local_store, c.local_store_transactions) = (local.count, local.transactions);
            c.l2_write_transactions = l2;
        }
        Work::Atomic => {
            (c.atomic_request, c.atomic_transactions) = (global.count, global.transactions);
            (c.shared_atomic, c.atomic_replay) = (shared.count, global.repeats + shared.repeats);
            (c.l2_read_transactions, c.l2_write_transactions) = (l2, l2);
        }
        _ => {}
    }
    if class.work != Work::Atomic {
        c.shared_requested_bytes = shared.requested_bytes;
        c.shared_moved_bytes = shared.transactions * rules.banks.bytes();
    }
    c
}

/// In lines.
fn hits_and_misses(Requests { transactions, traffic, .. }: Requests) -> (u64, u64) {
    let misses = (u128::from(transactions) * u128::from(traffic.l2) / u128::from(traffic.sectors.max(1))) as u64;
    (transactions - misses, misses)
}
