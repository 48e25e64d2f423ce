//! Daemons, engines and databases that die or stop.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use simgpu::{CudaCode, JobFilter, JobState, Op};
use simgpu_server_tests::{Daemon, eventually, fill_disk};

use crate::postgres::{PASSWORD, Postgres};
use crate::{Site, append, check_appended, client_of, endless, job, signal, submit, until};

#[test]
fn kill_9_during_200_submissions_loses_no_accepted_job() {
    let site = Site::new("[jobs]\nattempts = 10");
    let mut daemon = site.start();
    let (client, accepted) = (site.client(), AtomicU32::new(0));
    let submitter = |first: u32| {
        let submit = |number| (submit(&client, &append(number)), number, accepted.fetch_add(1, Relaxed));
        (first..200).step_by(4).map(submit).collect::<Vec<_>>()
    };
    let jobs = thread::scope(|scope| {
        let submitters = [0, 1, 2, 3].map(|first| scope.spawn(move || submitter(first)));
        for count in [20, 80, 140] {
            eventually("some are accepted", || accepted.load(Relaxed) >= count);
            signal(&mut daemon, Signal::KILL);
            daemon = site.start();
        }
        submitters.map(|submitter| submitter.join().unwrap()).concat()
    });
    // A submission whose answer was lost has been retried under its key, and is there once.
    assert_eq!(client.list_jobs(JobFilter::default()).wait().unwrap().len(), 200);
    jobs.iter().for_each(|(id, number, _)| check_appended(&client, id, *number));
}

#[test]
fn a_job_is_run_again_after_a_death_but_not_for_ever() {
    let site = Site::new("[jobs]\nlease = '1h'");
    let (mut daemon, client) = (site.start(), site.client());
    let id = submit(&client, &endless());
    let mut watch = client.watch_job(&id);
    let mut running = |attempts| {
        let mut changes = std::iter::from_fn(|| watch.changed().wait().unwrap());
        assert!(changes.any(|job| job.state() == JobState::Running && job.attempts == attempts));
    };
    running(1);
    signal(&mut daemon, Signal::KILL);
    daemon = site.start();
    running(2);
    // A daemon that is told to stop hands its job back, which costs no attempt.
    signal(&mut daemon, Signal::TERM);
    assert!(daemon.log().contains("job requeued"));
    daemon = site.start();
    for (engines, attempts) in [(1, 2), (2, 3)] {
        eventually("it has an engine", || daemon.children("engine").len() == engines);
        assert_eq!(job(&client, &id).attempts, attempts);
        kill_process(Pid::from_raw(daemon.children("engine")[engines - 1]).unwrap(), Signal::KILL).unwrap();
    }
    let error = client.wait_for_job(&id).wait().unwrap_err();
    assert!(error.message.starts_with("attempt 3 was the last"), "{error}");
}

#[test]
fn a_full_disk_refuses_new_jobs_and_loses_no_old_one() {
    let Some((daemon, disk)) = Daemon::on_small_disk(80) else { return };
    let client = client_of(&daemon);
    let (done, running) = (submit(&client, &append(1)), submit(&client, &endless()));
    check_appended(&client, &done, 1);
    until(&client, &running, JobState::Running);

    let ballast = fill_disk(&disk);
    for refusal in [client.submit_job(&append(2)).wait().unwrap_err(), client.cancel_job(&running).wait().unwrap_err()]
    {
        assert!(refusal.message.contains("the disk that holds the jobs is full"), "{refusal}");
    }
    check_appended(&client, &done, 1);
    std::fs::remove_file(ballast).unwrap();
    check_appended(&client, &submit(&client, &append(3)), 3);
    assert_eq!(job(&client, &running).state(), JobState::Running);
    assert_eq!(client.list_jobs(JobFilter::default()).wait().unwrap().len(), 3);
}

#[test]
fn on_postgres_over_tls_the_server_must_be_the_one_that_is_trusted() {
    let (database, port, certificate) = Postgres::start_with_tls();
    let impostor = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap().cert.pem();
    let list = |trusted: &str, mode: &str| {
        let url = format!("postgres://simgpu:{PASSWORD}@localhost:{port}/postgres?sslmode={mode}");
        let authority = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&authority, trusted).unwrap();
        let site = Site::new(&format!("[jobs]\ndatabase = '{url}&sslrootcert={}'", authority.path().display()));
        let (_daemon, client) = (site.start(), site.client());
        client.list_jobs(JobFilter::default()).wait().map(|_| check_appended(&client, &submit(&client, &append(4)), 4))
    };
    list(&certificate, "verify-full").unwrap();
    for (trusted, mode, why) in [(&impostor, "verify-full", "certificate"), (&certificate, "disable", "no encryption")]
    {
        let refusal = list(trusted, mode).unwrap_err();
        assert!(refusal.code() == CudaCode::InitializationError && refusal.message.contains(why), "{refusal}");
    }
    drop(database);
}

#[test]
fn two_daemons_with_one_data_folder_keep_their_jobs_apart() {
    let site = Site::new("");
    let data = site.path("data");
    let daemons =
        ["gtx480", "k40"].map(|card| Daemon::start(&["--data-dir", data.to_str().unwrap(), "--device", card]));
    for (daemon, number) in daemons.iter().zip(1..) {
        let client = client_of(daemon);
        check_appended(&client, &submit(&client, &append(number)), number);
        assert_eq!(client.list_jobs(JobFilter::default()).wait().unwrap().len(), 1);
    }
}

#[test]
fn a_cluster_on_postgres_outlives_a_node_and_the_database() {
    let mut database = Postgres::start();
    let site = |node: &str, password| {
        let jobs = format!("[jobs]\ndatabase = '{}'\nlease = 2\nattempts = 100", database.url(password));
        Site::new(&format!("node = '{node}'\n{jobs}"))
    };
    let (first, second, stranger) = (site("node1", PASSWORD), site("node2", PASSWORD), site("node3", "mistaken-word"));
    let mut doomed = first.start();
    let long = submit(&first.client(), &endless());
    assert_eq!(until(&first.client(), &long, JobState::Running).node, "node1");

    let (survivor, client) = (second.start(), second.client());
    let through_first = first.client();
    let ids: Vec<_> = (0..40).map(|number| (submit(&through_first, &append(number)), number)).collect();
    signal(&mut doomed, Signal::KILL);
    ids.iter().for_each(|(id, number)| check_appended(&client, id, *number));
    eventually("the survivor has the long job", || job(&client, &long).node == "node2");
    assert!(job(&client, &long).attempts >= 2);

    database.restart();
    check_appended(&client, &submit(&client, &append(50)), 50);
    // A cancel through one node stops the kernel on another.
    let _back = first.start();
    first.client().cancel_job(&long).wait().unwrap();
    eventually("its session has ended", || client.status().wait().unwrap().sessions.is_empty());

    let refused = stranger.start();
    let error = stranger.client().list_jobs(JobFilter::default()).wait().unwrap_err();
    assert_eq!(error.code(), CudaCode::InitializationError);
    let told = [error.message, refused.log(), survivor.log(), doomed.log()].concat();
    assert!(
        told.contains("password authentication failed") && !told.contains("mistaken-word") && !told.contains(PASSWORD)
    );
}
