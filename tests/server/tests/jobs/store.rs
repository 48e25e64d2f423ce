//! The queue by itself: the same checks on each database.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use simgpu_jobs::{Claim, Error, Lane, Lease, Location, Outcome, OutputChunk, Quota, Rules, Scope, Store};
use simgpu_proto::CudaCode;
use simgpu_proto::v1::job_buffer::Input;
use simgpu_proto::v1::{self, JobBuffer, JobResult, JobSpec, JobState};
use tokio::task::JoinSet;

use crate::postgres::{PASSWORD, Postgres};

const LONG: Duration = Duration::from_secs(3600);
const RULES: Rules = Rules { max_job_bytes: 16 << 20, max_attempts: 2, lease: LONG, queue_timeout: LONG, keep: LONG };
const QUOTA: Quota = Quota { queued: 1000, stored_bytes: 1 << 30 };
const MIB: usize = 1 << 20;

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    every_check(&Location::Sqlite(folder.path().join("a b?%41#/jobs.sqlite"))).await;
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn on_postgres() {
    let server = Postgres::start();
    every_check(&Location::Postgres { url: server.url("outdated"), password: Some(PASSWORD.into()) }).await;
}

async fn every_check(location: &Location) {
    let store = Arc::new(Store::open(location, RULES).await.unwrap());
    racing_submissions_keep_to_keys_and_quotas(&store).await;
    racing_claims_take_each_job_once(&store).await;
    an_upload_is_queued_when_it_is_whole(&store).await;
    lists_come_in_pages(&store).await;
    Arc::into_inner(store).unwrap().close().await;

    let store = Store::open(location, Rules { lease: Duration::ZERO, ..RULES }).await.unwrap();
    a_lost_lease_writes_nothing_and_attempts_are_bounded(&store).await;
    store.close().await;
    drop(store);

    let store = Store::open(location, Rules { queue_timeout: Duration::ZERO, keep: Duration::ZERO, ..RULES }).await;
    waits_and_results_run_out(&store.unwrap()).await;
}

fn spec(label: &str) -> JobSpec {
    let module = Some(v1::JobModule { ptx: "// nothing".into(), ..Default::default() });
    JobSpec { label: label.into(), module, launches: vec![Default::default()], ..Default::default() }
}

async fn claim(store: &Store, tenant: &str) -> Option<Lease> {
    let lane = Lane { tenant: tenant.into(), pool: String::new(), card: String::new() };
    match store.claim(&lane, "node1", |_| false).await.unwrap() {
        Claim::Taken(lease) => Some(*lease),
        _ => None,
    }
}

fn refusal<T>(result: Result<T, Error>) -> simgpu_proto::Error {
    result.err().expect("it should be refused").into()
}

/// Lets the database's clock pass a deadline of zero.
async fn tick() {
    tokio::time::sleep(Duration::from_millis(5)).await;
}

async fn racing_submissions_keep_to_keys_and_quotas(store: &Arc<Store>) {
    let race = |tenant: &'static str, key: &'static str| {
        let submit =
            |store: Arc<Store>| async move { store.submit(tenant, Quota { queued: 5, ..QUOTA }, key, spec("")).await };
        JoinSet::from_iter((0..16).map(|_| submit(store.clone()))).join_all()
    };
    let same: Vec<_> = race("keys", "k").await.into_iter().map(Result::unwrap).collect();
    assert_eq!(same.iter().filter(|(_, new)| *new).count(), 1);
    assert!(same.iter().all(|(job, _)| job.id == same[0].0.id));
    assert!(refusal(store.submit("keys", QUOTA, "k", spec("other")).await).message.contains(&same[0].0.id));
    assert!(store.submit("other-keys", QUOTA, "k", spec("other")).await.unwrap().1);

    assert_eq!(race("count", "").await.iter().filter(|result| result.is_ok()).count(), 5);

    let small = Quota { stored_bytes: 8 << 20, ..QUOTA };
    let output = |bytes| JobBuffer { name: "y".into(), bytes, output: true, ..Default::default() };
    let sized = |bytes| JobSpec { buffers: vec![output(bytes)], ..spec("") };
    let (first, _) = store.submit("bytes", small, "", sized(4 << 20)).await.unwrap();
    assert!(refusal(store.submit("bytes", small, "", sized(4 << 20)).await).message.contains("quota of 8.0 MiB"));
    store.delete(&Scope::All, &first.id).await.unwrap();
    store.submit("bytes", small, "", sized(4 << 20)).await.unwrap();
    assert!(refusal(store.submit("bytes", QUOTA, "", sized(u64::MAX)).await).message.contains("limit is 16.0 MiB"));
}

