//! Tenants side by side on one `simgpud`. What is compared is work done or CPU time, so a loaded machine passes too.

mod admin;
mod memory;
mod quotas;
mod shares;
mod zeroes;

use simgpu_server_tests::Daemon;

/// A daemon with two slots and the tenants `light` and `heavy`, of weights 1 and 3. `light` also has these quotas.
fn daemon(quotas: &str) -> Daemon {
    let config = format!("[tenants.heavy]\nweight = 3\n[tenants.light]\n{quotas}");
    Daemon::service(&config, &["--workers", "2"])
}
