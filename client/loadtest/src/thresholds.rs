//! Holds a report to its scenario's thresholds. One that could not be measured has failed.

use serde::Serialize;
use simgpu_proto::files::Size;

use crate::report::{Report, latency_text};
use crate::scenario::Scenario;
use crate::work::WRONG_RESULT;

#[derive(Serialize)]
pub struct Verdict {
    pub what: String,
    pub limit: String,
    pub found: String,
    pub passed: bool,
}

enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

pub fn judge(scenario: &Scenario, report: &Report) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    let mut hold = |what: &str, limit: Option<Limit>, found: Option<f64>, show: fn(f64) -> String| {
        let (limit, passed) = match limit {
            Some(Limit::AtMost(most)) => (format!("≤ {}", show(most)), found.is_some_and(|found| found <= most)),
            Some(Limit::AtLeast(least)) => (format!("≥ {}", show(least)), found.is_some_and(|found| found >= least)),
            None => return,
        };
        verdicts.push(Verdict {
            what: what.to_owned(),
            limit,
            found: found.map_or("not measured".into(), show),
            passed,
        });
    };
    let (limits, whole) = (&scenario.thresholds, |count| format!("{count:.0}"));
    let count = |wrong: bool| {
        let errors = report.groups.iter().flat_map(|group| &group.errors);
        Some(errors.filter(|errors| (errors.kind == WRONG_RESULT) == wrong).map(|errors| errors.count).sum::<u64>()
            as f64)
    };
    hold("wrong results", Some(Limit::AtMost(0.0)), count(true), whole);
    hold("errors", Some(Limit::AtMost(limits.max_errors as f64)), count(false), whole);
    for (group, found) in scenario.groups().zip(&report.groups) {
        let most = group.max_p99.map(|time| Limit::AtMost(time.0.as_secs_f64() * 1000.0));
        hold(&format!("p99 of {}", group.name), most, found.ms(99.0), latency_text);
        let least = group.min_throughput.map(Limit::AtLeast);
        hold(&format!("throughput of {}", group.name), least, Some(found.throughput), |rate| format!("{rate:.1}/s"));
    }
    hold("fairness", limits.min_fairness.map(Limit::AtLeast), report.fairness, |index| format!("{index:.3}"));
    let growth = report.growth.iter().map(|growth| growth.percent).reduce(f64::max);
    hold("growth", limits.max_growth_percent.map(Limit::AtMost), growth, |percent| format!("{percent:.1}%"));
    let peak = report.resources.iter().map(|sample| sample.memory_bytes).max();
    let each = peak.map(|peak| peak as f64 / scenario.clients() as f64);
    let most = limits.max_memory_per_client.map(|size| Limit::AtMost(size.0 as f64));
    hold("memory per client", most, each, |bytes| Size(bytes as u64).to_string());
    verdicts
}
