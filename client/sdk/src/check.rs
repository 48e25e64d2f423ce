//! What the checker has found.

use simgpu_proto::v1::{Finding, notice};

use crate::{CudaCode, Op, Session};

impl Session {
    /// Waits for every device, and gives what the checker has found since the last call. A fault is among the findings,
    /// and is not this call's error. The session must have been opened with [`Options::check`](crate::Options::check).
    pub fn findings(&self) -> impl Op<Vec<Finding>> {
        self.op(async {
            if !self.observe().check {
                return Err(CudaCode::InvalidValue.error("the session was not opened for checking"));
            }
            for device in self.devices() {
                match device.synchronize().await {
                    Err(error) if error.site.is_none() => return Err(error),
                    _ => {}
                }
            }
            Ok(self.link().with_reports(|reports| std::mem::take(&mut reports.findings)))
        })
    }

    /// Adds one of the client's own, such as a leak, to the server's findings.
    pub fn add_finding(&self, finding: Finding) {
        self.link().with_reports(|reports| reports.add(notice::Kind::Finding(finding.into())));
    }
}