async fn racing_claims_take_each_job_once(store: &Arc<Store>) {
    let mut ids = Vec::new();
    for _ in 0..24 {
        ids.push(store.submit("claims", QUOTA, "", spec("")).await.unwrap().0.id);
    }
    assert!(store.lanes().await.unwrap().iter().any(|(lane, jobs)| lane.tenant == "claims" && *jobs == 24));
    assert_eq!(claim(store, "claims").await.unwrap().job.id, ids.remove(0));
    let take = |store: Arc<Store>| async move { claim(&store, "claims").await.map(|lease| lease.job.id) };
    let taken = JoinSet::from_iter((0..40).map(|_| take(store.clone()))).join_all().await;
    let mut taken: Vec<_> = taken.into_iter().flatten().collect();
    taken.sort();
    ids.sort();
    assert_eq!(taken, ids);
    for id in ids {
        assert!(store.cancel(&Scope::All, &id).await.unwrap().1);
    }
}

async fn an_upload_is_queued_when_it_is_whole(store: &Store) {
    let input = Some(Input::UploadDigest(Default::default()));
    let buffers = vec![JobBuffer { name: "x".into(), bytes: 2 * MIB as u64 + 3, input, ..Default::default() }];
    let id = store.submit("upload", QUOTA, "", JobSpec { buffers, ..spec("") }).await.unwrap().0.id;
    let write = async |scope, offset: usize, data: Vec<u8>| {
        let request = v1::WriteJobInputRequest { id: id.clone(), buffer: 0, offset: offset as u64, data: data.into() };
        store.write_input(&scope, &request).await.map(|job| job.state())
    };
    for (offset, bytes) in [(1, MIB), (0, 5), (2 * MIB, 4), (0, 0), (usize::MAX, 1)] {
        assert_eq!(refusal(write(Scope::All, offset, vec![0; bytes]).await).code(), CudaCode::InvalidValue);
    }
    let stranger = Scope::Tenant("stranger".into());
    assert_eq!(refusal(write(stranger, 0, vec![0; MIB]).await).code(), CudaCode::InvalidResourceHandle);
    for _ in 0..3 {
        assert_eq!(write(Scope::All, MIB, vec![2; MIB + 3]).await.unwrap(), JobState::Uploading);
    }
    assert!(claim(store, "upload").await.is_none());
    assert_eq!(write(Scope::All, 0, vec![1; MIB]).await.unwrap(), JobState::Queued);
    assert_eq!(write(Scope::All, 0, vec![9; MIB]).await.unwrap(), JobState::Queued);

    let lease = claim(store, "upload").await.unwrap();
    assert!(store.input(&lease, 0, 0).await.unwrap() == vec![1; MIB]);
    assert_eq!(store.input(&lease, 0, 2).await.unwrap(), vec![2; 3]);
    store.cancel(&Scope::All, &id).await.unwrap();
    assert!(matches!(store.input(&lease, 0, 0).await, Err(Error::LeaseLost)));
}

