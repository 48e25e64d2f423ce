//! Puts a daemon under load from many clients, checks every result, and reports what they saw.

mod chart;
mod client;
mod html;
mod kernels;
mod report;
mod resources;
mod run;
mod scenario;
mod tally;
mod target;
mod thresholds;
mod work;

pub use report::{GroupReport, Report, latency_text};
pub use run::{Progress, run};
pub use scenario::{BUILT_IN, Group, Scenario};
pub use target::Target;
