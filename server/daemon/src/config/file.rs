//! The configuration file, as it is written. `example.toml` explains each setting.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::Deserialize;
use simgpu_proto::files::{Mistake, Size, Spanned, Time, TomlFile, unknown};

use super::quotas::QuotaTable;
use super::{Bounds, Devices, LogFormat, LogLevel, MAX_WORKERS, Name, PoolSettings};
use crate::jobs::JobTable;
use crate::pools::MAX_DEVICES_PER_SESSION;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub listen: Vec<String>,
    pub node: Option<Name>,
    pub data_dir: Option<PathBuf>,
    pub tokens: Option<PathBuf>,
    pub metrics: Option<SocketAddr>,
    pub workers: Option<Spanned<u32>>,
    pub host_memory: Option<Size>,
    pub bounds: Option<Bounds>,
    pub session_lease: Option<Time>,
    pub resume_grace: Option<Time>,
    pub drain_notice: Option<Time>,
    pub drain_deadline: Option<Time>,
    pub compile_timeout: Option<Time>,
    default_pool: Option<Spanned<String>>,
    pub tls: Tls,
    pub log: Log,
    pub cache: Cache,
    pub jobs: JobTable,
    pools: BTreeMap<Name, Spanned<Pool>>,
    pub quotas: QuotaTable,
    pub tenants: BTreeMap<String, Spanned<QuotaTable>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub proxy: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub level: Option<LogLevel>,
    pub format: Option<LogFormat>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub dir: Option<PathBuf>,
    pub size: Option<Size>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pool {
    devices: Vec<Spanned<String>>,
    #[serde(default)]
    exclusive: bool,
    devices_per_session: Option<Spanned<usize>>,
    tenants: Option<Vec<String>>,
    session_limit: Option<Time>,
}

impl File {
    /// Returns the pools too, with the default first and the rest in the file's order.
    pub fn read(source: &TomlFile) -> Result<(Self, Vec<PoolSettings>), Mistake> {
        let mut file: Self = source.parse()?;
        let (tls, cache) = (&mut file.tls, &mut file.cache);
        let paths = [&mut file.data_dir, &mut file.tokens, &mut tls.certificate, &mut tls.key, &mut cache.dir];
        for path in paths.into_iter().flatten() {
            *path = source.beside(&path);
        }
        if let Some(workers) = file.workers.as_ref().filter(|workers| !(1..=MAX_WORKERS).contains(workers.get_ref())) {
            return Err(source.mistake(workers.span(), format!("workers must be from 1 to {MAX_WORKERS}")));
        }
        for (name, table) in &file.tenants {
            if name.strip_prefix("uid:").is_none_or(|user| user.parse::<u32>().is_err()) {
                name.parse::<Name>().map_err(|why| source.mistake(table.span(), why))?;
            }
        }

        let mut pools: Vec<_> = std::mem::take(&mut file.pools).into_iter().collect();
        let default = file.default_pool.as_ref().map(|name| name.get_ref().as_str());
        pools.sort_by_key(|(name, pool)| (Some(&**name) != default, pool.span().start));
        if let Some(wanted) = &file.default_pool
            && pools.first().map(|(name, _)| &**name) != default
        {
            let names = pools.iter().map(|(name, _)| &**name);
            return Err(source.mistake(wanted.span(), unknown("pool", wanted.get_ref(), names)));
        }
        let pools = pools.into_iter().map(|(name, pool)| settle(source, name, pool)).collect::<Result<_, _>>()?;
        Ok((file, pools))
    }
}

fn settle(source: &TomlFile, name: Name, pool: Spanned<Pool>) -> Result<PoolSettings, Mistake> {
    let span = pool.span();
    let Pool { devices, exclusive, devices_per_session, tenants, session_limit } = pool.into_inner();
    let find = |text: &Spanned<String>| {
        Devices::parse(text.get_ref(), &source.beside("")).map_err(|why| source.mistake(text.span(), why))
    };
    let devices = devices.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    let most = devices.iter().map(|devices| devices.count).sum::<usize>().min(MAX_DEVICES_PER_SESSION);
    if most == 0 {
        return Err(source.mistake(span, format!("pool {name} has no devices; give some, as in [\"k20x:2\"]")));
    }
    if let Some(count) = devices_per_session.as_ref().filter(|count| !(1..=most).contains(count.get_ref())) {
        return Err(source.mistake(count.span(), format!("devices_per_session must be from 1 to {most} in this pool")));
    }
    Ok(PoolSettings {
        name,
        devices,
        exclusive,
        devices_per_session: devices_per_session.map(Spanned::into_inner),
        tenants,
        session_limit: session_limit.map(|limit| limit.0).filter(|limit| !limit.is_zero()),
    })
}
