//! What a job does, and what comes back.

use simgpu::{CudaCode, JobFilter, JobSpec, JobState, Launch, Op};
use simgpu_server_tests::{Daemon, KERNELS, eventually};

use crate::{Site, append, check_appended, client_of, endless, job, submit, until};

#[test]
fn launches_run_in_order_and_their_printf_and_times_are_kept() {
    let site = Site::new("");
    let (_daemon, client) = (site.start(), site.client());
    let mut spec = JobSpec::new(KERNELS).label("digits");
    let n = spec.input_output("n", &[0_u32, 0, 0]);
    spec.variable("table", &[0_u32, 99]);
    let one = Launch::new(1, 1);
    for digit in 1..=3_u64 {
        spec.launch("append", one, &[&n, &digit]).launch("say", one, &[&digit]);
    }
    spec.launch("follow", one, &[&n.offset(2)]);
    let id = submit(&client, &spec);

    let done = client.wait_for_job(&id).wait().unwrap();
    assert_eq!((done.label.as_str(), done.launches_done, done.attempts), ("digits", 7, 1));
    assert!(done.submit_time <= done.start_time && done.start_time <= done.end_time);
    assert_eq!((done.expire_time - done.end_time).round(), 7.0 * 86400.0);
    assert_eq!(client.job_output(&id, &n).wait().unwrap(), [123, 0, 99]);
    let result = client.job(&id).wait().unwrap().1.unwrap();
    assert_eq!((&result.printed[..], result.launch_milliseconds.len()), (&b"n=1\nn=2\nn=3\n"[..], 7));
    let as_floats = client.job_output::<f32>(&id, &simgpu::JobBuffer::named("n")).wait();
    assert!(as_floats.unwrap_err().message.contains("holds \"<u4\""));
}

#[test]
fn a_fault_is_reported_with_what_was_printed_before_it() {
    let site = Site::new("");
    let (_daemon, client) = (site.start(), site.client());
    let mut spec = JobSpec::new(KERNELS);
    let short = spec.output::<u32>("short", 4);
    spec.launch("say", Launch::new(1, 1), &[&5_u64]).launch("store", Launch::new(1, 5), &[&short]);
    let id = submit(&client, &spec);

    let error = client.wait_for_job(&id).wait().unwrap_err();
    assert_eq!(error.code(), CudaCode::IllegalAddress);
    assert!(error.message.contains("store.cu:12"), "{error}");
    let (job, result) = client.job(&id).wait().unwrap();
    assert_eq!((job.state(), job.launches_done, job.attempts), (JobState::Failed, 1, 1));
    assert_eq!(result.unwrap().printed, "n=5\n");
    assert_eq!(client.job_output(&id, &short).wait().unwrap_err().code(), CudaCode::IllegalState);
}

#[test]
fn mistakes_are_named() {
    let site = Site::new("[jobs]\ntimeout = 1");
    let (_daemon, client) = (site.start(), site.client());
    assert_eq!(client.submit_job(&append(1).card("p100")).wait().unwrap_err().code(), CudaCode::NoDevice);
    assert!(client.submit_job(&append(1).pool("defualt")).wait().unwrap_err().message.contains("\"default\""));
    assert!(client.submit_job(&JobSpec::new(KERNELS)).wait().unwrap_err().message.contains("launches"));
    assert!(client.list_jobs(JobFilter::default()).wait().unwrap().is_empty());
    let error = client.wait_for_job(&submit(&client, &endless())).wait().unwrap_err();
    assert!(error.message.contains("at most 1s"), "{error}");

    let site = Site::new("");
    let (_daemon, client) = (site.start(), site.client());
    let fails = |spec: &JobSpec, words: &str| {
        let error = client.wait_for_job(&submit(&client, spec)).wait().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    };
    let one = Launch::new(1, 1);
    fails(JobSpec::new(".version 7.0 garbage").launch("k", one, &[]), "cudaErrorInvalidPtx");
    fails(endless().launch("absent", one, &[]), "launch 2: the module has no kernel \"absent\"");
    fails(endless().launch("say", one, &[&1_u32]), "argument 0 has 4 bytes");
    fails(endless().launch("nothing", Launch::new(1, 2048), &[]), "cudaErrorInvalidConfiguration");
    let mut huge = endless();
    huge.scratch::<u8>("huge", 1 << 40);
    fails(&huge, "buffers need 1.0 TiB");
}

