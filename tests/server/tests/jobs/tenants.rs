//! Jobs of several tenants, and jobs beside sessions.

use simgpu::{Client, CudaCode, JobBuffer, JobFilter, JobState, Op, Session};
use simgpu_server_tests::eventually;

use crate::{Site, append, check_appended, endless, job, submit, until};

#[test]
fn a_tenant_reaches_only_its_own_jobs_and_keys() {
    let site = Site::new("[tenants.class-a]\nqueued_jobs = 1");
    let _daemon = site.start();
    let (ci, class, admin) = (site.client_as("ci"), site.client_as("class-a"), site.client());
    let id = submit(&ci, &append(1).idempotency_key("k"));
    check_appended(&ci, &id, 1);
    assert_eq!(submit(&ci, &append(1).idempotency_key("k")), id);
    assert_eq!(ci.submit_job(&append(2).idempotency_key("k")).wait().unwrap_err().grpc_code, 6);
    let own = submit(&class, &endless().idempotency_key("k"));
    assert!(class.submit_job(&append(2)).wait().unwrap_err().message.contains("its quota"));

    for error in [
        class.job(&id).wait().err(),
        class.watch_job(&id).changed().wait().err(),
        class.read_job_output(&id, "n").piece().wait().err(),
        class.cancel_job(&id).wait().err(),
        class.delete_job(&id).wait().err(),
        ci.cancel_job(&own).wait().err(),
    ] {
        assert_eq!(error.unwrap().code(), CudaCode::InvalidResourceHandle);
    }
    let ids = |client: &Client, tenant: Option<&str>| {
        let jobs = client.list_jobs(JobFilter { tenant: tenant.map(String::from), ..Default::default() }).wait();
        jobs.map(|jobs| Vec::from_iter(jobs.into_iter().map(|job| job.id)))
    };
    assert_eq!(ids(&class, None).unwrap(), [&*own]);
    assert_eq!(ids(&class, Some("ci")).unwrap_err().code(), CudaCode::NotPermitted);
    assert_eq!(ids(&admin, None).unwrap(), [&*own, &*id]);
    assert_eq!(ids(&admin, Some("ci")).unwrap(), [&*id]);
    assert_eq!(admin.job_output::<u32>(&id, &JobBuffer::named("n")).wait().unwrap(), [17]);

    until(&class, &own, JobState::Running);
    eventually("it is an ordinary session", || class.status().wait().unwrap().sessions.len() == 1);
    assert_eq!(admin.cancel_job(&own).wait().unwrap().state(), JobState::Cancelled);
}

#[test]
fn tenants_take_turns() {
    let site = Site::new("[jobs]\nrunning = 1");
    let _daemon = site.start();
    let (ci, class) = (site.client_as("ci"), site.client_as("class-a"));
    let blocker = submit(&ci, &endless());
    until(&ci, &blocker, JobState::Running);
    let ids = [&ci, &ci, &ci, &ci, &class, &class].map(|client| submit(client, &append(0)));
    ci.cancel_job(&blocker).wait().unwrap();
    let admin = site.client();
    let starts = ids.map(|id| admin.wait_for_job(&id).wait().unwrap().start_time);
    assert!([4, 0, 5, 1, 2, 3].map(|index| starts[index]).is_sorted(), "{starts:?}");
}

#[test]
fn a_job_waits_for_an_exclusive_pool_and_holds_up_no_other() {
    let pools = "[pools.shared]\ndevices = ['k20x']\n[pools.reserved]\ndevices = ['k40']\nexclusive = true";
    let site = Site::new(&format!("[jobs]\nrunning = 1\n{pools}"));
    let _daemon = site.start();
    let (ci, class, admin) = (site.client_as("ci"), site.client_as("class-a"), site.client());
    let holder = Session::open(site.options().pool("reserved")).wait().unwrap();
    let waiters = || admin.status().wait().unwrap().queue.len();

    let given_up = submit(&ci, &append(0).pool("reserved"));
    eventually("it stands in the pool's queue", || waiters() == 1);
    ci.cancel_job(&given_up).wait().unwrap();
    eventually("it has left the pool's queue", || waiters() == 0);

    let waiting = [1, 2].map(|number| (submit(&ci, &append(number).pool("reserved")), number));
    check_appended(&class, &submit(&class, &append(3)), 3);
    check_appended(&ci, &submit(&ci, &append(4)), 4);
    assert_eq!(job(&ci, &waiting[0].0).state(), JobState::Queued);
    drop(holder);
    waiting.iter().for_each(|(id, number)| check_appended(&ci, id, *number));
    assert_eq!(ci.job(&waiting[0].0).wait().unwrap().1.unwrap().device, "Tesla K40m");
}

#[test]
fn a_job_waits_for_a_quota_that_will_free_up() {
    for quota in ["sessions = 1", "device_memory = '24 MiB'"] {
        let site = Site::new(&format!("[tenants.ci]\n{quota}"));
        let _daemon = site.start();
        let (ci, class) = (site.client_as("ci"), site.client_as("class-a"));
        let [holder, waiting] = [endless(), append(5)].map(|mut spec| {
            spec.scratch::<u8>("room", 16 << 20);
            let id = submit(&ci, &spec);
            let held = || ci.status().wait().unwrap().sessions.iter().any(|session| session.used_bytes[0] >= 16 << 20);
            eventually("the first has its memory", held);
            id
        });
        check_appended(&class, &submit(&class, &append(6)), 6);
        assert_eq!(job(&ci, &waiting).state(), JobState::Queued);
        ci.cancel_job(&holder).wait().unwrap();
        check_appended(&ci, &waiting, 5);
        assert_eq!(job(&ci, &waiting).attempts, 1);
    }
}

#[test]
fn a_job_stays_queued_while_its_tenant_has_no_kernel_time() {
    let site = Site::new("[tenants.ci]\nkernel_time = 0.2\nkernel_time_period = '1d'");
    let _daemon = site.start();
    let (ci, class) = (site.client_as("ci"), site.client_as("class-a"));
    let spender = submit(&ci, &endless());
    eventually("the quota is spent", || {
        let quotas = ci.status().wait().unwrap().tenants.remove(0).quotas;
        quotas.iter().any(|quota| quota.name == "kernel_time" && quota.used > 0.2)
    });
    ci.cancel_job(&spender).wait().unwrap();
    let waiting = submit(&ci, &append(1));
    check_appended(&class, &submit(&class, &append(2)), 2);
    let waiting = job(&ci, &waiting);
    assert_eq!((waiting.state(), waiting.attempts), (JobState::Queued, 0));
}
