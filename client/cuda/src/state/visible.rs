//! `CUDA_VISIBLE_DEVICES`.

use simgpu::{Device, Session};

/// The devices that `list` names, by index or by the start of a UUID. As in CUDA, a bad entry ends the list.
pub fn devices(session: &Session, list: Option<&str>) -> Vec<Device> {
    let Some(list) = list else { return session.devices().collect() };
    let mut visible = Vec::new();
    for entry in list.split(',') {
        match named(session, entry.trim()) {
            Some(device) if !visible.contains(&device) => visible.push(device),
            _ => break,
        }
    }
    visible
}

fn named(session: &Session, entry: &str) -> Option<Device> {
    let Some(start) = entry.strip_prefix("GPU-") else { return session.device(entry.parse().ok()?).ok() };
    let start = start.replace('-', "").to_lowercase();
    let mut matching = session.devices().filter(|device| format!("{:x}", device.properties().uuid).starts_with(&start));
    matching.next().filter(|_| matching.next().is_none())
}