#[test]
fn an_oversized_job_is_refused() {
    let site = Site::new("");
    let (_daemon, client) = (site.start(), site.client());
    let mut huge = endless();
    huge.output::<u8>("huge", 9 << 30);
    let error = client.submit_job(&huge).wait().unwrap_err();
    assert!(error.message.contains("the limit is 8192.0 MiB"), "{error}");
}

#[test]
fn only_the_last_megabyte_of_printf_is_kept() {
    let site = Site::new("");
    let (_daemon, client) = (site.start(), site.client());
    let mut spec = JobSpec::new(KERNELS);
    for _ in 0..3 {
        spec.launch("say", Launch::new(100, 200), &[&u64::MAX]);
    }
    let id = submit(&client, spec.launch("say", Launch::new(1, 1), &[&1_u64]));
    client.wait_for_job(&id).wait().unwrap();
    let result = client.job(&id).wait().unwrap().1.unwrap();
    assert_eq!((result.printed.len(), result.dropped_printed_bytes), (1 << 20, 60_000 * 23 + 4 - (1 << 20)));
    assert!(result.printed.ends_with(b"615\nn=1\n"));
}

#[test]
fn cancelling_works_in_the_queue_and_while_running() {
    let site = Site::new("[jobs]\nrunning = 1");
    let (_daemon, client) = (site.start(), site.client());
    let [running, queued, last] = [endless(), endless(), append(4)].map(|spec| submit(&client, &spec));
    until(&client, &running, JobState::Running);
    let mut watch = client.watch_job(&queued);
    assert_eq!(watch.changed().wait().unwrap().unwrap().state(), JobState::Queued);
    assert_eq!(client.cancel_job(&queued).wait().unwrap().state(), JobState::Cancelled);
    assert_eq!(watch.changed().wait().unwrap().unwrap().state(), JobState::Cancelled);
    assert_eq!(watch.changed().wait().unwrap(), None);

    assert_eq!(job(&client, &last).state(), JobState::Queued);
    assert_eq!(client.cancel_job(&running).wait().unwrap().state(), JobState::Cancelled);
    check_appended(&client, &last, 4);
    assert_eq!(job(&client, &queued).attempts, 0);
    assert_eq!(client.cancel_job(&last).wait().unwrap().state(), JobState::Succeeded);
    eventually("no session is left", || client.status().wait().unwrap().sessions.is_empty());
}

#[test]
fn a_buffer_larger_than_a_message_goes_both_ways_and_its_space_comes_back() {
    let site = Site::new("");
    let (_daemon, client) = (site.start(), site.client());
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(280_000);
    let spec = |bytes: &[u8]| {
        let mut spec = JobSpec::new(KERNELS).idempotency_key("large");
        let data = spec.input_output("data", bytes);
        spec.launch("store", Launch::new(1, 1), &[&data.offset(69 << 19)]);
        (spec, data)
    };
    let (first, data) = spec(&bytes);
    let id = submit(&client, &first);
    client.wait_for_job(&id).wait().unwrap();
    assert_eq!(submit(&client, &first), id);
    bytes[69 << 19..][..4].fill(0);
    assert!(client.job_output(&id, &data).wait().unwrap() == bytes);
    assert!(client.submit_job(&spec(&bytes).0).wait().unwrap_err().message.contains("which differs"));

    assert!(site.stored_bytes() > 64 << 20);
    client.delete_job(&id).wait().unwrap();
    eventually("the file has shrunk", || site.stored_bytes() < 1 << 20);
}

#[test]
fn results_expire_and_their_space_comes_back() {
    let site = Site::new("[jobs]\nkeep = 1");
    let (daemon, client) = (site.start(), site.client());
    let mut spec = append(1);
    spec.output::<u8>("zeroes", 4 << 20);
    let id = submit(&client, &spec);
    eventually("it has expired", || client.job(&id).wait().is_err_and(|error| error.message.contains("expired")));
    eventually("the file has shrunk", || site.stored_bytes() < 1 << 20);
    assert!(daemon.log().contains("job succeeded"));
}

#[test]
fn a_private_daemon_has_a_database_only_while_it_needs_one() {
    let daemon = Daemon::start(&[]);
    let client = client_of(&daemon);
    client.status().wait().unwrap();
    assert!(!daemon.log().contains("jobs are open"));
    check_appended(&client, &submit(&client, &append(3)), 3);
    let log = daemon.log();
    let file = log.split_once("database=").unwrap().1.lines().next().unwrap();
    let mode = std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(file).unwrap());
    assert_eq!(mode & 0o777, 0o600);
    drop(daemon);
    assert!(!std::path::Path::new(file).exists());
}
