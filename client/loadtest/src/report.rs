//! What a run found. Its JSON is this, field for field.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use simgpu_proto::files::Size;
use simgpu_proto::lock;

use crate::client::Team;
use crate::resources::{self, Growth, Sample};
use crate::scenario::{Scenario, Work};
use crate::tally::Latencies;
use crate::target::Target;
use crate::thresholds::{self, Verdict};

#[derive(Serialize)]
pub struct Report {
    pub scenario: String,
    pub description: String,
    pub target: String,
    /// What was measured, after the warm-up.
    pub seconds: f64,
    /// False if it was cut short.
    pub complete: bool,
    pub passed: bool,
    pub groups: Vec<GroupReport>,
    /// Jain's index, among the tenants that did the same work; the least, if there were several kinds.
    pub fairness: Option<f64>,
    pub growth: Vec<Growth>,
    pub resources: Vec<Sample>,
    pub thresholds: Vec<Verdict>,
}

#[derive(Serialize)]
pub struct GroupReport {
    pub name: String,
    pub work: Work,
    pub clients: u32,
    /// What all its clients offered each second, if the loop was open.
    pub offered: Option<f64>,
    pub operations: u64,
    pub throughput: f64,
    pub bytes_per_second: Option<f64>,
    /// Empty if nothing succeeded.
    pub latency: Vec<Percentile>,
    pub errors: Vec<Errors>,
    pub tenants: Vec<TenantReport>,
    pub timeline: Vec<Point>,
}

#[derive(Serialize)]
pub struct Percentile {
    pub percent: f64,
    pub ms: f64,
}

#[derive(Serialize)]
pub struct Errors {
    pub kind: String,
    pub count: u64,
    pub first: String,
}

#[derive(Serialize)]
pub struct TenantReport {
    pub weight: u32,
    pub operations: u64,
    pub p99_ms: f64,
}

#[derive(Clone, Serialize)]
pub struct Point {
    pub seconds: f64,
    pub throughput: f64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub errors: u64,
}

const PERCENTS: [f64; 11] = [0.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.99, 100.0];

pub(crate) fn quantile_ms(latencies: &Latencies, quantile: f64) -> f64 {
    latencies.value_at_quantile(quantile) as f64 / 1000.0
}

impl Report {
    pub(crate) fn new<'a>(
        scenario: &Scenario,
        target: &Target,
        teams: impl Iterator<Item = (&'a Arc<Team>, Vec<Point>)>,
        resources: Vec<Sample>,
        measured: Duration,
        complete: bool,
    ) -> Self {
        let seconds = measured.as_secs_f64();
        let groups: Vec<_> = teams.map(|(team, timeline)| GroupReport::new(team, timeline, seconds)).collect();
        let warm = resources.partition_point(|sample| sample.seconds < scenario.warmup.0.as_secs_f64());
        let mut report = Self {
            scenario: scenario.name.clone(),
            description: scenario.description.clone(),
            target: target.description.clone(),
            seconds,
            complete,
            passed: false,
            fairness: fairness(scenario, &groups).filter(|_| target.tenants_differ),
            groups,
            growth: resources::growth(&resources[warm..]),
            resources,
            thresholds: Vec::new(),
        };
        report.thresholds = thresholds::judge(scenario, &report);
        report.passed = complete && report.thresholds.iter().all(|verdict| verdict.passed);
        report
    }

    /// Every table, as its headings and rows. A heading that starts with `>` is of a column of numbers.
    pub fn tables(&self) -> Vec<(Vec<&'static str>, Vec<Vec<String>>)> {
        let group = |group: &GroupReport| {
            let counts = [group.clients.into(), group.operations, group.error_count()].map(|count| count.to_string());
            let bytes = group.bytes_per_second.map(|bytes| format!(" ({}/s)", Size(bytes as u64))).unwrap_or_default();
            let offered = group.offered.map_or("closed".to_owned(), |rate| format!("{rate:.1}"));
            let latencies =
                [50.0, 90.0, 99.0, 99.9, 100.0].map(|percent| group.ms(percent).map_or("-".into(), latency_text));
            [&[group.name.clone()][..], &counts, &[offered, format!("{:.1}{bytes}", group.throughput)], &latencies]
                .concat()
        };
        let errors = self.groups.iter().flat_map(|group| {
            let row = |errors: &Errors| {
                vec![group.name.clone(), errors.kind.clone(), errors.count.to_string(), errors.first.clone()]
            };
            group.errors.iter().map(row)
        });
        let tenants = |group: &GroupReport| {
            let mut counts: Vec<_> = group.tenants.iter().map(|tenant| tenant.operations).collect();
            counts.sort_unstable();
            let worst = group.tenants.iter().fold(0.0, |worst, tenant| tenant.p99_ms.max(worst));
            let figures = [counts.len() as u64, group.tenants[0].weight.into(), counts[0], counts[counts.len() - 1]];
            [&[group.name.clone()][..], &figures.map(|figure| figure.to_string()), &[latency_text(worst)]].concat()
        };
        let growth = |growth: &Growth| {
            let show = |value| if growth.bytes { Size(value).to_string() } else { format!("{value}") };
            let [early, late, peak] = [growth.early, growth.late, growth.peak].map(show);
            vec![growth.what.to_owned(), early, late, format!("{:+.1}%", growth.percent), peak]
        };
        let verdict = |verdict: &Verdict| {
            let outcome = if verdict.passed { "passed" } else { "FAILED" };
            vec![verdict.what.clone(), verdict.limit.clone(), verdict.found.clone(), outcome.to_owned()]
        };
        let tables = [
            (
                vec![
                    "Group",
                    ">Clients",
                    ">Done",
                    ">Errors",
                    ">Offered/s",
                    ">Done/s",
                    ">p50",
                    ">p90",
                    ">p99",
                    ">p99.9",
                    ">Max",
                ],
                self.groups.iter().map(group).collect::<Vec<_>>(),
            ),
            (vec!["Group", "Error", ">Count", "The first"], errors.collect()),
            (
                vec!["Group", ">Tenants", ">Weight", ">Fewest done", ">Most done", ">Worst p99"],
                self.groups
                    .iter()
                    .filter(|group| self.fairness.is_some() && group.work != Work::Idle)
                    .map(tenants)
                    .collect(),
            ),
            (vec!["The daemon's", ">Early", ">Late", ">Growth", ">Peak"], self.growth.iter().map(growth).collect()),
            (vec!["Threshold", ">Limit", ">Found", ""], self.thresholds.iter().map(verdict).collect()),
        ];
        tables.into_iter().filter(|(_, rows)| !rows.is_empty()).collect()
    }

