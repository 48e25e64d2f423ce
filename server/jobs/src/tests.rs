//! What needs a hand inside the SQLite file. The rest is tested on both databases, in `tests/server/tests/jobs`.

use simgpu_proto::v1::job_buffer::Input;
use simgpu_proto::v1::{JobBuffer, JobModule, JobSpec, JobState, ListJobsRequest};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Executor};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const RULES: Rules = Rules { max_job_bytes: 1 << 30, max_attempts: 3, lease: HOUR, queue_timeout: HOUR, keep: HOUR };
const QUOTA: Quota = Quota { queued: 100, stored_bytes: 1 << 30 };

fn spec(bytes: usize) -> JobSpec {
    let input = Some(Input::Data(vec![7; bytes].into()));
    JobSpec {
        module: Some(JobModule { ptx: "// nothing".into(), ..Default::default() }),
        buffers: vec![JobBuffer { name: "x".into(), input, ..Default::default() }],
        launches: vec![Default::default()],
        ..Default::default()
    }
}

async fn first_job(store: &Store) -> Box<Lease> {
    let lanes = store.lanes().await.unwrap();
    let Claim::Taken(lease) = store.claim(&lanes[0].0, "node", |_| false).await.unwrap() else { panic!("no job") };
    lease
}

#[tokio::test]
async fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::Sqlite(folder.path().join("jobs.sqlite"));
    let store = Store::open(&location, RULES).await.unwrap();
    let (accepted, _) = store.submit("ci", QUOTA, "", spec(1 << 20)).await.unwrap();
    // Past this SQLite fails as it does on a full disk.
    store.database.writers.execute("PRAGMA max_page_count = 150").await.unwrap();
    assert!(matches!(store.submit("ci", QUOTA, "k", spec(4 << 20)).await, Err(Error::DiskFull)));
    assert!(store.submit("ci", QUOTA, "k", spec(1)).await.unwrap().1);

    let lease = first_job(&store).await;
    assert_eq!(lease.job.id, accepted.id);
    assert!(store.input(&lease, 0, 0).await.unwrap() == vec![7; 1 << 20]);
    assert_eq!(store.list(&Scope::All, &ListJobsRequest::default()).await.unwrap().jobs.len(), 2);
    let second = Store::open(&location, RULES).await.err().unwrap();
    assert!(second.to_string().contains("another simgpud has it"));
}

#[tokio::test]
async fn a_damaged_index_is_not_tried_again() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Location::Sqlite(folder.path().join("jobs.sqlite")), RULES).await.unwrap();
    let (job, _) = store.submit("ci", QUOTA, "", spec(1)).await.unwrap();
    let damage = "PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = 'CREATE INDEX jobs_by_due ON jobs (label, due)' WHERE name = 'jobs_by_due';
        PRAGMA writable_schema = RESET";
    store.database.writers.execute(damage).await.unwrap();
    let error = store.delete(&Scope::All, &job.id).await.unwrap_err();
    assert!(!error.may_pass() && error.to_string().contains("779"), "{error}");
}

/// When a migration is added, add a dump of its version beside this one, and change no older dump.
#[tokio::test]
async fn a_database_of_version_1_opens() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("jobs.sqlite");
    let mut file = SqliteConnectOptions::new()
        .filename(&path)
        .create_if_missing(true)
        .foreign_keys(false)
        .connect()
        .await
        .unwrap();
    file.execute(include_str!("../dumps/1.sql")).await.unwrap();

    let store = Store::open(&Location::Sqlite(path.clone()), RULES).await.unwrap();
    let jobs = store.list(&Scope::All, &ListJobsRequest::default()).await.unwrap().jobs;
    let states: Vec<_> = jobs.iter().map(|job| job.state()).collect();
    assert_eq!(states, [JobState::Queued, JobState::Failed, JobState::Succeeded]);
    assert_eq!(jobs[1].error.as_ref().unwrap().cuda_name, "cudaErrorIllegalAddress");
    let outputs = store.result(&jobs[2]).await.unwrap().unwrap().outputs;
    assert_eq!(outputs[0].input, Some(Input::Data(vec![42, 0, 0, 0].into())));
    let lease = first_job(&store).await;
    assert_eq!(store.spec(&lease).await.unwrap().launches[0].kernel, "answer");
    assert_eq!(store.input(&lease, 0, 0).await.unwrap(), vec![1, 0, 0, 0]);
    drop(store);

    let later = "INSERT INTO _sqlx_migrations VALUES (1000, 'jobs', CURRENT_TIMESTAMP, TRUE, X'00', 0)";
    file.execute(later).await.unwrap();
    assert!(Store::open(&Location::Sqlite(path), RULES).await.err().unwrap().to_string().contains("a later version"));
}
