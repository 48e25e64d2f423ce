//! A picture of each card: a line for each cluster, with a box for each of its multiprocessors.

use simgpu::DeviceProperties;
use simgpu::proto::v1::GetStatusResponse;

use super::cards;
use super::summary::mib;
use crate::text::{count, plain};

/// How many boxes fit in 80 columns.
const BOXES_PER_LINE: usize = 5;

pub fn draw(status: &GetStatusResponse) -> String {
    // Like cards are drawn once.
    let mut kinds: Vec<(Vec<String>, &DeviceProperties, u32)> = Vec::new();
    for (device, card) in cards(status) {
        match kinds.iter_mut().find(|(_, like, _)| (&like.card, &like.name) == (&card.card, &card.name)) {
            Some((indices, ..)) => indices.push(card.pool_index.to_string()),
            None => kinds.push((vec![card.pool_index.to_string()], card, device.clusters.max(1))),
        }
    }
    let pictures = kinds.iter().map(|(indices, card, clusters)| picture(&indices.join(","), card, *clusters));
    pictures.collect::<Vec<_>>().join("\n")
}

fn picture(indices: &str, card: &DeviceProperties, clusters: u32) -> String {
    let cluster = if card.compute_major < 2 { "TPC" } else { "GPC" };
    let (multiprocessors, cores) = (card.multiprocessors, card.cores_per_multiprocessor);
    let mut text = format!(
        "GPU {indices}: {} ({}), compute capability {}.{}\n  {}, {}, {} at {} MHz\n",
        plain(&card.name),
        plain(&card.card),
        card.compute_major,
        card.compute_minor,
        count(clusters, cluster),
        count(multiprocessors, "SM"),
        count(multiprocessors.saturating_mul(cores), "core"),
        card.clock_khz / 1000,
    );
    text += &format!(
        "  Each SM: {cores} cores, {} registers, {} KiB of shared memory, {} warps\n",
        card.registers_per_multiprocessor,
        card.shared_bytes_per_multiprocessor >> 10,
        card.max_warps_per_multiprocessor,
    );
    text += &format!(
        "  Memory: {} on a {}-bit bus{}, {} KiB of L2 cache\n\n",
        mib(card.total_memory_bytes),
        card.memory_bus_bits,
        if card.ecc { " with ECC" } else { "" },
        card.l2_cache_bytes >> 10,
    );

    let mut numbers = 0..multiprocessors;
    for index in 0..clusters {
        // Which ones are disabled differs from chip to chip, so they are spread evenly.
        let own: Vec<_> =
            numbers.by_ref().take((multiprocessors + clusters - 1 - index) as usize / clusters as usize).collect();
        let mut name = format!("{cluster} {index}");
        for line in own.chunks(BOXES_PER_LINE) {
            let edge = format!("{:9}+{}\n", "", "-----------+".repeat(line.len()));
            let boxes = |label: &dyn Fn(u32) -> String| -> String {
                line.iter().map(|&number| format!(" {:^9} |", label(number))).collect()
            };
            // The lower edge of the line above serves this one too, unless that may be shorter.
            let top =
                if line[0] == 0 || (line[0] == own[0] && own.len() >= BOXES_PER_LINE) { edge.as_str() } else { "" };
            text += &format!("{top}  {name:7}|{}\n", boxes(&|number| format!("SM {number}")));
            text += &format!("{:9}|{}\n{edge}", "", boxes(&|_| format!("{cores} cores")));
            name.clear();
        }
    }
    text
}