    pub fn summary(&self) -> String {
        let outcome = match (self.complete, self.passed) {
            (false, _) => "Cut short",
            (true, true) => "Passed",
            (true, false) => "FAILED",
        };
        let fairness = self.fairness.map(|index| format!(" Fairness between tenants: {index:.3}.")).unwrap_or_default();
        format!("{outcome}: {} for {:.1} s, against {}.{fairness}", self.scenario, self.seconds, self.target)
    }
}

impl GroupReport {
    fn new(team: &Team, timeline: Vec<Point>, seconds: f64) -> Self {
        let (group, tally) = (&team.group, lock(&team.tally));
        let throughput = tally.measured.len() as f64 / seconds;
        let percentile = |percent| Percentile { percent, ms: quantile_ms(&tally.measured, percent / 100.0) };
        let errors = |(kind, (count, first)): (&String, &(u64, String))| Errors {
            kind: kind.clone(),
            count: *count,
            first: first.clone(),
        };
        let tenant = |latencies: &Latencies| TenantReport {
            weight: group.weight,
            operations: latencies.len(),
            p99_ms: quantile_ms(latencies, 0.99),
        };
        Self {
            name: group.name.clone(),
            work: group.work,
            clients: group.clients,
            offered: group.rate.map(|rate| rate * f64::from(group.clients)),
            operations: tally.measured.len(),
            throughput,
            // There and back.
            bytes_per_second: (group.work == Work::Copy).then(|| throughput * 8.0 * group.words() as f64),
            latency: PERCENTS.into_iter().filter(|_| !tally.measured.is_empty()).map(percentile).collect(),
            errors: tally.errors.iter().map(errors).collect(),
            tenants: tally.tenants.iter().map(tenant).collect(),
            timeline,
        }
    }

    pub fn ms(&self, percent: f64) -> Option<f64> {
        self.latency.iter().find(|percentile| percentile.percent == percent).map(|percentile| percentile.ms)
    }

    pub fn error_count(&self) -> u64 {
        self.errors.iter().map(|errors| errors.count).sum()
    }
}

/// In a closed loop a tenant's due goes by its weight, and in an open one by what it asked for.
fn fairness(scenario: &Scenario, reports: &[GroupReport]) -> Option<f64> {
    let kind = |group: &crate::Group| (group.work, group.words(), group.rounds, group.rate.is_some());
    let index = |model: &crate::Group| {
        let alike = scenario.groups().zip(reports).filter(|(group, _)| kind(group) == kind(model));
        let shares = alike.flat_map(|(group, report)| {
            report.tenants.iter().zip(0..).map(|(tenant, number)| {
                let clients = (group.clients - number).div_ceil(group.tenants);
                tenant.operations as f64 / group.rate.map_or(group.weight.into(), |rate| rate * f64::from(clients))
            })
        });
        jain(&shares.collect::<Vec<_>>())
    };
    scenario.groups().filter_map(index).reduce(f64::min)
}

/// 1 if all are equal, down to 1/n if one has everything.
fn jain(shares: &[f64]) -> Option<f64> {
    let (sum, squares): (f64, f64) = (shares.iter().sum(), shares.iter().map(|share| share * share).sum());
    (shares.len() > 1 && sum > 0.0).then(|| sum * sum / (shares.len() as f64 * squares))
}

pub fn latency_text(ms: f64) -> String {
    match ms {
        ..1.0 => format!("{:.0} µs", ms * 1000.0),
        ..10.0 => format!("{ms:.2} ms"),
        ..1000.0 => format!("{ms:.1} ms"),
        _ => format!("{:.2} s", ms / 1000.0),
    }
}

#[test]
fn jains_index_runs_from_one_in_n_to_one() {
    assert_eq!([&[2.0, 2.0][..], &[0.0, 0.0, 0.0, 5.0], &[1.0]].map(jain), [Some(1.0), Some(0.25), None]);
}
