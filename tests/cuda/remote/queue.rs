//! Waiting for an exclusive pool.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use simgpu::{Op, Result, Session};

use crate::proxy::{Fate, Proxy};
use crate::support::{Finished, finish};
use crate::{EXCLUSIVE, Service, eventually, failure, program};

#[tokio::test]
async fn a_session_sees_its_place_and_can_give_up() -> Result<()> {
    let service = Service::start(EXCLUSIVE);
    let holder = Session::open(service.options("ci")).await?;
    let first = tokio::spawn(Session::open(service.options("ci").on_queue(drop)).into_future());
    while service.status().queue.is_empty() {
        tokio::task::yield_now().await;
    }
    let (place, places) = mpsc::channel();
    let options =
        service.options("class-a").pool("reserved").label("second").on_queue(move |at| place.send(at).unwrap());
    let second = thread::spawn(|| Session::open(options).wait());
    assert_eq!(places.recv(), Ok(2));

    let message =
        failure(Session::open(service.options("ci").on_queue(drop).queue_timeout(Duration::from_millis(50))).await);
    assert!(message.contains("within 50ms") && message.contains("number 3"), "{message}");
    first.abort();
    assert!(first.await.is_err());
    assert_eq!(places.recv(), Ok(1));

    holder.close();
    let second = second.join().unwrap()?;
    let sessions = service.status().sessions;
    assert_eq!((sessions.len(), sessions[0].number, sessions[0].label.as_str()), (1, second.info().number, "second"));
    Ok(())
}

#[test]
fn a_waiter_whose_connection_is_cut_waits_on() -> Result<()> {
    let service = Service::start(EXCLUSIVE);
    let holder = Session::open(service.options("ci")).wait()?;
    let proxy = Proxy::start(&service.daemon.address, |_| Fate::Pass);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| service.open_at(&proxy.address));
        service.until(|status| status.queue.len() == 1);
        proxy.switch(&service.daemon.address, Fate::Pass);
        eventually("it has connected again", || proxy.connections() > 1);
        drop(holder);
        waiter.join().unwrap()?.device(0)?.synchronize().wait()
    })
}

#[test]
fn a_program_shows_its_place_and_ctrl_c_gives_up() -> Result<()> {
    let Some(program) = program() else { return Ok(()) };
    let service = Service::start(&format!("default_pool = 'open'\n[pools.open]\ndevices = ['k40']\n{EXCLUSIVE}"));
    let holder = Session::open(service.options("ci").pool("reserved")).wait()?;
    let run = |more: &[&str], mode| {
        let mut run = service.simgpu("class-a", &["run", "--pool", "reserved"]);
        run.args(more).arg(&program).arg(mode);
        run
    };
    let waiting = |place, mode| {
        let mut child = run(&[], mode).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(line, format!("simgpu: waiting for a free GPU, number {place} in the queue"));
        child
    };
    let (mut first, second, mut catcher) = (waiting(1, "wait"), waiting(2, "wait"), waiting(3, "catch"));
    assert!(service.status().queue.iter().all(|waiter| program.ends_with(&waiter.label) && waiter.tenant == "class-a"));
    let Finished { status, stderr, .. } = finish(&mut run(&["--queue-timeout", "0"], "wait"));
    assert!(!status.success() && stderr.contains("no device came free"), "{stderr}");

    kill_process(Pid::from_child(&first), Signal::INT).unwrap();
    assert_eq!(first.wait().unwrap().signal(), Some(libc::SIGINT));
    kill_process(Pid::from_child(&catcher), Signal::INT).unwrap();
    assert!(catcher.wait().unwrap().success());
    service.until(|status| status.queue.len() == 1);
    drop(holder);
    assert!(Finished::from(second.wait_with_output().unwrap()).expect_success().stdout.starts_with("waiting"));
    Ok(())
}
