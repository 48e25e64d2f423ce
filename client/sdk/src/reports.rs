//! What an observed session is told, and the files in which a program leaves that for whoever started it.
//!
//! A file holds a session's description and then its notices, each with its length first. Each is written as it
//! arrives, so a program that crashes loses nothing that it had been told.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::time::SystemTime;

use prost::Message;
use simgpu_proto::v1::{self, Notice, notice};

use crate::{CudaCode, Error, Profile, Result};

/// The version of the files' format.
const EXTENSION: &str = "simgpu1";

#[derive(Default)]
pub(crate) struct Reports {
    pub profile: Profile,
    pub findings: Vec<v1::Finding>,
    file: Option<File>,
}

fn failure(what: &str, folder: &Path, cause: io::Error) -> Error {
    CudaCode::InvalidValue.error(format!("cannot {what} reports in {}: {cause}", folder.display()))
}

impl Reports {
    pub fn new(session: &v1::Session, folder: Option<&Path>) -> Result<Reports> {
        let create = |folder: &Path| {
            // The files sort by when their sessions began.
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
            let mut file = File::create_new(folder.join(format!("{now:024}-{}.{EXTENSION}", session.number)))?;
            let description = v1::Session { devices: session.devices.clone(), ..v1::Session::default() };
            file.write_all(&description.encode_length_delimited_to_vec()).map(|()| file)
        };
        let file = folder.map(|folder| create(folder).map_err(|cause| failure("write", folder, cause))).transpose()?;
        let mut profile = Profile::default();
        profile.begin_session(&session.devices);
        Ok(Reports { profile, findings: Vec::new(), file })
    }

    pub fn add(&mut self, kind: notice::Kind) {
        let notice = Notice { kind: Some(kind) };
        if let Some(Err(cause)) =
            self.file.as_mut().map(|file| file.write_all(&notice.encode_length_delimited_to_vec()))
        {
            self.file = None;
            let _ = writeln!(io::stderr(), "simgpu: the report will be incomplete, as it cannot be written: {cause}");
        }
        match notice.kind {
            Some(notice::Kind::Finding(finding)) => self.findings.push(*finding),
            other => other.into_iter().for_each(|kind| self.profile.add(kind)),
        }
    }
}

/// A part of the files that [`read_reports`] reads.
pub enum Report {
    /// What follows is of a session with these devices.
    Session(Vec<v1::DeviceProperties>),
    /// Something that the session was told.
    Notice(notice::Kind),
}

/// Reads what sessions have left in the folder that `SIMGPU_REPORTS` named, one session after another.
pub fn read_reports(folder: &Path, mut visit: impl FnMut(Report)) -> Result<()> {
    let mut read = || {
        let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        for path in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION)) {
            let mut file = BufReader::new(File::open(path)?);
            let Some(v1::Session { devices, .. }) = next(&mut file)? else { continue };
            visit(Report::Session(devices));
            while let Some(Notice { kind }) = next(&mut file)? {
                kind.into_iter().for_each(|kind| visit(Report::Notice(kind)));
            }
        }
        Ok(())
    };
    read().map_err(|cause| failure("read", folder, cause))
}

/// `None` at the end, and at a message that its writer did not live to finish.
fn next<M: Message + Default>(file: &mut impl BufRead) -> io::Result<Option<M>> {
    let mut bytes = Vec::new();
    while bytes.last().is_none_or(|byte| byte & 0x80 != 0) {
        if file.take(1).read_to_end(&mut bytes)? == 0 {
            return Ok(None);
        }
    }
    let length = prost::decode_length_delimiter(&std::mem::take(&mut bytes)[..])?;
    let whole = file.take(length as u64).read_to_end(&mut bytes)? == length;
    Ok(whole.then(|| M::decode(&bytes[..])).transpose()?)
}