async fn lists_come_in_pages(store: &Store) {
    let scope = Scope::Tenant("pages".into());
    for number in 0..7 {
        store.submit("pages", QUOTA, "", spec(&format!("{number}'; --"))).await.unwrap();
    }
    let (mut request, mut labels) = (v1::ListJobsRequest { page_size: 3, ..Default::default() }, String::new());
    for _ in 0..3 {
        let page = store.list(&scope, &request).await.unwrap();
        labels.extend(page.jobs.iter().map(|job| &job.label[..1]));
        request.page_token = page.next_page_token;
    }
    assert_eq!((labels.as_str(), request.page_token.as_str()), ("6543210", ""));
    let cancelled = v1::ListJobsRequest { state: JobState::Cancelled.into(), ..Default::default() };
    let tenants =
        HashSet::from_iter(store.list(&Scope::All, &cancelled).await.unwrap().jobs.into_iter().map(|job| job.tenant));
    assert_eq!(tenants, HashSet::from(["claims", "upload"].map(String::from)));
    assert_eq!(refusal(store.job(&scope, "\0").await).code(), CudaCode::InvalidResourceHandle);
}

async fn a_lost_lease_writes_nothing_and_attempts_are_bounded(store: &Store) {
    let output = |byte| [OutputChunk { buffer: 0, chunk: 0, data: vec![byte; 4].into() }];
    let outputs = vec![JobBuffer { name: "y".into(), bytes: 4, ..Default::default() }];
    let result = JobResult { outputs, ..Default::default() };
    let rescue = async |id: &str| {
        tick().await;
        store.rescue(|_| false).await.unwrap().into_iter().find(|job| job.id == id).unwrap()
    };

    let id = store.submit("leases", QUOTA, "", spec("")).await.unwrap().0.id;
    let postponed = Outcome::Postponed(CudaCode::MemoryAllocation.error("no room"));
    let put_back = store.finish(&claim(store, "leases").await.unwrap(), postponed, &Default::default(), &[]).await;
    assert_eq!(put_back.unwrap().attempts, 0);
    let old = claim(store, "leases").await.unwrap();
    store.renew(&old, 0, &output(1)).await.unwrap();
    tick().await;
    assert!(store.rescue(|_| true).await.unwrap().is_empty());
    assert_eq!(rescue(&id).await.state(), JobState::Queued);
    let new = claim(store, "leases").await.unwrap();
    assert!(matches!(store.renew(&old, 0, &output(2)).await, Err(Error::LeaseLost)));
    assert!(matches!(store.finish(&old, Outcome::Succeeded, &result, &output(2)).await, Err(Error::LeaseLost)));
    let job = store.finish(&new, Outcome::Succeeded, &result, &output(3)).await.unwrap();
    assert_eq!((job.state(), job.attempts), (JobState::Succeeded, 2));
    assert_eq!(store.read(&mut store.output(&job, "y", 1).await.unwrap()).await.unwrap().unwrap(), vec![3; 3]);

    let id = store.submit("leases", QUOTA, "", spec("")).await.unwrap().0.id;
    for state in [JobState::Queued, JobState::Failed] {
        claim(store, "leases").await.unwrap();
        let job = rescue(&id).await;
        assert_eq!(job.state(), state);
        assert!(job.error.unwrap().message.contains("node node1 died"));
    }
}

async fn waits_and_results_run_out(store: &Store) {
    let id = store.submit("expiry", QUOTA, "k", spec("")).await.unwrap().0.id;
    tick().await;
    store.rescue(|_| false).await.unwrap();
    assert!(store.job(&Scope::All, &id).await.unwrap().error.unwrap().message.contains("waited too long"));
    tick().await;
    store.expire().await.unwrap();
    assert_eq!(refusal(store.job(&Scope::All, &id).await).code(), CudaCode::InvalidResourceHandle);
    assert!(store.submit("expiry", QUOTA, "k", spec("other")).await.unwrap().1);
    assert!(
        store.census().await.unwrap().iter().any(|row| row.0 == "pages" && (row.1, row.2) == (JobState::Queued, 7))
    );
}
