//! `simgpud token`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use simgpu_proto::files::{Time, unknown};

use super::tokens::{self, Token};
use crate::config::Name;

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token and print it, this once. For several tenants, each line is a name, a tab and a token
    #[command(after_help = "\
Examples:
  simgpud token create ci
  simgpud token create --admin operator
  simgpud token create --expires 120d student-{001..200} > tokens.tsv")]
    Create {
        #[arg(required = true, value_name = "TENANT")]
        tenants: Vec<Name>,
        /// It may see every tenant, end sessions, drain devices and inject faults
        #[arg(long)]
        admin: bool,
        /// How long it lasts, such as 120d [default: until it is revoked]
        #[arg(long, value_name = "TIME")]
        expires: Option<Time>,
    },
    /// List the tokens' ids
    List,
    /// Revoke a token, or all of a tenant's. The sessions opened with them end
    Revoke {
        #[arg(value_name = "ID|TENANT")]
        name: String,
    },
}

impl TokenCommand {
    pub fn run(self, path: Option<&Path>) -> Result<()> {
        let path = path.context("there is nowhere to keep tokens; give --data-dir or --tokens")?;
        let report = match self {
            Self::Create { tenants, admin, expires } => change(path, |tokens| {
                let (now, mut report) = (SystemTime::now(), String::new());
                for tenant in &tenants {
                    let secret = format!("sgpu_{}", crate::random_hex::<32>()?);
                    report += &if tenants.len() == 1 { format!("{secret}\n") } else { format!("{tenant}\t{secret}\n") };
                    let (hash, expires) = (tokens::hash(&secret), expires.map(|time| (now + time.0).into()));
                    tokens.push(Token { tenant: tenant.clone(), admin, hash, created: now.into(), expires });
                }
                Ok(report)
            })?,
            Self::List => table(&read(path)?),
            Self::Revoke { name } => change(path, |tokens| {
                let revoked: Vec<_> =
                    tokens.extract_if(.., |token| token.id() == name || *token.tenant == name).collect();
                if revoked.is_empty() {
                    let names: Vec<_> =
                        tokens.iter().flat_map(|token| [token.id(), token.tenant.to_string()]).collect();
                    bail!(unknown("token or tenant", &name, names.iter().map(String::as_str)));
                }
                Ok(revoked.iter().map(|token| format!("revoked {} of {}\n", token.id(), token.tenant)).collect())
            })?,
        };
        Ok(io::stdout().write_all(report.as_bytes())?)
    }
}

fn read(path: &Path) -> Result<Vec<Token>> {
    Ok(if path.try_exists()? { tokens::read(path)? } else { Vec::new() })
}

/// Replaces the file whole, one command at a time.
fn change(path: &Path, edit: impl FnOnce(&mut Vec<Token>) -> Result<String>) -> Result<String> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let unwritable = || format!("cannot write {}", path.display());
    let folder_path = path.parent().with_context(unwritable)?;
    let folder = fs::create_dir_all(folder_path).and_then(|()| File::open(folder_path)).with_context(unwritable)?;
    folder.lock().with_context(unwritable)?;
    let mut tokens = read(&path)?;
    let report = edit(&mut tokens)?;

    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder_path)?;
        file.write_all(tokens::text(&tokens).as_bytes())?;
        let old = fs::metadata(&path);
        if let Ok(old) = &old {
            file.as_file().set_permissions(old.permissions())?;
        }
        // Root may run this for a daemon that is another user's.
        if rustix::process::geteuid().is_root() {
            let model = old.or_else(|_| folder.metadata())?;
            fchown(&file, Some(model.uid()), Some(model.gid()))?;
        }
        file.as_file().sync_all()?;
        // A file past the limit of size would lock everybody out.
        tokens::read(file.path())?;
        file.persist(&path)?;
        anyhow::Ok(folder.sync_all()?)
    };
    write().with_context(unwritable)?;
    Ok(report)
}

fn table(tokens: &[Token]) -> String {
    let width = tokens.iter().map(|token| token.tenant.len()).fold("TENANT".len(), usize::max);
    let row = |id: &str, tenant: &str, role: &str, created: &str, expires: &str| {
        format!("{id:12}  {tenant:width$}  {role:6}  {created:20}  {expires}\n")
    };
    let time = |time: &humantime::Timestamp| humantime::format_rfc3339_seconds(**time).to_string();
    let rows = tokens.iter().map(|token| {
        let (role, expires) = (if token.admin { "admin" } else { "tenant" }, token.expires.as_ref().map(time));
        row(&token.id(), &token.tenant, role, &time(&token.created), expires.as_deref().unwrap_or("never"))
    });
    row("ID", "TENANT", "ROLE", "CREATED", "EXPIRES") + &rows.collect::<String>()
}
