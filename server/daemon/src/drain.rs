//! How the daemon stops: it tells proxies, then takes nothing new, then gives what it has a while to finish.

use std::io;
use std::time::Duration;

use simgpu_proto::{CudaCode, Error};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{oneshot, watch};

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Phase {
    #[default]
    Serving,
    /// It reports that it is not ready, and still takes the sessions that a proxy sends before it notices.
    Leaving,
    /// It takes no new session or job.
    Closed,
}

#[derive(Default)]
pub struct Drain(watch::Sender<Phase>);

impl Drain {
    pub fn phase(&self) -> Phase {
        *self.0.borrow()
    }

    pub async fn reached(&self, phase: Phase) {
        let _ = self.0.subscribe().wait_for(|now| *now >= phase).await;
    }

    /// Runs `work`, unless or until the daemon closes.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            () = self.reached(Phase::Closed) => {
                Err(CudaCode::DevicesUnavailable.error("the server is shutting down, and takes no new session"))
            }
            result = work => Ok(result),
        }
    }

    pub fn close(&self) {
        self.0.send_replace(Phase::Closed);
    }

    /// Resolves when `finished` does, or at the deadline, which counts from the end of the notice.
    pub async fn run(&self, notice: Duration, deadline: Duration, finished: impl Future<Output = ()>) {
        tracing::info!(?notice, ?deadline, "draining");
        self.0.send_replace(Phase::Leaving);
        tokio::time::sleep(notice).await;
        self.close();
        if tokio::time::timeout(deadline, finished).await.is_err() {
            tracing::info!("the deadline has passed");
        }
    }
}

#[derive(PartialEq)]
pub enum Stop {
    Drain,
    Now,
}

/// What can tell the daemon to stop.
pub struct StopRequests {
    terminate: Signal,
    interrupt: Signal,
    /// Only a private daemon has an owner, who holds its stdin.
    owner_gone: Option<oneshot::Receiver<()>>,
}

impl StopRequests {
    pub fn new(private: bool) -> io::Result<Self> {
        let (owner, owner_gone) = oneshot::channel();
        if private {
            std::thread::Builder::new().spawn(|| {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                owner.send(())
            })?;
        }
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(Self { terminate, interrupt, owner_gone: private.then_some(owner_gone) })
    }

    /// Not to be called again after [`Stop::Now`].
    pub async fn next(&mut self) -> Stop {
        let now = async {
            match &mut self.owner_gone {
                Some(owner_gone) => _ = owner_gone.await,
                None => _ = self.interrupt.recv().await,
            }
        };
        tokio::select! {
            _ = self.terminate.recv() => Stop::Drain,
            () = now => Stop::Now,
        }
    }
}
